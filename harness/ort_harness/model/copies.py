"""Edited copies of a stage's model, for experiments."""

import math
import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from ort_harness.errors import BadWorkload
from ort_harness.model.signature import external_tensors
from ort_harness.plan import Generated, InputPlan, StagePlan

AS_FED = " (as fed)"
"""Ends the name of the output that repeats an input."""
LEAST_WEIGHT_VALUES = 1024
"""Smaller initialisers are mostly shapes, axes and scales, which the graph needs."""
_FED_TYPES: dict[int, str] = {
    onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)): name
    for name in ("float16", "float32", "float64", "int8", "uint8")
}


def read_model(stage: StagePlan) -> onnx.ModelProto:
    """Without its external weights. Raises `BadWorkload` for a model in ORT's own format."""
    assert stage.model
    try:
        return onnx.load(stage.model, format="protobuf", load_external_data=False)
    except DecodeError:
        raise BadWorkload(f"{stage.model} cannot be edited. Give the .onnx file that it was made from.") from None


def with_model(stage: StagePlan, model: onnx.ModelProto, folder: Path) -> StagePlan:
    """Saves the model in `folder`, over the stage's last copy there."""
    assert stage.model
    original = Path(stage.model)
    own = folder / stage.name.encode().hex()[:200]
    own.mkdir(exist_ok=True)
    copy_external_weights(model, original.parent, own)
    onnx.save(model, own / original.name, format="protobuf")
    return replace(stage, model=str(own / original.name))


def copy_external_weights(model: onnx.ModelProto, source: Path, target: Path) -> None:
    """ORT reads them only from beside the model."""
    for location in {place["location"] for _, place in external_tensors(model)}:
        copy = (target / location).resolve()
        if copy.is_relative_to(target.resolve()) and not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / location, copy)


def exposing(stage: StagePlan, tensors: Collection[str], folder: Path) -> StagePlan:
    """The stage with those of the tensors that its model has as further outputs, all on the CPU.

    No fusion can then swallow them, so the optimised graph may differ from the original's.
    """
    model = read_model(stage)
    fed = [each.name for each in model.graph.input if each.name in tensors]
    model.graph.node.extend(onnx.helper.make_node("Identity", [name], [name + AS_FED]) for name in fed)
    made = {name for node in model.graph.node for name in node.output} - {each.name for each in model.graph.output}
    added = [name for name in dict.fromkeys([*tensors, *(name + AS_FED for name in fed)]) if name in made]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in added)
    stage = with_model(stage, model, folder) if added else stage
    return replace(stage, outputs=[*stage.outputs, *added], device_outputs=[])


def without_weights(stage: StagePlan, folder: Path) -> StagePlan:
    """The stage with its large weights as inputs full of zeros, so that its session holds the graph alone."""
    model = read_model(stage)
    graph, given = model.graph, {each.name for each in stage.inputs}
    weights = [
        (weight.name, weight.data_type, list(weight.dims))
        for weight in graph.initializer
        if math.prod(weight.dims) >= LEAST_WEIGHT_VALUES and weight.data_type in _FED_TYPES and weight.name not in given
    ]
    if not weights:
        return stage
    names = {name for name, _, _ in weights}
    for position in reversed([position for position, each in enumerate(graph.initializer) if each.name in names]):
        del graph.initializer[position]
    declared = {each.name for each in graph.input}
    graph.input.extend(onnx.helper.make_tensor_value_info(*weight) for weight in weights if weight[0] not in declared)
    zeros = [InputPlan(name, generated=Generated(_FED_TYPES[kind], dims, 0, 0, 0)) for name, kind, dims in weights]
    return replace(with_model(stage, model, folder), inputs=[*stage.inputs, *zeros])
