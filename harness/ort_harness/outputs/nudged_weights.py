"""The same workload with the last bits of its weights changed, which shows how far rounding alone moves its outputs."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from ort_harness.model.copies import copy_external_weights
from ort_harness.model.graph import Graph
from ort_harness.model.signature import external_tensors
from ort_harness.plan import Plan
from ort_harness.runner.common.nudging import NUDGE

STAND_INS = "ORT_BISECT_STAND_INS"
"""Names a folder that mirrors the root, without links. A program's sessions load their models from there."""
_SUMMING = ("Conv", "MatMul", "Gemm", "Einsum", "LSTM", "GRU", "RNN", "Attention")
"""Parts of operators' names. Other constants may be scales or thresholds, whose last bit decides something."""


def with_nudged_weights(plan: Plan, models: Collection[str], folder: Path) -> Plan | None:
    """None if no model has such weights, or can be edited."""
    copies = {model: str(folder / Path(model).resolve().relative_to("/")) for model in models}
    copies = {model: copy for model, copy in copies.items() if _save_nudged(Path(model), Path(copy))}
    if not copies:
        return None
    stages = [replace(stage, model=copies.get(stage.model or "", stage.model)) for stage in plan.stages]
    return replace(plan, stages=stages, env=plan.env | {STAND_INS: str(folder)})


def _save_nudged(original: Path, copy: Path) -> bool:
    with suppress(OSError, DecodeError, ValueError):
        graph = Graph(onnx.load(original, format="protobuf", load_external_data=False))
        if weights := _summed_weights(graph):
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy_external_weights(graph.model, original.parent, copy.parent)
            random = np.random.default_rng(0)
            for weight in weights:
                _nudge(weight, copy.parent, random)
            onnx.save(graph.model, copy, format="protobuf")
            return True
    return False


def _summed_weights(graph: Graph) -> list[onnx.TensorProto]:
    summed = {name for node in graph.nodes if any(part in node.op_type for part in _SUMMING) for name in node.input}
    return [each for name, each in graph.constants.items() if name in summed and each.data_type == each.FLOAT]


def _nudge(weight: onnx.TensorProto, folder: Path, random: np.random.Generator) -> None:
    count = math.prod(weight.dims)
    factors = 1 + np.float32(NUDGE) * (2 * random.random(count, np.float32) - 1)
    if place := next((place for _, place in external_tensors(weight)), None):
        # A location may lead out of the folder, to a file that was not copied and is the user's.
        if (file := (folder / place["location"]).resolve()).is_relative_to(folder.resolve()):
            np.memmap(file, np.float32, "r+", int(place.get("offset", 0)), count)[:] *= factors
    else:
        weight.raw_data = (numpy_helper.to_array(weight).reshape(-1) * factors).tobytes()
        weight.ClearField("float_data")
