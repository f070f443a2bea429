"""Decides how many processes run in turns with each other."""

import math
from collections.abc import Sequence

from ort_bisect.budget import Budget
from ort_bisect.measure.trial import Trial
from ort_common.memory import free_memory
from ort_harness.process import gpu
from ort_harness.process.measure import Measurement

PROCESSES_ALONE = 2
"""The first ones show how much memory a process needs, and whether it can bear another beside it."""
MOST_PROCESSES = 32
MOST_OF_USER_CODE = 3
"""Each waits for all the others, and the user's code may have timeouts."""
SHARE_OF_MEMORY = 0.5
SHARE_OF_TIME_LEFT = 0.3
"""A group that runs out of time yields nothing."""


class Groups:
    def __init__(self, budget: Budget, *, is_allowed: bool) -> None:
        self.is_allowed = is_allowed
        self._budget = budget
        self._seen = 0
        self._to_see_again: set[Trial] = set()
        self._calls_alone: dict[Trial, dict[str, float | None]] = {}
        self._memory = self._gpu_memory = 0.0

    @property
    def needs_readings(self) -> bool:
        return self.is_allowed and (self._seen < PROCESSES_ALONE or not self._to_see_again.issubset(self._calls_alone))

    def add(self, trial: Trial, measurement: Measurement) -> None:
        """Learns from a process that had a seat."""
        if not (self._seen or self._to_see_again or measurement.can_take_turns):
            # A first run may download a model, or fill a cache, which later ones only read.
            self._to_see_again.add(trial)
            return
        calls = {name: times.get("calls") for name, times in measurement.stages.items()}
        if self.needs_readings:
            self._calls_alone[trial] = calls
        self._seen += 1
        # A program that goes by the clock may skip work while it has to wait.
        does_the_same = self._calls_alone.get(trial, calls) == calls
        self.is_allowed = self.is_allowed and measurement.can_take_turns and does_the_same
        self._memory = max(self._memory, *(measurement.figures.get(key, 0) for key in ("memory", "memory_loaded")))
        self._gpu_memory = max(self._gpu_memory, measurement.figures.get("gpu_memory", 0))

    def most_processes(self, trials: Sequence[Trial], seconds_per_process: float) -> int:
        if self.needs_readings or not self.is_allowed:
            return 1
        plans = [trial.workload.plan for trial in trials]
        limits = [
            MOST_OF_USER_CODE if any(plan.runs_user_code for plan in plans) else MOST_PROCESSES,
            _fitting(self._memory, free_memory()),
            max(2, SHARE_OF_TIME_LEFT * self._budget.seconds_left / seconds_per_process),
        ]
        if gpu.describe() and any(plan.uses_gpu for plan in plans):
            limits.append(_fitting(self._gpu_memory, gpu.free_memory()))
        return max(1, math.floor(min(limits)))


def _fitting(needed: float, free: int) -> float:
    return SHARE_OF_MEMORY * free / max(needed, 1)
