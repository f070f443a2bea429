"""Tells whether a trial is without a regression: quickly, to choose among many, and then on fresh samples."""

import math
from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from ort_bisect.change import Change
from ort_bisect.measure.metrics.time import METRIC as TIME
from ort_bisect.measure.outputs import changed_outputs, outputs_to_follow
from ort_bisect.measure.sampler import Sampler
from ort_bisect.measure.trial import Trial
from ort_bisect.measure.untimed_outputs import add_untimed_outputs
from ort_bisect.search import Purpose
from ort_harness.errors import OutOfTime


@dataclass(frozen=True)
class Claim:
    """That a trial is better than the bad side."""

    trial: Trial
    control: Trial | None = None
    """The good side with the same setting. What that gains too is no part of the regression."""
    must_cure: bool = False


@dataclass(frozen=True)
class Effect:
    helps: bool
    is_cure: bool = False
    won_back: float = 1
    """Its share of the regression."""
    ratio: float | None = None
    """Over the good side."""
    interval: tuple[float, float] | None = None
    control_ratio: float | None = None
    same_outputs: bool | None = None
    """None if they could not be compared. What would help but for its outputs has False, and does not help."""


class Experiments(ABC):
    """Its methods raise `OutOfTime`, except where they say otherwise."""

    def __init__(self, sampler: Sampler, change: Change) -> None:
        self.sampler, self.log, self.change = sampler, sampler.log, change
        self.metric = change.goal.metric
        self.seen: set[Trial] = set()
        """Those that have been tried."""
        # Their own labels keep further samples of the two sides out of the verdict's table.
        self.good, self.bad = (replace(side, suffix=f"{side.suffix} (again)") for side in change.sides)

    @abstractmethod
    def promising(
        self, trials: Sequence[Trial], *, must_cure: bool = False, likely: Container[Trial] = ()
    ) -> dict[Trial, float]:
        """Those that seem to help, best first, each with the share of the regression that it seems to win back.

        The `likely` ones are not given up for a few slow processes.
        """

    @abstractmethod
    def helps_good_as_much(self, claim: Claim) -> bool:
        """As far as a quick look shows. The claim's trial was promising."""

    @abstractmethod
    def confirm(self, claims: Sequence[Claim]) -> dict[Trial, Effect]:
        """On fresh samples. What is unsettled when the time runs out is left out."""

    def same_outputs(self, side: Trial, trial: Trial) -> bool | None:
        """None if the two have no output to compare. `trial` is held to the tolerance that the bad side is."""
        first, unstable = self.log.first, self.log.unstable_outputs
        if not first.keys() >= {side, trial}:
            return None
        if not self.metric.is_about_outputs:
            # A remedy that has come this far is not left unchecked for want of time.
            with self.sampler.budget.waiting():
                add_untimed_outputs(side, trial, TIME, self.sampler)
        reference, left_out = (side, first[side]), unstable[side] | self._printed(side) | self._printed(trial)
        if side == self.change.good and self.good in first and first[self.good].outputs:
            left_out |= changed_outputs(reference, (side, first[self.good]))
        if not all(set(first[each].outputs or ()) - left_out for each in (side, trial)):
            return None
        return not (changed_outputs(reference, (self.change.bad, first[trial])) | unstable[trial]) - left_out

    def _printed(self, trial: Trial) -> set[str]:
        """A program prints its timings and the version, so that counts only where it is what changed."""
        printed = {name for name, output in (self.log.first[trial].outputs or {}).items() if output.lines}
        is_sought = self.metric.is_about_outputs
        return printed - outputs_to_follow(self.change.sides, None, self.log) if is_sought else printed

    def one_round(self, trials: Sequence[Trial], purpose: Purpose) -> Mapping[Trial, float]:
        """The badness of one process of each, in random order. It is infinite for a trial that does not run."""
        metric, values = self.metric, dict.fromkeys(trials, math.inf)
        while left := [each for each in trials if values[each] == math.inf and each not in self.log.untestable]:
            if self.sampler.budget.seconds_left <= 0:
                raise OutOfTime
            start, by_label = len(self.log.samples), {trial.label: trial for trial in left}
            try:
                self.sampler.block(metric, left, purpose, *self.change.sides, rounds=1)
            finally:
                # The sampler may add a process of another trial, to check that glimpses can be trusted.
                for sample in (each for each in self.log.samples[start:] if each.candidate in by_label):
                    self.seen.add(by_label[sample.candidate])
                    if sample.value is not None:
                        values[by_label[sample.candidate]] = metric.badness(sample.value)
            if self.log.untestable.keys().isdisjoint(left):
                break
        return values
