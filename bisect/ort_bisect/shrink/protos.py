"""Small readings of ONNX's messages."""

from collections.abc import Iterator

from onnx import GraphProto, NodeProto, TensorProto


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [graph for each in node.attribute for graph in ([each.g] if each.HasField("g") else each.graphs)]


def with_inner_nodes(node: NodeProto) -> Iterator[NodeProto]:
    yield node
    for graph in subgraphs(node):
        for inner in graph.node:
            yield from with_inner_nodes(inner)


def weights(graph: GraphProto) -> list[TensorProto]:
    return [*graph.initializer, *(each.values for each in graph.sparse_initializer)]


def defined_names(graph: GraphProto) -> list[str]:
    given = [*(each.name for each in graph.input), *(each.name for each in weights(graph))]
    return [*given, *(name for node in graph.node for name in node.output if name)]


def read_names(node: NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs take from outside."""
    names = list(node.input)
    for graph in subgraphs(node):
        own = set(defined_names(graph))
        read = [*(name for inner in graph.node for name in read_names(inner)), *(each.name for each in graph.output)]
        names += [name for name in read if name not in own]
    return [name for name in dict.fromkeys(names) if name]
