"""How long a process may go without progress before it counts as hung, judged by the processes that ended."""

import math
from collections import Counter

from ort_bisect.budget import Budget
from ort_bisect.measure.trial import Trial
from ort_bisect.progress import Progress
from ort_common.sentences import NOTHING, Template, named
from ort_harness.errors import NoAnswer, ProcessHung
from ort_harness.process.watching import Limits

FIRST_WAITS = (15, 90, 540, 1800)
"""Seconds, while no process has ended. The other trials get their turn before the next longer wait."""
PATIENT_FACTOR, HASTY_FACTOR = 50, 5
"""Times the longest silence of a process that ended. A trial that has hung before gets the hasty one."""
LEAST_HASTY_SECONDS = 3
SHARE_OF_BUDGET = 0.25
"""The most of `--max-time` that one silent process is waited for."""
SECONDS_BEFORE_SAYING = 5
STILL_RUNNING = Template("On {trial}, {at_work} has run for {seconds:.0f} s")
NO_PROGRESS = Template("On {trial}, {at_work} has made no progress for {seconds:.0f} s")


class Patience:
    def __init__(self, budget: Budget, progress: Progress) -> None:
        self.silent = NOTHING
        """What has made no progress for unusually long in the latest process, if anything."""
        self._budget, self._progress = budget, progress
        self._longest_silence: float | None = None
        self._waits: Counter[Trial] = Counter()
        self._hung: set[Trial] = set()
        self._told: set[Trial] = set()

    def ended(self, longest_silence: float) -> None:
        self._longest_silence = max(longest_silence, self._longest_silence or 0)

    def is_hung(self, trial: Trial, hang: ProcessHung | None = None) -> bool:
        """After it ran into its limit. False if there is nothing yet to judge it by, so that it must be tried again."""
        self._waits[trial] += 1
        is_final = trial.workload.plan.timeout or isinstance(hang, NoAnswer)
        if self._longest_silence is None and not is_final and self._waits[trial] < len(FIRST_WAITS):
            return False
        self._hung.add(trial)
        return True

    def limits(self, trial: Trial, least: float, *, seeks_failures: bool = False) -> Limits:
        """Where failures are sought, a program that has lost a worker gets only the short wait."""
        limit, self.silent = trial.workload.plan.timeout or self._seconds(trial, least), NOTHING
        is_program = bool(trial.workload.plan.command) and not trial.workload.plan.requests

        def on_silence(at_work: str, seconds: float) -> None:
            silence = STILL_RUNNING if is_program else NO_PROGRESS
            text = silence(trial=named(trial), at_work=named(at_work), seconds=seconds)
            self._progress.doing(text)
            if seconds > max(SECONDS_BEFORE_SAYING, 2 * (self._longest_silence or 0)):
                self.silent = text
                if trial not in self._told and not (is_program and seconds < limit / 2):
                    self._told.add(trial)
                    self._progress.say(f"{text}. It is stopped at {limit:.0f} s; --timeout changes that.")

        is_hasty = seeks_failures and self._longest_silence is not None and not trial.workload.plan.timeout
        return Limits(
            limit,
            self._budget.deadline,
            on_silence,
            may_be_server=self._longest_silence is None,
            silence_after_error=self._hasty_seconds() if is_hasty else math.inf,
        )

    def _hasty_seconds(self) -> float:
        return max(LEAST_HASTY_SECONDS, HASTY_FACTOR * (self._longest_silence or 0))

    def _seconds(self, trial: Trial, least: float) -> float:
        if self._longest_silence is None:
            # A program shows no progress until it ends.
            shortest = least if trial.workload.plan.command else 0
            return max(shortest, FIRST_WAITS[min(self._waits[trial], len(FIRST_WAITS) - 1)])
        hasty = self._hasty_seconds()
        patient = max(least, PATIENT_FACTOR * self._longest_silence)
        # Once one trial has hung, others are likely to, and their waits must not use up the budget.
        budget = self._budget.seconds_left if self._hung else self._budget.max_seconds
        affordable = min(patient, FIRST_WAITS[-1], SHARE_OF_BUDGET * budget)
        return hasty if trial in self._hung else max(hasty, affordable)
