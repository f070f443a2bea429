"""Tells whether a trial is without a regression: quickly, to choose among many, and then on fresh samples."""

from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ort_bisect.change import Change
from ort_bisect.explain.experiments import Experiments
from ort_bisect.measure.coverage import output_coverage
from ort_bisect.measure.differences import changed_outputs
from ort_bisect.measure.metrics.time import METRIC as TIME
from ort_bisect.measure.outputs import outputs_to_follow, printed_outputs
from ort_bisect.measure.trial import Trial
from ort_bisect.remedies.costs import Cost, CostMeter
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
    keeps_change_of_outputs: bool = False
    """Whether they are the same only as the bad side's."""
    harm: Cost | None = None
    """A cost that is more than it wins. With one, it does not help."""


class RemedyCheck(ABC):
    """Its methods raise `OutOfTime`, except where they say otherwise."""

    def __init__(self, experiments: Experiments, change: Change) -> None:
        self.experiments, self.change = experiments, change
        self.sampler, self.log = experiments.sampler, experiments.sampler.log
        self.metric, self.costs = change.goal.metric, CostMeter(experiments, change)
        self.seems_to_win_back: dict[Trial, float] = {}
        """The share of the regression, as far as the fresh samples of a claim go."""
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

    def confirm(self, claims: Sequence[Claim]) -> dict[Trial, Effect]:
        """On fresh samples, and with their costs. What is unsettled when `--max-time` runs out is left out.

        What looks promising is finished, so this takes nothing from the time for looking.
        """
        effects: dict[Trial, Effect] = {}
        with suppress(OutOfTime), self.sampler.budget.waiting():
            self.costs.measure([claim.trial for claim in claims])
            for trial in (claim.trial for claim in claims):
                if harm := self.harm(trial, won_back=1):
                    effects[trial] = Effect(helps=False, harm=harm)
            for trial, effect in self._settle([claim for claim in claims if claim.trial not in effects]).items():
                harm = self.harm(trial, effect.won_back) if effect.helps else None
                effects[trial] = replace(effect, helps=False, is_cure=False, harm=harm) if harm else effect
        return effects | {claim.trial: Effect(helps=False) for claim in claims if self.costs.fails_anew(claim.trial)}

    @abstractmethod
    def harm(self, trial: Trial, won_back: float) -> Cost | None:
        """A measured cost of the trial that is more than this share of the regression."""

    @abstractmethod
    def _settle(self, claims: Sequence[Claim]) -> dict[Trial, Effect]:
        """What is unsettled when the time runs out is left out."""

    def same_outputs(self, side: Trial, trial: Trial) -> bool | None:
        """None if a change could have gone unseen. `trial` is held to the tolerance that the bad side is."""
        log = self.log
        if not log.have_run(side, trial):
            return None
        if not self.change.goal.is_about_outputs:
            # A remedy that has come this far is not left unchecked for want of time.
            with self.sampler.budget.waiting():
                self.sampler.outputs.collect(TIME, side, trial)
        reference = log.first_process(side)
        left_out = log.unstable_outputs(side) | self._printed(side) | self._printed(trial)
        if side == self.change.good and log.outputs(self.good):
            left_out |= changed_outputs(reference, log.first_process(self.good)._replace(trial=side))
        if not all(log.outputs(each).keys() - left_out for each in (side, trial)):
            return None
        changed = changed_outputs(reference, log.first_process(trial)._replace(trial=self.change.bad))
        if (changed | log.unstable_outputs(trial)) - left_out:
            return False
        # Outputs that the search follows were seen to differ, so they can be compared.
        return True if self.change.goal.is_about_outputs or not output_coverage(side, trial, log).gaps else None

    def _printed(self, trial: Trial) -> frozenset[str]:
        """A program prints its timings and the version, so that counts only where it is what changed."""
        printed = printed_outputs(trial, self.log)
        if self.change.goal.is_about_outputs:
            return printed - outputs_to_follow(self.change.sides, None, self.log)
        return printed

    def one_round(self, trials: Sequence[Trial], purpose: Purpose) -> Mapping[Trial, float]:
        return self.experiments.one_round(self.metric, trials, purpose, self.change.sides)
