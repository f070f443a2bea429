"""The tensors that a model stores: weights, and the values of Constant nodes and other attributes."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ort_harness.model.walk import nested_graphs

MOST_SMALL_VALUES = 128
"""Larger constants are weights, whose values decide no shape."""
_NUMBER_ATTRIBUTES = {
    "value_int": TensorProto.INT64,
    "value_ints": TensorProto.INT64,
    "value_float": TensorProto.FLOAT,
    "value_floats": TensorProto.FLOAT,
}


def constant_of(node: NodeProto) -> TensorProto | None:
    """The dense tensor that a Constant node gives, also where the node holds it as plain numbers."""
    if node.op_type != "Constant" or node.domain not in ("", "ai.onnx") or len(node.attribute) != 1:
        return None
    held = node.attribute[0]
    if held.ref_attr_name:  # Inside a function, the caller gives the value.
        return None
    if held.name == "value":
        return held.t
    if held.name not in _NUMBER_ATTRIBUTES:
        return None
    numbers, data_type = helper.get_attribute_value(held), _NUMBER_ATTRIBUTES[held.name]
    if isinstance(numbers, list):
        return helper.make_tensor("", data_type, [len(numbers)], numbers)
    return helper.make_tensor("", data_type, [], [numbers])


def is_small(tensor: TensorProto) -> bool:
    """Whether it may be a shape, axes or the like, and can be read without opening another file."""
    return math.prod(tensor.dims) <= MOST_SMALL_VALUES and tensor.data_location != TensorProto.EXTERNAL


def small_values(tensor: TensorProto) -> list[Any] | None:
    """The values of a small tensor, flattened. None if it is large or damaged."""
    with suppress(ValueError, TypeError, KeyError):
        if is_small(tensor):
            return list(numpy_helper.to_array(tensor).reshape(-1).tolist())
    return None


def stored_tensors(model: ModelProto) -> Iterator[TensorProto]:
    """Every tensor in the model's graphs and functions, whether it is a weight or an attribute."""
    function_nodes = [node for function in model.functions for node in function.node]
    for graph in (model.graph, *nested_graphs([*model.graph.node, *function_nodes])):
        yield from _graph_tensors(graph)
    yield from _attribute_tensors(each for node in function_nodes for each in node.attribute)
    yield from _attribute_tensors(each for function in model.functions for each in function.attribute_proto)


def _graph_tensors(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    yield from _attribute_tensors(each for node in graph.node for each in node.attribute[:])


def _attribute_tensors(attributes: Iterable[AttributeProto]) -> Iterator[TensorProto]:
    for each in attributes:
        if each.ref_attr_name:
            continue
        match each.type:
            case AttributeProto.TENSOR:
                yield each.t
            case AttributeProto.TENSORS:
                yield from each.tensors
            case AttributeProto.SPARSE_TENSOR:
                yield from (each.sparse_tensor.values, each.sparse_tensor.indices)
            case AttributeProto.SPARSE_TENSORS:
                yield from (part for sparse in each.sparse_tensors for part in (sparse.values, sparse.indices))
