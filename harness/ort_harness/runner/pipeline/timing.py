"""Times a pipeline's steady state."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .steady_state import by_pass, cpu_per_item, percentiles, time_per_item, waited_for_a_core, warmup_items
from .threads import Pipeline

ALONE_ITEMS = 15
FEWEST_ITEMS = 3
ITEMS_PER_CALLER = 4
WARMUP_SHARE = 0.2
"""What is allowed for warm-up, beyond the steady items that an effort demands."""


def after(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


def time_steady_state(
    pipeline: Pipeline, effort: dict[str, Any], rate: float | None
) -> tuple[dict[str, float], list[dict[str, float]]]:
    """The figures, and each stage's percentiles."""
    steady = effort["fewest_steady_items"]
    needed = max(_items_needed(pipeline, effort), math.ceil(steady * (1 + WARMUP_SHARE)))
    earlier_items, waited, fewest = pipeline.items, waited_for_a_core(), max(FEWEST_ITEMS, needed)
    pipeline.run(max(effort["most_items"], needed), partial(_is_enough, pipeline, effort, rate, fewest), rate)
    waiting_share = max(0, waited_for_a_core() - waited) / (time.perf_counter_ns() - pipeline.began)

    # While the pipeline empties, its last stages have the machine to themselves.
    end = pipeline.finished_while_fed if pipeline.finished_while_fed >= fewest else len(pipeline.ends)
    times = _item_times(pipeline, rate)[:end]
    warmup = min(warmup_items(times), end - steady)
    burst = 1 if rate else math.ceil(pipeline.capacity / pipeline.pass_length)
    figures = {
        "time": time_per_item(by_pass(times, warmup, pipeline.pass_length), burst, waiting_share),
        "cpu": cpu_per_item(pipeline.cpu_readings, warmup, pipeline.finished_while_fed),
        "items": end - warmup,
        "warmup_items": earlier_items + warmup,
    }
    if p99 := percentiles(pipeline.latencies[warmup:end]).get("p99"):
        figures["p99"] = p99
    if rate and len(pipeline.ends) > 1:
        figures["rate"] = 1e9 * (len(pipeline.ends) - 1) / (max(pipeline.ends) - min(pipeline.ends))
    return figures, [percentiles(each[warmup:end]) for each in pipeline.durations]


def time_alone(pipeline: Pipeline, seconds: float, rate: float | None) -> list[float]:
    """Each stage's median, with the others idle."""
    is_late, durations = after(seconds), []
    for done in range(ALONE_ITEMS):
        if done >= FEWEST_ITEMS and is_late():
            break
        pipeline.run(1, rate=rate)
        durations.append([each[0] for each in pipeline.durations])
    return list(map(float, np.median(durations, axis=0)))


def _items_needed(pipeline: Pipeline, effort: dict[str, Any]) -> int:
    """The fewest items that reach the steady state, whatever the effort allows."""
    # Callers need a few items each to overlap.
    counts = [ITEMS_PER_CALLER * callers for callers in pipeline.callers if callers > 1]
    if pipeline.pass_length > 1:
        # A first pass meets each shape for the first time, unless checking the outputs has done that.
        passes = 1 if effort["checked_items"] > 1 else 2
        counts.append(passes * pipeline.pass_length)
    if effort["seconds"] and pipeline.capacity > 1:
        counts.append(pipeline.capacity + FEWEST_ITEMS)  # The queues must fill first.
    return max(counts, default=0)


def _item_times(pipeline: Pipeline, rate: float | None) -> Any:
    """The time from each result to the next. With a `rate`, it is the stages' work on each item instead."""
    # Slices, since an array cannot grow while numpy reads it.
    ends = pipeline.ends[:]
    if rate:
        return np.sum([each[: len(ends)] for each in pipeline.durations], axis=0)
    return np.diff(np.sort(ends), prepend=pipeline.began)


def _is_enough(pipeline: Pipeline, effort: dict[str, Any], rate: float | None, fewest: int) -> bool:
    seconds, items = (time.perf_counter_ns() - pipeline.began) / 1e9, len(pipeline.ends)
    if seconds < effort["seconds"] or items < fewest:
        return False
    if seconds > effort["most_seconds"]:
        return True
    if items < effort["items"]:
        return False
    times = _item_times(pipeline, rate)
    warmup = warmup_items(times)
    # A cut in the second half means that the times are still falling.
    return bool(warmup <= len(times) / 2 and len(times) - warmup >= effort["items"])
