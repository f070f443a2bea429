"""Finds the memory that a pipeline does not give back."""

from __future__ import annotations

import gc
import time
from typing import Any

from ..common import memory
from ..common.growth import FEWEST_READINGS, host_leak, steady_growth
from ..common.values import to_host
from . import nvidia
from .threads import Pipeline

STRETCHES = 8
"""Twice as many where memory is still growing by then, to give a cache time to fill."""
STRETCH_ITEMS = 10
SHORTEST_STRETCH, LONGEST_STRETCH = 1 / 40, 1 / 8
"""As shares of the time that there is."""
STRETCH_BYTES, MOST_BYTES = 2**24, 2**28
"""A stretch and the whole check end early after this much growth, so that a large leak cannot fill the machine."""
CHECK_EVERY_SECONDS = 0.003
LEAST_KEPT_BYTES = 2**18
"""Less than this comes and goes with any session that is closed."""


def checks_for_leak(job: dict[str, Any], pipeline: Pipeline, item_ns: float) -> bool:
    effort = job["effort"]
    if job["profile"] or not (job["inspect"] or effort["leak_always"]):
        return False
    least_seconds = FEWEST_READINGS * _session_life(pipeline) * item_ns / 1e9
    return bool(effort["leak_if_slow"] or least_seconds < effort["leak_seconds"])


def leak_per_item(pipeline: Pipeline, seconds: float) -> float:
    """Runs stretches of items, and reads the memory between them, while nothing is at work."""
    deadline, on_gpu = time.monotonic() + seconds, any(stage.on_gpu for stage in pipeline.stages)
    for stage in pipeline.stages:
        # ONNX Runtime keeps a plan for each new shape, which is warm-up too.
        stage.repeat_one_pass()
    memory.grow_by_small_pages()
    gc.freeze()  # Each reading collects garbage, which is then quick.
    resident: list[tuple[int, int]] = []
    allocated: list[tuple[int, int]] = []
    gpu: list[tuple[int, int]] = []
    for count in range(1, 2 * STRETCHES + 1):
        _run_stretch(pipeline, seconds)
        pipeline.forget_times()
        resident.append((pipeline.items, memory.in_use()))
        allocated.append((pipeline.items, memory.allocated()))
        gpu.append((pipeline.items, nvidia.gpu_memory_in_use() if on_gpu else 0))
        leak = host_leak(resident, allocated) + steady_growth(gpu)
        must_end = time.monotonic() > deadline or resident[-1][1] - resident[0][1] > MOST_BYTES
        if (count >= FEWEST_READINGS and must_end) or (count >= STRETCHES and not leak):
            break
    gc.unfreeze()
    return leak


def _run_stretch(pipeline: Pipeline, seconds: float) -> None:
    first, began, most_bytes = pipeline.items, time.monotonic(), memory.resident() + STRETCH_BYTES

    def enough() -> bool:
        share = SHORTEST_STRETCH if pipeline.items - first >= STRETCH_ITEMS else LONGEST_STRETCH
        return time.monotonic() > began + share * seconds or memory.resident() > most_bytes

    pipeline.run(2**31, enough, check_every=CHECK_EVERY_SECONDS)
    pipeline.run((first - pipeline.items) % _session_life(pipeline))


def _session_life(pipeline: Pipeline) -> int:
    """The items that a session lasts. Readings are a multiple of this apart, so each finds one of the same age."""
    return max(stage.plan["reload_every"] or 1 for stage in pipeline.stages)


def kept_by_outputs(pipeline: Pipeline) -> dict[str, float]:
    """The memory that one item's outputs keep alive once the sessions are closed, which this does.

    An output that lies in its session's arena holds all of it. `kept_leak` is that per item, in stages that reload.
    """
    pipeline.stages[-1].hands_on = True
    outputs = [
        {name: to_host(value) for name, value in each.items()} for each in pipeline.collect(1)[0].outputs.values()
    ]
    for stage in pipeline.stages:
        stage.close()
    resident, leaks = memory.in_use(), []
    # From the last, since a function may hand on what it was given.
    for stage in reversed(pipeline.stages):
        before = _held()
        outputs.pop()
        if stage.plan["reload_every"]:
            kept = before - _held()
            leaks.append(kept / stage.plan["reload_every"] if kept > LEAST_KEPT_BYTES else 0)
    return {"kept_memory": max(0, resident - memory.in_use()), **({"kept_leak": sum(leaks)} if leaks else {})}


def _held() -> int:
    """The bytes allocated, or else resident. After reloads, the resident share of an arena varies by chance."""
    resident = memory.in_use()
    return memory.allocated() or resident
