"""Edited copies of a stage's model, for experiments."""

import math
import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from ort_harness.model.external import external_weights
from ort_harness.model.files import read_model
from ort_harness.model.walk import makers
from ort_harness.plan import Generated, InputPlan, StagePlan

AS_FED = " (as fed)"
"""Ends the name of the output that repeats an input."""
LEAST_WEIGHT_VALUES = 1024
"""Smaller initialisers are mostly shapes, axes and scales, which the graph needs."""
_FED_TYPES: dict[int, str] = {
    onnx.helper.np_dtype_to_tensor_dtype(np.dtype(name)): name
    for name in ("float16", "float32", "float64", "int8", "uint8")
}


def with_model(stage: StagePlan, model: onnx.ModelProto, folder: Path) -> StagePlan:
    """The stage with this model, which is saved in `folder` over the stage's last copy there."""
    assert stage.model
    original = Path(stage.model)
    own = folder / stage.name.encode().hex()[:200]
    own.mkdir(exist_ok=True)
    copy_external_weights(model, original.parent, own)
    onnx.save(model, own / original.name, format="protobuf")
    return replace(stage, model=str(own / original.name))


def copy_external_weights(model: onnx.ModelProto, source: Path, target: Path) -> None:
    """Copies a model's files of weights between two folders: ORT reads them only from beside the model."""
    for location in {weight.location for weight in external_weights(model)}:
        copy = (target / location).resolve()
        if copy.is_relative_to(target.resolve()) and not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source / location, copy)


def exposing(stage: StagePlan, tensors: Collection[str], folder: Path) -> StagePlan:
    """The stage with these tensors as further outputs, all on the CPU. Names that its model lacks are ignored.

    No fusion can then swallow them, so the optimised graph may differ from the original's.
    """
    model = read_model(Path(str(stage.model)), to_edit=True)
    fed = [each.name for each in model.graph.input if each.name in tensors]
    model.graph.node.extend(onnx.helper.make_node("Identity", [name], [name + AS_FED]) for name in fed)
    made = makers(model.graph.node).keys() - {each.name for each in model.graph.output}
    added = [name for name in dict.fromkeys([*tensors, *(name + AS_FED for name in fed)]) if name in made]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in added)
    stage = with_model(stage, model, folder) if added else stage
    return replace(stage, outputs=[*stage.outputs, *added], device_outputs=[])


def without_weights(stage: StagePlan, folder: Path) -> StagePlan:
    """The stage with its large weights as inputs full of zeros, so that its session holds the graph alone."""
    model = read_model(Path(str(stage.model)), to_edit=True)
    graph, given = model.graph, {each.name for each in stage.inputs}
    large = [
        weight
        for weight in graph.initializer
        if math.prod(weight.dims) >= LEAST_WEIGHT_VALUES and weight.data_type in _FED_TYPES and weight.name not in given
    ]
    if not large:
        return stage
    declared, zeros = {each.name for each in graph.input}, []
    for weight in large:
        if weight.name not in declared:
            graph.input.append(onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
        generated = Generated(_FED_TYPES[weight.data_type], list(weight.dims), low=0, high=0, seed=0)
        zeros.append(InputPlan(weight.name, generated=generated))
    names = {weight.name for weight in large}
    for position in reversed(range(len(graph.initializer))):
        if graph.initializer[position].name in names:
            del graph.initializer[position]
    return replace(with_model(stage, model, folder), inputs=[*stage.inputs, *zeros])
