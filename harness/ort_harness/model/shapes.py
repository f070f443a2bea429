"""The types and shapes of a model's values, as it declares them and as ONNX infers them."""

from collections.abc import Iterable
from contextlib import suppress

import onnx
from onnx import ModelProto, TypeProto, ValueInfoProto, helper, shape_inference

from ort_harness.model.constants import is_small
from ort_harness.model.walk import nested_graphs

Dims = list[int | str]


def declared_dims(kind: TypeProto) -> Dims | None:
    """A tensor type's dimensions, or None if its rank is unknown. A dynamic one is its name, which may be empty."""
    if not kind.tensor_type.HasField("shape"):
        return None
    # Exporters write a question mark, or -1, for a dimension that has no name.
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param.strip("?")
        for dim in kind.tensor_type.shape.dim
    ]


def with_named_axes(value: str, dims: Dims) -> Dims:
    """The dimensions of an input, with names such as `x[0]` for the dynamic ones that have none."""
    return [f"{value}[{axis}]" if dim == "" else dim for axis, dim in enumerate(dims)]


def infer_types(model: ModelProto, inputs: Iterable[ValueInfoProto] = ()) -> dict[str, TypeProto]:
    """The type of each value that has a known one, also in subgraphs. `inputs` replace the model's own declarations.

    Large weights take part by their shapes alone, so they are not copied.
    """
    whole = model.graph
    declared = {each.name: each for each in (*whole.input, *inputs)}
    stand_ins = [
        helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        for weight in whole.initializer
        if weight.name not in declared and not is_small(weight)
    ]
    light = ModelProto(ir_version=onnx.IR_VERSION, opset_import=model.opset_import, functions=model.functions)
    light.graph.node.extend(whole.node)
    light.graph.input.extend([*declared.values(), *stand_ins])
    light.graph.output.extend(whole.output)
    light.graph.value_info.extend(whole.value_info)
    light.graph.initializer.extend(filter(is_small, whole.initializer))
    light.graph.sparse_initializer.extend(whole.sparse_initializer)
    with suppress(RuntimeError, shape_inference.InferenceError, onnx.checker.ValidationError):
        light = shape_inference.infer_shapes(light, data_prop=True)
    graph = light.graph
    inner = [value for each in nested_graphs(graph.node) for value in each.value_info]
    values = [*inner, *graph.value_info, *graph.input[: len(declared)], *graph.output]
    return {value.name: value.type for value in values}
