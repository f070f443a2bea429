"""Finds the setting under which two sides no longer differ in one part of a metric."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ort_bisect.explain.causes import Readings
from ort_bisect.explain.experiments import Experiments
from ort_bisect.explain.settings import Setting
from ort_bisect.measure.log import TrialLog
from ort_bisect.measure.metric import FigureMetric
from ort_bisect.measure.trial import Sides
from ort_bisect.search import Purpose
from ort_bisect.search.comparison import HINT, ROUNDS_FOR_A_SIDE_QUESTION, PairComparison
from ort_harness.errors import BadWorkload, OutOfTime
from ort_profiles.records import Sample

# These are shares of the gap.
CLOSES = 0.75
"""A setting that takes away this much ends the experiments."""
NARROWS = 0.5
"""Failing that, the one that takes away most is named, if that is this much."""
NEGLIGIBLE_SPREAD = 0.3
"""Where processes of one side differ by no more than this, one round shows what a setting does."""

FigureReader = Callable[[Readings], float]


class BothSides(NamedTuple):
    """One figure's level on the better side and on the worse."""

    better: float
    worse: float

    @property
    def gap(self) -> float:
        return self.worse - self.better


class Narrowing(NamedTuple):
    setting: Setting
    levels: BothSides


def readings(sample: Sample) -> Readings:
    stages = {name: asdict(times) for name, times in sample.stages.items()}
    of_stages = {f"{name}.{key}": value for name, times in stages.items() for key, value in times.items() if value}
    return {**of_stages, **sample.figures}


def valued_samples(sides: Sides, log: TrialLog) -> list[list[Sample]]:
    """Those of each side that did not fail."""
    return [[each for each in log.samples_of(side) if each.value is not None] for side in sides]


def usual_levels(read: FigureReader, samples: Sequence[Sequence[Sample]]) -> BothSides:
    """`samples` are those of each side. Noise only ever adds, so this takes their lower quartiles."""
    values = ([read(readings(sample)) for sample in side] for side in samples)
    return BothSides(*(max(0, float(np.quantile(side, 0.25, method="lower"))) for side in values))


class GapSearch:
    def __init__(
        self, experiments: Experiments, metric: FigureMetric, sides: Sides, read: FigureReader, scratch: Path
    ) -> None:
        """The well side of `sides` is the better one."""
        self._experiments, self._log = experiments, experiments.sampler.log
        self._metric, self._sides, self._read, self._scratch = metric, sides, read, scratch
        samples = valued_samples(sides, self._log)
        self.usual = usual_levels(read, samples)
        spreads = (np.ptp(np.quantile([read(readings(each)) for each in side], [0.1, 0.9])) for side in samples)
        self._is_exact = max(spreads) <= NEGLIGIBLE_SPREAD * self.usual.gap
        self._is_too_noisy = not (self._is_exact or self._comparison(sides).is_worse)
        self._rounds_left = ROUNDS_FOR_A_SIDE_QUESTION
        self.in_vain: list[Setting] = []
        """The settings under which the gap was seen to stay."""
        self.is_complete = True
        """Whether every setting was tried, or would have changed nothing."""

    def narrowing(self, settings: Sequence[Setting]) -> Narrowing | None:
        """The first setting that closes the gap, or else the one that narrows it most."""
        found = []
        for setting in settings:
            levels = self._levels_under(setting)
            if levels and levels.gap <= (1 - NARROWS) * self.usual.gap:
                self._experiments.add_explaining(setting)
                found.append(Narrowing(setting, levels))
                if levels.gap <= (1 - CLOSES) * self.usual.gap:
                    break
            elif levels:
                self.in_vain.append(setting)
        return min(found, key=lambda each: each.levels.gap, default=None)

    def _levels_under(self, setting: Setting) -> BothSides | None:
        """None if the setting changes nothing, or its experiment gave no answer."""
        plans = [side.workload.plan for side in self._sides]
        if setting.changes.provider_options and not any(plan.uses_gpu for plan in plans):
            return None
        try:
            altered = Sides(*(self._experiments.trial(side, setting, self._scratch) for side in self._sides))
            is_editable = not setting.edit or all(plan.stages for plan in plans)
            if is_editable and [side.workload.plan for side in altered] == plans:
                return None
            if is_editable and self._is_settled_by_looks(altered):
                return usual_levels(self._read, list(map(self._experiments.looks, altered)))
        except (BadWorkload, OutOfTime):
            pass
        self.is_complete = False
        return None

    def _is_settled_by_looks(self, altered: Sides) -> bool:
        while not (self._is_too_noisy or any(map(self._log.is_untestable, altered))):
            comparison = self._comparison(altered)
            if (self._is_exact and comparison.rounds) or comparison.is_worse or comparison.is_no_worse:
                return True
            if self._rounds_left:
                self._rounds_left -= 1
                self._experiments.one_round(self._metric, altered, Purpose.LOOK, self._sides)
            else:
                self._is_too_noisy = True
        return False

    def _comparison(self, sides: Sides) -> PairComparison:
        """Does more of the gap stay than a narrowing would leave? Its unit is the whole gap."""
        rounds = self._log.rounds(*sides)
        values = np.array([[self._read(readings(sample)) for sample in pair] for pair in rounds]).reshape(-1, 2)
        better, worse = values.T / self.usual.gap
        return PairComparison(better, worse, 1 - NARROWS, HINT)
