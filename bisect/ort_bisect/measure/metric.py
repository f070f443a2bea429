"""A metric owns its value, its effort, its table rows and its phrases. By default it is a number to keep low."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from ort_bisect.errors import BadRequest
from ort_bisect.measure.causes import PRINTED_MEMORY, Causes
from ort_bisect.measure.trial import Sides, Trial, TrialLog
from ort_bisect.measure.workload import Workload
from ort_harness.effort import Effort
from ort_harness.process.measure import Measurement
from ort_profiles.records import Sample

BRIEF = Effort(seconds=0, most_items=5)
RATIO_TO_ZERO = 1e5
"""A ratio beyond this is one between zero and something."""


class Figure(NamedTuple):
    """One number that a process yields."""

    key: str
    name: str
    unit: str
    row: str = ""
    """Its name in a verdict's table, if that is another."""


PRINTED = Figure("printed", "printed figure", "")


class Phrases(NamedTuple):
    """`verdict/wording.py` fills the braces. `{how:higher/lower}` becomes `5.6 times higher` or `no higher`."""

    changed: str = "{bad} runs {workload} with {how:higher/lower} {noun} than {good}"
    fixed: str = ""
    """For yes or no, as are the next two: the change for the better."""
    same: str = ""
    noisy: str = ""


PRINTED_PHRASES = Phrases("{bad} runs {workload} with a printed figure {how:higher/lower} than {good}")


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
    causes: Causes | None = None
    """The experiments that can explain it."""
    is_about_outputs: bool = False
    is_profiled: bool = True
    times_loading: bool = False
    """Whether lean builds must optimise the code that makes a session."""
    stand_ins: tuple["Metric", ...] = ()
    """One of them is followed in its place where the ends differ only in that."""
    glimpse_effort: Effort | None = None
    """For a process that only has to tell the two sides of a large step apart, if less than `effort` will do."""
    offset: float = 1e-12
    """Added to each value before ratios are taken, so that zero has one, and noise around zero does not count."""
    is_growth: bool = False
    """Whether it is usually zero, and less than that is zero too."""
    notable: float = 0
    """The least difference that is worth a word when another metric was asked for."""
    outputs: frozenset[str] | None = None
    """The only outputs that count, once that is known."""
    rarest_failure: float = 0.2
    """For yes or no: the share of bad processes that `none` must exclude."""
    least_patience: float = 60
    """Seconds without progress before a process may count as hung."""

    @property
    def yes_or_no(self) -> bool:
        return not self.figures

    @property
    def is_printed(self) -> bool:
        return self.figures == (PRINTED,)

    def suited_to(self, workload: Workload, *, on_gpu: bool, figure_given: bool = False) -> "Metric":
        """Raises `BadRequest` if the workload cannot give it.

        A figure that the command prints stands in for any metric if `--figure` asks for it. That of a workload file
        leaves peak memory to be measured, so that one file serves for both.
        """
        if self.yes_or_no:
            return self
        key, unit, plan = self.figures[0].key, self.figures[0].unit, workload.plan
        if plan.figure and (figure_given or unit == "ns" or self.is_growth):
            return Metric(
                PRINTED.name,
                self.effort,
                (PRINTED,),
                phrases=PRINTED_PHRASES,
                higher_is_better=plan.higher_is_better,
                is_speed=self.is_speed,
                times_loading=self.times_loading,
                is_growth=unit == "bytes",
                causes=PRINTED_MEMORY if unit == "bytes" and not plan.higher_is_better else None,
            )
        suited = replace(self, noun=workload.figure_nouns.get(key, self.noun))
        return suited if on_gpu else suited._without_gpu_readings()

    def _without_gpu_readings(self) -> "Metric":
        stand_ins = tuple(each._without_gpu_readings() for each in self.stand_ins)
        return replace(self, effort=replace(self.effort, gpu_readings=False), stand_ins=stand_ins)

    def stand_in(self, well: Mapping[str, float], ill: Mapping[str, float], min_effect: float) -> "Metric | None":
        """The first in which the figures of two processes differ as sought, by more than they do in this one."""

        def rise(metric: Metric) -> float:
            return metric.badness(metric.total(ill)) - metric.badness(metric.total(well))

        return next((each for each in self.stand_ins if rise(each) - max(rise(self), 0) > min_effect), None)

    def following(self, ill: Trial) -> "Metric":
        """The same, for a search after the fault that this trial has."""
        return self

    def as_seen(self, figures: Mapping[str, float]) -> "Metric":
        """The same values under their right name, now that a process has shown which figures the workload has."""
        return self

    def total(self, figures: Mapping[str, float]) -> float:
        return max(0, sum(figures.get(each.key, 0) for each in self.figures[: self.summed]))

    def is_in(self, sample: Sample) -> bool:
        """Those taken before a search turned to another metric may lack its figure."""
        return sample.value is not None and any(each.key in sample.figures for each in self.figures[:1])

    def values_of(self, trial: Trial, log: TrialLog) -> list[float]:
        return [self.total(each.figures) for each in log.samples if each.candidate == trial.label and self.is_in(each)]

    def value(self, trial: Trial, measurement: Measurement, sides: Sides, log: TrialLog) -> float:
        if self.figures:
            trial.workload.require_figure(self.figures[0].key, measurement)
        if self.is_printed and not self.is_growth and (printed := measurement.figures[PRINTED.key]) < 0:
            raise BadRequest(
                f"on {trial}, the command's figure is {printed:g}. Figures are compared by their ratio, so it must be "
                "zero or more. If it is a growth in memory, use --metric leak."
            )
        return self.total(measurement.figures)

    def value_of_failure(self, trial: Trial, log: TrialLog) -> float | None:
        """For the trial's last failure. None if that says nothing about this metric."""
        return None

    def badness(self, value: float) -> float:
        """The value as the search reads it: higher is worse, and numbers are logarithms."""
        return value if self.yes_or_no else math.log(value + self.offset) * (-1 if self.higher_is_better else 1)

    def ratio(self, difference: float) -> float:
        """Later over earlier, for a difference in badness."""
        return math.exp(-difference if self.higher_is_better else difference)

    def by_levels(self, ratio: float) -> bool:
        """Whether a change of this ratio says nothing, so that it must be given as the figures before and after."""
        return self.is_growth or max(ratio, 1 / ratio) > RATIO_TO_ZERO
