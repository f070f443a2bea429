"""Puts the nodes inside an If, Loop or Scan in its place, so that they can be cut like any others."""

from collections.abc import Iterable, Mapping

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ort_harness.model.edits import replace_nodes
from ort_harness.model.walk import attribute, makers, read_names, subgraphs

WITH_SUBGRAPHS = ("If", "Loop", "Scan")


def open_subgraphs(model: ModelProto, conditions: Mapping[str, bool]) -> bool:
    """An If becomes the branch that it takes, and a loop its first round. Returns whether there was one to open.

    Every name in the model must be unique. A loop whose results other nodes read stays, since one round gives others.
    """
    graph, nodes, opened = model.graph, [], False
    read = {name for node in graph.node for name in read_names(node)}
    for node in graph.node:
        if node.op_type == "If" and node.input[0] in conditions:
            body = attribute(node, "then_branch" if conditions[node.input[0]] else "else_branch")
            nodes += [*body.node, *_copies((each.name for each in body.output), node.output)]
        elif node.op_type in ("Loop", "Scan") and subgraphs(node) and read.isdisjoint(node.output):
            body = attribute(node, "body")
            feed = _first_round if node.op_type == "Loop" else _first_slice
            nodes += [*feed(graph, node, body), *body.node]
            made = makers(body.node)
            outputs = [each for each in graph.output if each.name not in node.output]
            del graph.output[:]
            graph.output.extend([*outputs, *{each.name: each for each in body.output if each.name in made}.values()])
        else:
            nodes.append(node)
            continue
        graph.initializer.extend(body.initializer)
        graph.sparse_initializer.extend(body.sparse_initializer)
        opened = True
    replace_nodes(graph, nodes)
    return opened


def _first_round(graph: GraphProto, loop: NodeProto, body: GraphProto) -> list[NodeProto]:
    """The nodes that feed a Loop's body in its first round. The constants that they need are added to `graph`."""
    counter, condition, *carried = body.input
    for each, value in ((counter, np.int64(0)), (condition, np.True_)):
        shape = [1] * len(each.type.tensor_type.shape.dim)
        graph.initializer.append(numpy_helper.from_array(np.full(shape, value), each.name))
    return _copies(loop.input[2:], (each.name for each in carried))


def _first_slice(graph: GraphProto, scan: NodeProto, body: GraphProto) -> list[NodeProto]:
    """The nodes that feed a Scan's body its first slice. The constant that they need is added to `graph`."""
    scanned = attribute(scan, "num_scan_inputs")
    axes = attribute(scan, "scan_input_axes", [0] * scanned)
    outer, inner = scan.input[-len(body.input) :], [each.name for each in body.input]
    zero = f"{scan.name}_first"
    graph.initializer.append(helper.make_tensor(zero, TensorProto.INT64, [], [0]))
    slices = zip(outer[-scanned:], inner[-scanned:], axes, strict=True)
    gathers = [helper.make_node("Gather", [whole, zero], [part], axis=axis) for whole, part, axis in slices]
    return [*_copies(outer[:-scanned], inner[:-scanned]), *gathers]


def _copies(sources: Iterable[str], targets: Iterable[str]) -> list[NodeProto]:
    pairs = zip(sources, targets, strict=True)
    return [helper.make_node("Identity", [source], [target]) for source, target in pairs if target]
