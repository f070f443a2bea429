"""Experiments on a failure or a changed output. A trial is cured or it is not."""

import math
from collections.abc import Container, Sequence
from contextlib import suppress

from ort_bisect.change import Change
from ort_bisect.explain.experiments import Experiments
from ort_bisect.measure.trial import Trial
from ort_bisect.remedies.checks import Claim, Effect, RemedyCheck
from ort_bisect.search import Purpose
from ort_bisect.search.outcomes import RISK_OF_A_VERDICT, passes_needed
from ort_harness.errors import OutOfTime, ProcessHung

RISK_OF_A_LOOK = 0.15


class ByOutcome(RemedyCheck):
    def __init__(self, experiments: Experiments, change: Change) -> None:
        super().__init__(experiments, change)
        self._rate = self.log.failure_rate()

    def promising(
        self, trials: Sequence[Trial], *, must_cure: bool = False, likely: Container[Trial] = ()
    ) -> dict[Trial, float]:
        return dict.fromkeys(self._passing(trials, RISK_OF_A_LOOK), 1.0)

    def helps_good_as_much(self, claim: Claim) -> bool:
        return False

    def harm(self, trial: Trial, won_back: float) -> None:
        """No cost outweighs a right answer."""

    def _settle(self, claims: Sequence[Claim]) -> dict[Trial, Effect]:
        effects = {}
        with suppress(OutOfTime):
            for trial in (claim.trial for claim in claims):
                same = self._has_good_outputs(trial) if (passes := self._passing([trial], RISK_OF_A_VERDICT)) else None
                is_cure = bool(passes) and same is not False
                effects[trial] = Effect(is_cure, is_cure, same_outputs=same)
        return effects

    def _has_good_outputs(self, trial: Trial) -> bool | None:
        if self.same_outputs(self.change.good, trial) is False and not self.experiments.was_tried(self.good):
            # A search for a failure has not shown which outputs repeat.
            self.one_round([self.good], Purpose.REMEDY)
        return self.same_outputs(self.change.good, trial)

    def _passing(self, trials: Sequence[Trial], risk: float) -> Sequence[Trial]:
        """Those that pass so often that one which still has the fault would do so only with this risk."""
        if any(isinstance(failure, ProcessHung) for failure in self.log.failures(self.change.bad)):
            for trial in trials:
                # The bad side is known to hang, so each experiment gets the short wait.
                self.sampler.patience.is_hung(trial)
        for _ in range(math.ceil(passes_needed(risk, self._rate))):
            values = self.one_round(trials, Purpose.REMEDY)
            trials = [trial for trial in trials if self._passed(trial, values[trial])]
        return trials

    def _passed(self, trial: Trial, value: float) -> bool:
        """The search asks whether outputs are the bad side's. Here they must be the good side's."""
        if self.change.goal.is_about_outputs:
            return value < math.inf and bool(self.same_outputs(self.change.good, trial))
        return not value
