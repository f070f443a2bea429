"""The outputs of a program's sessions, in an order that is the same in every process."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ort_harness.errors import BadWorkload
from ort_harness.model.signature import read_signature
from ort_harness.outputs.comparing import Array, Output, Outputs
from ort_harness.outputs.rounding import Floats, likely_errors
from ort_harness.program.stages import Stage

MOST_BYTES_OF_A_STAGE = 2**26


def session_outputs(stages: Mapping[str, Stage]) -> Outputs:
    outputs = {}
    for stage_name, stage in stages.items():
        calls = _in_order([call for session in stage.sessions for call in session.kept])
        items = _items(calls)
        for name in dict.fromkeys(name for item in items for name in item):
            slack, coarse = _slack(name, calls[: len(items)]), bool(stage.model and _is_coarse(stage.model))
            output = Output([item.get(name) for item in items], slack=slack, coarse=coarse)
            outputs[f"{stage_name}.{name}" if len(stages) > 1 else name] = output
    return outputs


def _in_order(calls: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Threads and workers call in any order, so theirs are sorted by their inputs, and each input is taken once."""
    calls = sorted(calls, key=lambda call: call["at"])
    if len(callers := {call["caller"] for call in calls}) == 1 and all(callers):
        return calls
    return sorted({call["digest"]: call for call in reversed(calls)}.values(), key=lambda call: call["rank"])


def _items(calls: list[dict[str, Any]]) -> list[dict[str, Array]]:
    """Equal arrays become one, which is how `Output` shows that results repeat."""
    distinct: dict[tuple[object, ...], Array] = {}
    items, size = [], 0
    for call in calls:
        if size > MOST_BYTES_OF_A_STAGE:
            break
        arrays = {name: np.load(file) for name, file in call["files"].items()}
        items.append({name: distinct.setdefault((a.dtype, a.shape, a.tobytes()), a) for name, a in arrays.items()})
        size += sum(array.nbytes for array in items[-1].values())
    return items


def _slack(name: str, calls: list[dict[str, Any]]) -> dict[tuple[int, ...], Floats]:
    largest: dict[tuple[int, ...], Floats] = {}
    for seen in (np.load(call["errors"][name]) for call in calls if name in call.get("errors", ())):
        largest[seen.shape[1:]] = np.maximum(largest.get(seen.shape[1:], 0), seen.astype(np.float64))
    return {shape: likely_errors(*seen) for shape, seen in largest.items()}


@cache
def _is_coarse(model: Path) -> bool:
    try:
        return read_signature(model).is_coarse
    except BadWorkload:
        return False  # The program has deleted it.
