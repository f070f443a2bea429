"""A metric owns its value, its effort, its table rows and its phrases. By default it is a number to keep low."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from ort_bisect.errors import BadRequest
from ort_bisect.measure.trial import Sides, Trial, TrialLog
from ort_bisect.measure.workload import Workload
from ort_harness.effort import Effort
from ort_harness.measure import Measurement

BRIEF = Effort(seconds=0, most_items=5)


class Figure(NamedTuple):
    """One number that a process yields."""

    key: str
    name: str
    unit: str
    row: str = ""
    """Its name in a verdict's table, if that is another."""


PRINTED = Figure("printed", "printed figure", "")


class Phrases(NamedTuple):
    """`verdict/wording.py` fills the braces."""

    changed: str = "{noun} changed by {size}"
    fixed: str = "{noun} changed by {size}"
    worse: str = "{bad} is worse than {good}{measured}."
    better: str = "{bad} is better than {good}{measured}."
    same: str = "{bad} is not {sought} than {good} by {min_effect}%{measured}."
    opposite: str = "{bad} is {unsought} than {good}{measured}. To find where that happened, {flip}."
    noisy: str = "Too noisy to say whether {bad} is {sought} than {good}{measured}. {less_noise}"


@dataclass(frozen=True)
class Metric:
    noun: str
    effort: Effort
    figures: tuple[Figure, ...] = ()
    """Its table's rows, its own figures first. Without any, a process is either good (0) or bad (1)."""
    summed: int = 1
    """How many of the figures add up to its value."""
    phrases: Phrases = Phrases()  # noqa: RUF009
    higher_is_better: bool = False
    is_speed: bool = False
    """Whether slower stages, operators and kernels can explain it."""
    is_about_outputs: bool = False
    is_profiled: bool = True
    times_loading: bool = False
    """Whether lean builds must optimise the code that makes a session."""
    second: "Metric | None" = None
    """Followed in its place where the ends differ only in that."""
    outputs: frozenset[str] | None = None
    """The only outputs that count, once that is known."""
    rarest_failure: float = 0.2
    """For yes or no: the share of bad processes that `none` must exclude."""
    least_patience: float = 60
    """Seconds without progress before a process may count as hung."""

    @property
    def yes_or_no(self) -> bool:
        return not self.figures

    def suited_to(self, workload: Workload, *, on_gpu: bool) -> "Metric":
        """Raises `BadRequest` if the workload cannot give it."""
        if self.yes_or_no:
            return self
        key, plan = self.figures[0].key, workload.plan
        if plan.figure and self.figures[0].unit == "ns":
            return replace(self, noun=PRINTED.name, figures=(PRINTED,), higher_is_better=plan.higher_is_better)
        if key in workload.unknown_figures:
            raise BadRequest(f"only the program can know its {key}. Have it print that, and read it with --figure.")
        effort = replace(self.effort, gpu_readings=self.effort.gpu_readings and on_gpu)
        second = self.second and self.second.suited_to(workload, on_gpu=on_gpu)
        return replace(self, noun=workload.figure_nouns.get(key, self.noun), effort=effort, second=second)

    def following(self, ill: Trial) -> "Metric":
        """The same, for a search after the fault that this trial has."""
        return self

    def total(self, figures: Mapping[str, float]) -> float:
        return sum(figures.get(each.key, 0) for each in self.figures[: self.summed])

    def value(self, trial: Trial, measurement: Measurement, sides: Sides, log: TrialLog) -> float:
        return self.total(measurement.figures)

    def value_of_failure(self, trial: Trial, log: TrialLog) -> float | None:
        """For the trial's last failure. None if that says nothing about this metric."""
        return None

    def badness(self, value: float) -> float:
        """The value as the search reads it: higher is worse, and numbers are logarithms."""
        return value if self.yes_or_no else math.log(value or 1) * (-1 if self.higher_is_better else 1)

    def ratio(self, difference: float) -> float:
        """Later over earlier, for a difference in badness."""
        return math.exp(-difference if self.higher_is_better else difference)
