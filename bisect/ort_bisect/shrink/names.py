"""Replaces a model's names by numbers, which give nothing away and let profiles and errors be traced to nodes."""

import re
from collections.abc import Collection
from itertools import count

import onnx
from onnx import GraphProto, ModelProto, NodeProto

from ort_harness.model.edits import NewNames, rename_values
from ort_harness.model.walk import defined_names, messages, nested_graphs, with_nested_nodes

_NUMBERED = re.compile(r"(?:node|tensor)_(\d+)")


def mentioned(text: str) -> list[int]:
    """The numbers of the nodes that a text names, or whose results it names."""
    return list(dict.fromkeys(map(int, _NUMBERED.findall(text))))


def name_for_people(node: NodeProto) -> str:
    return node.name or f"the maker of {next(filter(None, node.output), 'nothing')}"


class Renaming:
    """Renames a model in place. Node 12 becomes `node_12` and its result `tensor_12`.

    The nodes and values of its subgraphs become `node_12_in_0`, `tensor_12_in_0` and so on.
    """

    def __init__(self, model: ModelProto, first_number: int, kept: Collection[str] = ()) -> None:
        """`kept` are the tensors that keep their names."""
        graph = model.graph
        self.former_names = _rename_nodes(graph, first_number)
        """The nodes' old names, by their new ones."""
        self.tensors = _tensor_names(graph, first_number) | {name: name for name in kept}
        """The new names of the main graph's tensors, by their old ones."""
        numbers = count()

        def inner_names(node: NodeProto, subgraph: GraphProto) -> NewNames:
            (outermost,) = mentioned(node.name)
            return {name: f"tensor_{outermost}_in_{next(numbers)}" for name in defined_names(subgraph)}

        rename_values(graph, self.tensors, inner_names)
        _remove_other_names(graph)
        _rename_dimensions(model)


def _rename_nodes(graph: GraphProto, first_number: int) -> dict[str, str]:
    former_names = {}
    for number, outermost in enumerate(graph.node, first_number):
        for place, node in enumerate(with_nested_nodes([outermost])):
            name = f"node_{number}_in_{place - 1}" if place else f"node_{number}"
            former_names[name] = name_for_people(node)
            node.name = name
    return former_names


def _tensor_names(graph: GraphProto, first_number: int) -> dict[str, str]:
    names = {name: f"weight_{place}" for place, name in enumerate(defined_names(graph))}
    names |= {each.name: f"input_{first_number}_{place}" for place, each in enumerate(graph.input)}
    for number, node in enumerate(graph.node, first_number):
        for place, name in enumerate(node.output):
            names[name] = f"tensor_{number}_{place}" if place else f"tensor_{number}"
    return names


def _remove_other_names(main: GraphProto) -> None:
    """Removes the names that nothing refers to: those of graphs, and of the tensors inside attributes."""
    for graph in (main, *nested_graphs(main.node)):
        graph.name = "graph"
        graph.ClearField("quantization_annotation")
        for sparse in graph.sparse_initializer:
            sparse.indices.ClearField("name")
        for attribute in (each for node in graph.node for each in node.attribute):
            if attribute.type == onnx.AttributeProto.TENSOR:
                attribute.t.ClearField("name")


def _rename_dimensions(model: ModelProto) -> None:
    names: dict[str, str] = {}
    for each in messages(model):
        if isinstance(each, onnx.TensorShapeProto.Dimension) and each.dim_param:
            each.dim_param = names.setdefault(each.dim_param, f"size_{len(names)}")
