"""Replaces a model's names by numbers. They give nothing away, and profiles and errors that quote them lead back."""

import re
from collections import ChainMap
from collections.abc import Collection, Iterator
from itertools import count

import onnx
from onnx import GraphProto, ModelProto, NodeProto

from ort_bisect.shrink.protos import defined_names, subgraphs, weights
from ort_harness.model.signature import messages

_NUMBERED = re.compile(r"(?:node|tensor)_(\d+)")


def mentioned(text: str) -> list[int]:
    """The nodes whose names, or whose results' names, stand in a text."""
    return list(dict.fromkeys(map(int, _NUMBERED.findall(text))))


def name_for_people(node: NodeProto) -> str:
    return node.name or f"the maker of {next(filter(None, node.output), 'nothing')}"


class Renaming:
    """Node 12 becomes `node_12` and its result `tensor_12`. Whatever is inside it begins with the same."""

    def __init__(self, model: ModelProto, first_number: int, kept: Collection[str] = ()) -> None:
        self.former_names: dict[str, str] = {}
        """Of nodes, by their new names."""
        graph, numbers = model.graph, count(first_number)
        self.tensors = {name: f"weight_{place}" for place, name in enumerate(defined_names(graph))}
        self.tensors |= {each.name: f"input_{first_number}_{place}" for place, each in enumerate(graph.input)}
        for number, node in enumerate(graph.node, first_number):
            for place, name in enumerate(node.output):
                self.tensors[name] = f"tensor_{number}" + (f"_{place}" if place else "")
        self.tensors |= {name: name for name in (*kept, "")}
        for node in graph.node:
            number = next(numbers)
            self._rename_node(node, f"node_{number}", ChainMap(self.tensors), (f"{number}_in_{n}" for n in count()))
        _rename_declarations(graph, ChainMap(self.tensors))
        _rename_dimensions(model)

    def _rename_node(self, node: NodeProto, name: str, scope: ChainMap[str, str], inner: Iterator[str]) -> None:
        self.former_names[name], node.name = name_for_people(node), name
        for names in (node.input, node.output):
            names[:] = [scope.get(each, each) for each in names]
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.TENSOR:
                attribute.t.ClearField("name")
        for graph in subgraphs(node):
            own = scope.new_child({each: f"tensor_{next(inner)}" for each in defined_names(graph)})
            for each in graph.node:
                self._rename_node(each, f"node_{next(inner)}", own, inner)
            _rename_declarations(graph, own)


def _rename_declarations(graph: GraphProto, scope: ChainMap[str, str]) -> None:
    known = [each for each in graph.value_info if each.name in scope]
    del graph.value_info[:]
    graph.value_info.extend(known)
    for sparse in graph.sparse_initializer:
        sparse.indices.ClearField("name")
    for each in (*graph.input, *graph.output, *graph.value_info):
        each.name = scope.get(each.name, each.name)
    for weight in weights(graph):
        weight.name = scope[weight.name]
    graph.name = "graph"
    graph.ClearField("quantization_annotation")


def _rename_dimensions(model: ModelProto) -> None:
    names: dict[str, str] = {}
    for each in messages(model):
        if isinstance(each, onnx.TensorShapeProto.Dimension) and each.dim_param:
            each.dim_param = names.setdefault(each.dim_param, f"size_{len(names)}")
