"""Walks a model's graphs, nodes and tensors, and says what a node reads and makes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from google.protobuf.message import Message
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, helper


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(each) for each in node.attribute if each.name == name), default)


def subgraphs(node: NodeProto) -> list[GraphProto]:
    """The graphs in a node's own attributes: the branches of an If, or the body of a Loop or Scan."""
    graphs = []
    for each in node.attribute[:]:  # Protobuf iterates over a slice several times faster than over the field.
        if each.type == AttributeProto.GRAPH:
            graphs.append(each.g)
        elif each.type == AttributeProto.GRAPHS:
            graphs += each.graphs
    return graphs


def nested_graphs(nodes: Iterable[NodeProto]) -> Iterator[GraphProto]:
    """The subgraphs of these nodes at any depth, each before those inside it."""
    for node in nodes:
        for graph in subgraphs(node):
            yield graph
            yield from nested_graphs(graph.node)


def with_nested_nodes(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """These nodes, then those of their subgraphs at any depth."""
    return [*nodes, *(inner for graph in nested_graphs(nodes) for inner in graph.node)]


def function_nodes(model: ModelProto) -> list[NodeProto]:
    """The nodes of the model's local functions, with those of their subgraphs."""
    return with_nested_nodes([node for function in model.functions for node in function.node])


def all_nodes(model: ModelProto) -> list[NodeProto]:
    """The nodes of the main graph, of local functions, and of the subgraphs of both."""
    return [*with_nested_nodes(model.graph.node), *function_nodes(model)]


def called_functions(nodes: Sequence[NodeProto], model: ModelProto) -> list[FunctionProto]:
    """The model's local functions that these nodes call, directly or not."""
    uncalled = {(each.domain, each.name, each.overload): each for each in model.functions}
    called, waiting = [], [nodes]
    while waiting and uncalled:
        for node in with_nested_nodes(waiting.pop()):
            if function := uncalled.pop((node.domain, node.op_type, node.overload), None):
                called.append(function)
                waiting.append(function.node)
    return called


def weights(graph: GraphProto) -> list[TensorProto]:
    """A graph's own initialisers. A sparse one is given by its values, which carry its name."""
    return [*graph.initializer, *(each.values for each in graph.sparse_initializer)]


def defined_names(graph: GraphProto) -> list[str]:
    """The values of a graph's own scope: its inputs, its weights and its nodes' outputs."""
    given = [each.name for each in graph.input] + [each.name for each in weights(graph)]
    return [*given, *(name for node in graph.node for name in node.output if name)]


def read_names(node: NodeProto) -> list[str]:
    """The values that a node reads, once each: its inputs, then those that its subgraphs take from outer scopes."""
    names = node.input[:]
    for graph in subgraphs(node):
        own = set(defined_names(graph))
        read = [name for inner in graph.node for name in read_names(inner)]
        read += [each.name for each in graph.output]
        names += [name for name in read if name not in own]
    return [name for name in dict.fromkeys(names) if name]


def makers(nodes: Iterable[NodeProto], first: int = 0) -> dict[str, int]:
    """For each value that these nodes make, the number of its node, counted from `first`."""
    return {name: number for number, node in enumerate(nodes, first) for name in node.output[:] if name}


def messages(message: Message) -> Iterator[Message]:
    """The message and every message inside it. This is slow: use it where no kind of field may be missed."""
    yield message
    if not isinstance(message, TensorProto):  # Listing a tensor's fields would copy its weights.
        for field, value in message.ListFields():
            if field.message_type:
                for inner in [value] if isinstance(value, Message) else value:
                    yield from messages(inner)
