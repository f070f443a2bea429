"""The times of a pipeline's steady items, gathered over one batch or, in turns, over many."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..common.system import native
from .steady_state import shortened_to
from .threads import Pipeline

LEAST_SHARE_OF_A_CORE = 0.01
NOTABLE_SLEEP = 0.1


class Batches:
    def __init__(self, pipeline: Pipeline, rate: float | None, *, without_waits: bool) -> None:
        self._pipeline, self._rate, self._without_waits = pipeline, rate, without_waits
        self.seconds = self.seconds_with_waits = 0.0
        self.times, self.latencies = np.empty((2, 0))
        self.single_times = np.empty(0)
        """For percentiles. Where waits are left out, `times` has only the mean of each batch."""
        self.durations = [np.empty(0) for _ in pipeline.stages]
        self.cpu_readings = [(0, 0)]
        self._asleep, self._at_work = np.zeros((2, len(pipeline.stages)))

    @property
    def has_a_function_that_sleeps(self) -> bool:
        """It may be waiting for a clock or a device, which runs on while it waits for its turn or for a core."""
        sleeps = self._asleep > NOTABLE_SLEEP * self._at_work
        return any(sleeps[at] for at, stage in enumerate(self._pipeline.stages) if stage.plan["function"])

    @property
    def finished(self) -> int:
        """How many items have been through, steady or not."""
        return self.cpu_readings[-1][0]

    def run(self, items: int, enough: Callable[[], bool], check_every: float, fewest: int) -> None:
        """Adds a batch. Its last items are kept only where there would not be `fewest` without them."""
        pipeline = self._pipeline
        before = self._ran_and_waited()
        pipeline.run(items, enough, self._rate, check_every)
        ran, waited = (self._ran_and_waited() - before).T
        at_work = np.array([sum(each) for each in pipeline.durations])
        self._asleep += at_work - ran - waited
        self._at_work += at_work

        steady, running_share = self._steady_items(fewest), 1.0
        times = single_times = item_times(pipeline, self._rate)[steady]
        durations, latencies = pipeline.durations, np.array(pipeline.latencies[steady], float)
        if self._without_waits and len(times):
            took = max(pipeline.ends) - pipeline.began
            running_share = max(LEAST_SHARE_OF_A_CORE, 1 - np.max(waited / pipeline.callers) / took)
            # Some of a caller's waits fall between its calls.
            working = np.maximum(at_work - waited, ran)
            # The stage that waited most need not be the one that the others wait for.
            slowest_stage = np.max(working / pipeline.callers) / len(pipeline.ends)
            # It is not known which of the items waited.
            times = np.full(len(times), max(times.mean() * running_share, slowest_stage))
            single_times = shortened_to(times.sum(), single_times)
            latencies = shortened_to(running_share * latencies.sum(), latencies)
            durations = list(map(shortened_to, working, durations))
        self.times, self.single_times = np.append(self.times, times), np.append(self.single_times, single_times)
        self.latencies = np.append(self.latencies, latencies)
        self.durations = [np.append(old, new[steady]) for old, new in zip(self.durations, durations)]
        seconds = (time.perf_counter_ns() - pipeline.began) / 1e9
        self.seconds += running_share * seconds
        self.seconds_with_waits += seconds
        (finished, used), (_, at_start) = self.cpu_readings[-1], pipeline.cpu_readings[0]
        self.cpu_readings += [(finished + count, used + cpu - at_start) for count, cpu in pipeline.cpu_readings[1:]]

    def _ran_and_waited(self) -> Any:
        """For each stage, summed over its callers."""
        return np.array(
            [np.sum(list(map(native.ran_and_waited, callers)), axis=0) for callers in self._pipeline.threads]
        )

    def _steady_items(self, fewest: int) -> slice:
        """While a pipeline fills or empties, some of its stages have the machine to themselves."""
        pipeline = self._pipeline
        if pipeline.capacity == 1:
            return slice(None)
        end = pipeline.finished_while_fed
        if not self.finished:
            # Its start is left to the search for the end of warm-up.
            return slice(end if end >= fewest else None)
        # Whole passes keep the mix of inputs.
        return slice(end - max(0, end - pipeline.capacity) // pipeline.pass_length * pipeline.pass_length, end)


def items_of_a_turn(pipeline: Pipeline) -> int:
    """The fewest that must have come out, for a pipeline to be full for as long as it fills and empties."""
    if pipeline.capacity == 1:
        return 0
    return pipeline.capacity + math.ceil(2 * pipeline.capacity / pipeline.pass_length) * pipeline.pass_length


def item_times(pipeline: Pipeline, rate: float | None) -> Any:
    """The time from each result of a batch to the next. With a `rate`, it is the stages' work on each item instead."""
    # Slices, since an array cannot grow while numpy reads it.
    ends = pipeline.ends[:]
    if rate:
        return np.sum([each[: len(ends)] for each in pipeline.durations], axis=0)
    return np.diff(np.sort(ends), prepend=pipeline.began)
