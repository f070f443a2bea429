"""Times a pipeline's steady state."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..common.system import native
from .batches import Batches, item_times, items_of_a_turn
from .steady_state import SLEEPS, by_pass, cpu_per_item, time_per_item, warmup_items
from .threads import CHECK_EVERY_SECONDS, Pipeline

SHORTEST_TURN_SECONDS, TURNS_OF_A_LONG_RUN = 0.01, 25
ALONE_ITEMS = 15
FEWEST_ITEMS = 3
ITEMS_PER_CALLER = 4
WARMUP_SHARE = 0.2
"""What is allowed for warm-up, beyond the steady items that an effort demands."""


def after(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


def time_steady_state(
    pipeline: Pipeline, effort: dict[str, Any], rate: float | None, wait_for_turn: Callable[[], None] | None
) -> tuple[dict[str, float], list[Any]]:
    """The figures, and the rows of the `DURATIONS_FILE`."""
    steady, earlier_items = effort["fewest_steady_items"], pipeline.items
    needed = max(_items_needed(pipeline, effort), math.ceil(steady * (1 + WARMUP_SHARE)))
    # A pause would empty the queue that a rate builds up, and a GPU would not reach its steady state in a turn.
    # The wait for a core need not hold up either.
    if rate or any(stage.on_gpu for stage in pipeline.stages):
        effort, wait_for_turn = {**effort, "without_waits": False}, None
    elif effort["without_waits"]:
        # Waits are known by batch, so batches must be short for the warm-up to stand out.
        wait_for_turn = wait_for_turn or (lambda: None)
    decoders = [stage.decoding for stage in pipeline.stages if stage.decoding]
    for decoder in decoders:
        decoder.start_timing()
    timed = _run_until_enough(pipeline, effort, rate, needed, wait_for_turn)

    warmup = min(warmup_items(timed.times), len(timed.times) - steady)
    burst = 1 if rate else math.ceil(pipeline.capacity / pipeline.pass_length)
    draining = len(pipeline.ends) - pipeline.finished_while_fed
    figures = {
        "time": time_per_item(by_pass(timed.times, warmup, pipeline.pass_length), burst),
        "cpu": cpu_per_item(timed.cpu_readings, warmup, timed.finished - draining),
        "items": len(timed.times) - warmup,
        "warmup_items": earlier_items + warmup,
    }
    for decoder in decoders:
        for phase, duration in decoder.end_timing(len(timed.times) - warmup, pipeline.pass_length).items():
            figures[phase] = figures.get(phase, 0) + duration
    if effort["without_waits"]:
        # Threads that outnumber the cores would wait for each other on an idle machine too.
        figures["time"] = max(figures["time"], figures["cpu"] / native.core_count())
        figures["wait_share"] = 1 - timed.seconds / timed.seconds_with_waits
    if effort["in_turns"] and timed.has_a_function_that_sleeps:
        figures[SLEEPS] = 1
    if rate and len(pipeline.ends) > 1:
        figures["rate"] = 1e9 * (len(pipeline.ends) - 1) / (max(pipeline.ends) - min(pipeline.ends))
    return figures, [each[warmup:] for each in (timed.single_times, timed.latencies, *timed.durations)]


def _run_until_enough(
    pipeline: Pipeline,
    effort: dict[str, Any],
    rate: float | None,
    needed: int,
    wait_for_turn: Callable[[], None] | None,
) -> Batches:
    timed = Batches(pipeline, rate, without_waits=effort["without_waits"])
    most, fewest = max(effort["most_items"], needed), max(FEWEST_ITEMS, needed)
    turn = max(SHORTEST_TURN_SECONDS, effort["seconds"] / TURNS_OF_A_LONG_RUN)
    check_every = turn if wait_for_turn else CHECK_EVERY_SECONDS

    def is_batch_over() -> bool:
        if wait_for_turn and len(pipeline.ends) >= items_of_a_turn(pipeline):
            return True
        if timed.finished:
            return False
        seconds = (time.perf_counter_ns() - pipeline.began) / 1e9
        return _is_enough(effort, fewest, seconds, len(pipeline.ends), partial(item_times, pipeline, rate))

    while True:
        timed.run(most - timed.finished, is_batch_over, check_every, fewest)
        if not wait_for_turn or timed.finished >= most:
            return timed
        wait_for_turn()
        if _is_enough(effort, fewest, timed.seconds, len(timed.times), lambda: timed.times):
            return timed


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


def _is_enough(effort: dict[str, Any], fewest: int, seconds: float, items: int, times: Callable[[], Any]) -> bool:
    """`times` is called only if need be, since that takes time from the items that are running."""
    if seconds < effort["seconds"] or items < fewest:
        return False
    if seconds > effort["most_seconds"]:
        return True
    if items < effort["items"]:
        return False
    warmup = warmup_items(times())
    # A cut in the second half means that the times are still falling.
    return bool(warmup <= items / 2 and items - warmup >= effort["items"])
