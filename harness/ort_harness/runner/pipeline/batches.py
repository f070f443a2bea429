"""The times of a pipeline's steady items, gathered over one batch or, in turns, over many."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..common.core_waits import waited_for_a_core
from .threads import Pipeline

LEAST_SHARE_OF_A_CORE = 0.01


class Batches:
    def __init__(self, pipeline: Pipeline, rate: float | None, *, without_waits: bool) -> None:
        self._pipeline, self._rate, self._without_waits = pipeline, rate, without_waits
        self.seconds = 0.0
        self.times, self.latencies = np.empty(0), np.empty(0)
        self.durations = [np.empty(0) for _ in pipeline.stages]
        self.cpu_readings = [(0, 0)]

    @property
    def finished(self) -> int:
        """How many items have been through, steady or not."""
        return self.cpu_readings[-1][0]

    def run(self, items: int, enough: Callable[[], bool], check_every: float, fewest: int) -> None:
        """Adds a batch. Its last items are kept only where there would not be `fewest` without them."""
        pipeline = self._pipeline
        waits_before = self._waits()
        pipeline.run(items, enough, self._rate, check_every)
        waited = max(after - before for before, after in zip(waits_before, self._waits()))
        running_share = max(LEAST_SHARE_OF_A_CORE, 1 - waited / (max(pipeline.ends) - pipeline.began))

        steady = self._steady_items(fewest)
        times = item_times(pipeline, self._rate)[steady]
        if waited and len(times):
            # It is not known which of the items waited.
            times = np.full(len(times), times.mean() * running_share)
        self.times = np.append(self.times, times)
        self.latencies = np.append(self.latencies, pipeline.latencies[steady])
        self.durations = [np.append(old, new[steady]) for old, new in zip(self.durations, pipeline.durations)]
        self.seconds += running_share * (time.perf_counter_ns() - pipeline.began) / 1e9
        (finished, used), (_, at_start) = self.cpu_readings[-1], pipeline.cpu_readings[0]
        self.cpu_readings += [(finished + count, used + cpu - at_start) for count, cpu in pipeline.cpu_readings[1:]]

    def _waits(self) -> list[int]:
        # At a rate, a thread also waits while it has nothing to do for an item.
        return list(map(waited_for_a_core, self._pipeline.threads)) if self._without_waits and not self._rate else [0]

    def _steady_items(self, fewest: int) -> slice:
        """While a pipeline fills or empties, some of its stages have the machine to themselves."""
        pipeline = self._pipeline
        if pipeline.capacity == 1:
            return slice(None)
        if not self.finished and pipeline.finished_while_fed < fewest:
            return slice(None)
        # The first batch's start is left to the search for the end of warm-up. Whole passes keep the mix of inputs.
        filled = pipeline.capacity if self.finished else 0
        end = pipeline.finished_while_fed
        return slice(end - max(0, end - filled) // pipeline.pass_length * pipeline.pass_length, end)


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
