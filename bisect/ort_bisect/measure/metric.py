"""What a search can follow. There are two kinds of metric: figures to keep low, and outcomes that are good or bad."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import ClassVar, NamedTuple

import numpy as np

from ort_bisect.check_names import CheckName
from ort_bisect.errors import BadRequest
from ort_bisect.measure.differences import Process
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.trial import Sides, Trial
from ort_bisect.measure.workload import Workload
from ort_bisect.search.comparison import GUESS, SECOND_OPINION, PairComparison
from ort_bisect.search.model import Floats
from ort_common.sentences import Template
from ort_harness.effort import Effort
from ort_profiles.records import Sample

BRIEF = Effort(seconds=0, most_items=5)
LARGE_RISE = math.log(1.5)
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
    """A metric's sentences, which `verdict/wording.py` fills. `{how}` becomes `5.6 times higher` or `no higher`."""

    changed: Template = Template("{bad} runs {workload} with {how} {noun} than {good}")
    higher: str = "higher"
    lower: str = "lower"
    fixed: Template | None = None
    """For an outcome, as are the next two: the change for the better."""
    same: Template | None = None
    noisy: Template | None = None


PRINTED_PHRASES = Phrases(Template("{bad} runs {workload} with a printed figure {how} than {good}"))


@dataclass(frozen=True, kw_only=True)
class Metric(ABC):
    noun: str
    effort: Effort
    check: CheckName = CheckName.SPEED
    """The check that it decides."""
    quick_effort: Effort | None = None
    """Stands in for `effort` while a change is followed that so short a process shows."""
    phrases: Phrases = Phrases()  # noqa: RUF009
    is_profiled: bool = True
    times_loading: bool = False
    """Whether lean builds must optimise the code that makes a session."""
    least_patience: float = 60
    """Seconds without progress before a process may count as hung."""

    inspected_processes: ClassVar[float] = 2
    """How many processes of a trial keep their outputs. The second shows which outputs are unstable."""
    checks_stability: ClassVar[bool] = True

    @abstractmethod
    def value(self, process: Process, sides: Sides, log: TrialLog) -> float:
        """What the store keeps of a process that ended."""

    def value_of_failure(self, trial: Trial, log: TrialLog) -> float | None:
        """The value of the trial's last failure. None if that says nothing about this metric."""
        return None

    @abstractmethod
    def badness(self, value: float) -> float:
        """The value as the search reads it, where higher is worse."""

    @property
    def unit(self) -> str:
        return ""

    def references(self, sides: Sides) -> Sequence[Trial]:
        """The trials that must have run before any process has a value."""
        return ()

    def suited_to(self, workload: Workload, *, on_gpu: bool, figure_given: bool = False) -> "Metric":
        """This metric as the workload gives it. Raises `BadRequest` if it cannot."""
        return self

    def following(self, ill: Trial) -> "Metric":
        """This metric, for a search after the fault that `ill` has."""
        return self

    def as_seen(self, figures: Mapping[str, float]) -> "Metric":
        """The same values under their right name, now that a process has shown which figures the workload has."""
        return self

    def overtaken_by(self, well: Trial, ill: Trial, log: TrialLog, min_effect: float) -> "Metric | None":
        """Another metric that the samples so far call for, so that the search must start again."""
        return None

    def stand_in(self, sides: Sides, log: TrialLog, min_effect: float) -> "Metric | None":
        """For two sides that do not differ in this metric: a related one in which they seem to."""
        return None


@dataclass(frozen=True, kw_only=True)
class OutcomeMetric(Metric):
    """Each process is good (0) or bad (1)."""

    rarest_failure: float = 0.2
    """The share of bad processes that the verdict `none` must exclude."""

    def badness(self, value: float) -> float:
        return value


@dataclass(frozen=True, kw_only=True)
class FigureMetric(Metric):
    """Each process yields a number, and two candidates are compared by its ratio."""

    figures: tuple[Figure, ...]
    """Its table's rows, its own figures first."""
    summed: int = 1
    """How many of the figures add up to its value."""
    higher_is_better: bool = False
    is_speed: bool = False
    """Whether slower stages, operators and kernels can explain it."""
    stand_ins: tuple["FigureMetric", ...] = ()
    """One of them is followed in its place where the ends differ only in that."""
    offset: float = 1e-12
    """Added to each value before ratios are taken, so that zero has one, and noise around zero does not count."""
    is_growth: bool = False
    """Whether it is usually zero. Less than zero then counts as zero."""
    notable: float = 0
    """The least difference that is worth a note when another metric was asked for."""

    @property
    def key(self) -> str:
        """That of its leading figure."""
        return self.figures[0].key

    @property
    def summed_keys(self) -> tuple[str, ...]:
        return tuple(figure.key for figure in self.figures[: self.summed])

    @property
    def unit(self) -> str:
        return self.figures[0].unit

    @property
    def is_printed(self) -> bool:
        return self.key == PRINTED.key

    def suited_to(self, workload: Workload, *, on_gpu: bool, figure_given: bool = False) -> "FigureMetric":
        """A figure that the command prints stands in for any metric if `--figure` asks for it.

        That of a workload file leaves peak memory to be measured, so that one file serves for both.
        """
        plan = workload.plan
        # A program that waits for its turn would count that wait itself.
        effort = replace(self.effort, in_turns=False) if plan.command else self.effort
        if plan.figure and (figure_given or self.unit == "ns" or self.is_growth):
            return FigureMetric(
                noun=PRINTED.name,
                effort=effort,
                check=self.check,
                figures=(PRINTED,),
                phrases=PRINTED_PHRASES,
                higher_is_better=plan.higher_is_better,
                is_speed=self.is_speed,
                times_loading=self.times_loading,
                is_growth=self.unit == "bytes",
            )
        # A pipeline needs time to fill, and on a GPU loading takes far longer than timing.
        is_plain = sum(stage.callers for stage in plan.stages) <= 1 and not (on_gpu or plan.command)
        suited = replace(
            self,
            effort=effort,
            quick_effort=self.quick_effort if is_plain else None,
            noun=workload.figure_nouns.get(self.key, self.noun),
        )
        return suited if on_gpu else suited._without_gpu_readings()

    def _without_gpu_readings(self) -> "FigureMetric":
        stand_ins = tuple(each._without_gpu_readings() for each in self.stand_ins)
        return replace(self, effort=replace(self.effort, gpu_readings=False), stand_ins=stand_ins)

    def stand_in(self, sides: Sides, log: TrialLog, min_effect: float) -> "FigureMetric | None":
        """The first in which the sides differ as sought, by more than they do in this one."""
        if not log.have_run(*sides):
            return None
        well, ill = (_usual_figures(side, log) for side in sides)

        def rise(metric: FigureMetric) -> float:
            return metric.badness(metric.total(ill)) - metric.badness(metric.total(well))

        return next((each for each in self.stand_ins if rise(each) - max(rise(self), 0) > min_effect), None)

    def has_risen_beyond(self, other: "FigureMetric", rounds: Sequence[tuple[Sample, Sample]], effect: float) -> bool:
        """Whether the rounds so far show that it has risen clearly more than the other has."""
        if not (rounds := [pair for pair in rounds if all(map(self.is_in, pair)) and all(map(other.is_in, pair))]):
            return False
        rise_of_other = PairComparison(*other.badness_by_side(rounds), effect).change
        before, after = self.badness_by_side(rounds)
        return any(
            PairComparison(before, after - max(rise_of_other, 0), max(least, effect), risk).is_worse
            for least, risk in ((LARGE_RISE, GUESS), (0, SECOND_OPINION))
        )

    def total(self, figures: Mapping[str, float]) -> float:
        return max(0, sum(figures.get(key, 0) for key in self.summed_keys))

    def is_in(self, sample: Sample) -> bool:
        """Samples that were taken before a search turned to this metric may lack its figure."""
        return sample.value is not None and self.key in sample.figures

    def values_of(self, trial: Trial, log: TrialLog) -> list[float]:
        return [self.total(sample.figures) for sample in log.samples_of(trial) if self.is_in(sample)]

    def value(self, process: Process, sides: Sides, log: TrialLog) -> float:
        trial, measurement = process
        trial.workload.require_figure(self.key, measurement)
        if trial == sides.well:
            # On another candidate, calls that go missing are a finding.
            trial.workload.require_calls_under_load(self.key, measurement)
        if self.is_printed and not self.is_growth and (printed := measurement.figures[PRINTED.key]) < 0:
            raise BadRequest(
                f"on {trial}, the command's figure is {printed:g}. Figures are compared by their ratio, so it must be "
                "zero or more. If it is a growth in memory, use --metric leak."
            )
        return self.total(measurement.figures)

    def badness(self, value: float) -> float:
        """A logarithm, so that a difference in badness is a ratio."""
        logarithm = math.log(value + self.offset)
        return -logarithm if self.higher_is_better else logarithm

    def badness_of(self, sample: Sample) -> float:
        return self.badness(self.total(sample.figures))

    def badness_by_side(self, rounds: Sequence[tuple[Sample, Sample]]) -> tuple[Floats, Floats]:
        """That of the first sample of each round, and that of the second."""
        before = np.array([self.badness_of(sample) for sample, _ in rounds])
        after = np.array([self.badness_of(sample) for _, sample in rounds])
        return before, after

    def ratio(self, difference: float) -> float:
        """Later over earlier, for a difference in badness."""
        return math.exp(-difference if self.higher_is_better else difference)

    def by_levels(self, ratio: float) -> bool:
        """Whether a change of this ratio says nothing, so that it must be given as the figures before and after."""
        return self.is_growth or max(ratio, 1 / ratio) > RATIO_TO_ZERO


def _usual_figures(trial: Trial, log: TrialLog) -> dict[str, float]:
    """Each figure's median. A first process may be slow for being the first, but only it yields some figures."""
    taken = [sample.figures for sample in log.samples_of(trial)]
    first = log.first_process(trial).measurement.figures
    return {key: median([each[key] for each in taken if key in each] or [first[key]]) for key in first}
