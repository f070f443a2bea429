"""Turns the durations that the runner wrote into percentiles and timed calls."""

from pathlib import Path
from typing import Any

import numpy as np

from ort_common.percentiles import percentiles
from ort_common.timed_calls import Span
from ort_harness.effort import Effort
from ort_harness.runner.pipeline.steady_state import DURATIONS_FILE
from ort_harness.timed_calls import calls_by_phase, timed_calls


def add_durations(result: dict[str, Any], folder: Path, effort: Effort) -> None:
    """`result` is the runner's, for a plan of stages."""
    item_times, latencies, *durations = np.load(folder / DURATIONS_FILE)
    by_phase = result.pop("calls_by_phase")
    by_stage = dict(zip(result["stages"], durations, strict=True))
    result["figures"] |= percentiles(latencies, (99,))
    for stage, own in by_stage.items():
        result["stages"][stage] |= percentiles(own, (90, 99))
    # A process that is not there for its times runs too few items to warm up.
    if effort.seconds:
        # Where nothing queues, an item's latency is that of its one call.
        may_queue = len(by_stage) > 1 or "rate" in result["figures"]
        whole_items = timed_calls(item_times, {}, Span.TIME_PER_ITEM)
        result["timed_calls"] = whole_items + timed_calls(latencies if may_queue else [], by_stage)
        result["timed_calls"] += calls_by_phase(by_phase)
