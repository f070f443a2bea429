"""Measures how far rounding alone moves the outputs of a model that quantises.

One last bit can tip a quantised value by a whole step, and each later layer spreads that. So the inputs, nudged in
their last bits, go through the graph with its optimisations off, which does the same sums in another order.
"""

from __future__ import annotations

import json
import time
from pathlib import Path
from typing import Any

import numpy as np

from ..common.nudging import rounding_errors
from .sessions import TENSORRT, open_session
from .threads import Pipeline

FEWEST_ITEMS, MOST_ITEMS = 2, 12


def record_sensitivity(pipeline: Pipeline, job: dict[str, Any], folder: Path) -> None:
    """For each output and shape, the largest difference and the largest size that were seen in each value."""
    errors: dict[tuple[str, tuple[int, ...]], Any] = {}
    for stage in pipeline.stages:
        if stage.plan["quantises"] and TENSORRT not in stage.plan["providers"] and not stage.replays_cuda_graph:
            prefix = f"{stage.plan['name']}." if len(pipeline.stages) > 1 else ""
            for name, error in _errors(pipeline, stage, job):
                key = prefix + name, error.shape
                errors[key] = np.maximum(errors.get(key, 0), error)
    (folder / "sensitivity.json").write_text(json.dumps([name for name, _ in errors]))
    np.savez(folder / "sensitivity.npz", *errors.values())


def _errors(pipeline: Pipeline, stage: Any, job: dict[str, Any]) -> Any:
    options = {**stage.plan["session_options"], "graph_optimization_level": "ORT_DISABLE_ALL"}
    deadline, unoptimised = time.monotonic() + job["effort"]["most_seconds"], None
    for number in range(max(MOST_ITEMS, stage.input_sets)):
        if number >= max(FEWEST_ITEMS, stage.input_sets) and time.monotonic() > deadline:
            break
        (item,) = pipeline.collect(1)
        stage.vary_inputs({item.number: number})
        feeds = stage.host_feeds(item)
        try:
            unoptimised = unoptimised or open_session({**stage.plan, "session_options": options}, job, None)[0]
            outputs = dict(zip(stage.plan["outputs"], stage.session.run(None, feeds)))
            errors = list(rounding_errors(outputs, unoptimised, feeds))
        except Exception:
            return  # Some graphs run only when they are optimised. Their outputs get the usual tolerance.
        finally:
            stage.restore_inputs()
        yield from errors
