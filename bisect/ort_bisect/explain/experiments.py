"""Tries settings on the sides of a change. The search for causes and the search for remedies share the results."""

import math
from collections.abc import Sequence
from pathlib import Path

from ort_bisect.explain.settings import Setting
from ort_bisect.measure.metric import Metric
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Sides, Trial
from ort_bisect.search import Purpose
from ort_harness.errors import OutOfTime
from ort_profiles.records import Sample


class Experiments:
    def __init__(self, sampler: Sampler) -> None:
        self.sampler = sampler
        self._trials: dict[tuple[Trial, str, Path | None], Trial] = {}
        self._explaining: set[str] = set()

    def trial(self, side: Trial, setting: Setting, scratch: Path | None = None) -> Trial:
        """The side with the setting. It is the same trial whoever asks, so none takes a look that another has taken.

        A setting that edits models keeps its files in `scratch`.
        """
        key = side, setting.identity, scratch if setting.edit else None
        if key not in self._trials:
            self._trials[key] = setting.on(side, scratch)
        return self._trials[key]

    def one_round(self, metric: Metric, trials: Sequence[Trial], purpose: Purpose, sides: Sides) -> dict[Trial, float]:
        """The badness of one process of each, in random order. It is infinite for a trial that does not run."""
        if self.sampler.budget.seconds_left <= 0:
            raise OutOfTime
        badness: dict[Trial, float] = {}
        self.sampler.one_each(metric, trials, purpose, sides, badness)
        return {trial: badness.get(trial, math.inf) for trial in trials}

    def looks(self, trial: Trial) -> list[Sample]:
        """The quick samples that have been taken of it. They steer, and are no evidence for a remedy."""
        samples = self.sampler.log.samples_of(trial)
        return [sample for sample in samples if sample.purpose == Purpose.LOOK and sample.value is not None]

    def was_tried(self, trial: Trial) -> bool:
        return bool(self.sampler.log.samples_of(trial))

    def add_explaining(self, setting: Setting) -> None:
        self._explaining.add(setting.identity)

    def explains(self, setting: Setting) -> bool:
        """Whether two sides have been seen to differ much less under it."""
        return setting.identity in self._explaining
