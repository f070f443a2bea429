"""An index of a model's nodes: who reads a value, and what shape it has."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import onnx
from onnx import helper, inliner, numpy_helper, shape_inference

MOST_CONSTANT_BYTES = 1024
"""Larger constants are weights, whose values decide no shape."""

Dims = list[int | str]


def declared_dims(kind: onnx.TypeProto) -> Dims | None:
    """A dynamic dimension is its name. Exporters write a question mark, or -1, for one that has none."""
    if not kind.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param.strip("?")
        for dim in kind.tensor_type.shape.dim
    ]


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def axis_name(value: str, axis: int) -> str:
    """What `Graph.dims` calls an input's dimension that the model gives no name."""
    return f"{value}[{axis}]"


def graphs_in(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.GraphProto]:
    for node in nodes:
        for each in node.attribute:
            for graph in [each.g] if each.HasField("g") else each.graphs:
                yield graph
                yield from graphs_in(graph.node)


class Graph:
    """Subgraphs and the model's own functions are part of it."""

    def __init__(self, model: onnx.ModelProto) -> None:
        if model.functions:
            with suppress(RuntimeError, onnx.checker.ValidationError):
                model = inliner.inline_local_functions(model)
        self.model = model
        graphs = [model.graph, *graphs_in(model.graph.node)]
        self.nodes = [node for graph in graphs for node in graph.node]
        self.constants = {tensor.name: tensor for graph in graphs for tensor in graph.initializer}
        self._readers: defaultdict[str, list[tuple[onnx.NodeProto, int]]] = defaultdict(list)
        self._makers = {name: node for node in self.nodes for name in node.output}
        for node in self.nodes:
            for position, name in enumerate(node.input):
                self._readers[name].append((node, position))
            if node.op_type == "Constant" and isinstance(value := attribute(node, "value"), onnx.TensorProto):
                self.constants |= dict.fromkeys(node.output, value)

    def readers(self, value: str) -> list[tuple[onnx.NodeProto, int]]:
        """Each with the value's place among its inputs."""
        return self._readers.get(value, []) if value else []

    def maker(self, value: str) -> onnx.NodeProto | None:
        return self._makers.get(value)

    def constant(self, value: str) -> list[Any] | None:
        """The values of a small constant, flattened."""
        tensor = self.constants.get(value)
        with suppress(ValueError, TypeError, KeyError):
            if tensor and _is_small(tensor):
                return list(numpy_helper.to_array(tensor).reshape(-1).tolist())
        return None

    def dims(self, value: str) -> Dims | None:
        """As the model declares them, or else as ONNX infers them."""
        if value in self.constants:
            return list(self.constants[value].dims)
        return self._declared[value] if value in self._declared else self._inferred.get(value)

    @cached_property
    def _declared(self) -> dict[str, Dims]:
        graph = self.model.graph
        inputs = {
            name: [axis_name(name, axis) if dim == "" else dim for axis, dim in enumerate(dims)]
            for name, dims in _dims_by_name(graph.input).items()
        }
        return _dims_by_name(graph.output) | inputs

    @cached_property
    def _inferred(self) -> dict[str, Dims]:
        graph = self.model.graph
        inputs = {each.name: each for each in graph.input}
        for name, each in inputs.items():
            if name in self._declared:
                inputs[name] = helper.make_tensor_value_info(
                    name, each.type.tensor_type.elem_type, self._declared[name]
                )
        for weight in graph.initializer:
            inputs[weight.name] = helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        small = list(filter(_is_small, graph.initializer))
        light = helper.make_graph(
            graph.node, "light", list(inputs.values()), graph.output, small, value_info=graph.value_info
        )
        with suppress(RuntimeError, shape_inference.InferenceError, onnx.checker.ValidationError):
            model = helper.make_model(light, opset_imports=self.model.opset_import)
            graph = shape_inference.infer_shapes(model, data_prop=True).graph
        return _dims_by_name(value for each in (graph, *graphs_in(graph.node)) for value in each.value_info)


def _dims_by_name(values: Iterable[onnx.ValueInfoProto]) -> dict[str, Dims]:
    return {value.name: dims for value in values if (dims := declared_dims(value.type)) is not None}


def _is_small(tensor: onnx.TensorProto) -> bool:
    return 8 * math.prod(tensor.dims) <= MOST_CONSTANT_BYTES and tensor.data_location != onnx.TensorProto.EXTERNAL
