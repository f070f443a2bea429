"""Changes to a model that leave what it computes as it is."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from graphlib import TopologicalSorter

import onnx
from onnx import GraphProto, ModelProto, NodeProto, inliner

from ort_harness.model.constants import constant_of
from ort_harness.model.walk import defined_names, makers, messages, read_names, subgraphs, weights

NewNames = Mapping[str, str]

_NOTES = ("doc_string", "metadata_props", "denotation", "producer_name", "producer_version", "training_info")


def with_functions_inlined(model: ModelProto) -> ModelProto:
    """The model with the bodies of its local functions in place of their calls, where ONNX can do that."""
    if model.functions:
        with suppress(RuntimeError, onnx.checker.ValidationError):
            return inliner.inline_local_functions(model)
    return model


def remove_notes(model: ModelProto) -> None:
    """Removes doc strings, metadata and whatever else exporters leave for people to read."""
    model.DiscardUnknownFields()
    model.ClearField("domain")
    for message in messages(model):
        for name in _NOTES:
            if name in message.DESCRIPTOR.fields_by_name:
                message.ClearField(name)


def replace_nodes(graph: GraphProto, nodes: list[NodeProto]) -> None:
    del graph.node[:]
    graph.node.extend(nodes)


def sort_nodes(graph: GraphProto) -> None:
    """Puts each node after those that it reads. ONNX asks for that order, but ONNX Runtime takes any."""
    nodes = list(graph.node)
    made_by = makers(nodes)
    sources = {
        place: [made_by[name] for name in read_names(node) if name in made_by] for place, node in enumerate(nodes)
    }
    if any(source >= place for place in sources for source in sources[place]):
        replace_nodes(graph, [nodes[place] for place in TopologicalSorter(sources).static_order()])


def turn_constants_into_weights(graph: GraphProto) -> None:
    """Replaces Constant nodes by initialisers, except where they make one of the graph's outputs."""
    outputs, nodes = {each.name for each in graph.output}, []
    for node in graph.node:
        if (tensor := constant_of(node)) and node.output[0] not in outputs:
            graph.initializer.append(tensor)
            graph.initializer[-1].name = node.output[0]
        else:
            nodes.append(node)
    replace_nodes(graph, nodes)


def rename_values(graph: GraphProto, names: NewNames, inner_names: Callable[[NodeProto, GraphProto], NewNames]) -> None:
    """Renames values scope by scope. `inner_names` gives the new names of the values that a node's subgraph defines.

    Declarations of values that do not exist are dropped, since a new name could clash with one.
    """

    def rename(graph: GraphProto, names: NewNames, outer: ChainMap[str, str]) -> None:
        scope = outer.new_child({name: names.get(name, name) for name in defined_names(graph)})
        for node in graph.node:
            node.input[:] = [scope.get(name, name) for name in node.input]
            node.output[:] = [scope.get(name, name) for name in node.output]
            for inner in subgraphs(node):
                rename(inner, inner_names(node, inner), scope)
        existing = [each for each in graph.value_info if each.name in scope]
        del graph.value_info[:]
        graph.value_info.extend(existing)
        for each in (*graph.input, *graph.output, *graph.value_info):
            each.name = scope.get(each.name, each.name)
        for weight in weights(graph):
            weight.name = scope[weight.name]

    rename(graph, names, ChainMap())
