"""Turns the durations that the runner wrote into percentiles and timed calls."""

from pathlib import Path
from typing import Any

import numpy as np

from ort_common.percentiles import percentiles
from ort_harness.effort import Effort
from ort_harness.runner.pipeline.steady_state import DURATIONS_FILE
from ort_harness.timed_calls import timed_calls


def add_durations(result: dict[str, Any], folder: Path, effort: Effort) -> None:
    """`result` is the runner's, for a plan of stages."""
    latencies, *durations = np.load(folder / DURATIONS_FILE)
    by_stage = dict(zip(result["stages"], durations, strict=True))
    result["figures"] |= percentiles(latencies, (99,))
    for stage, own in by_stage.items():
        result["stages"][stage] |= percentiles(own, (90, 99))
    # A process that is not there for its times runs too few items to warm up.
    result["timed_calls"] = timed_calls(latencies, by_stage) if effort.seconds else []
