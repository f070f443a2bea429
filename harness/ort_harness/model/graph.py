"""An index of a model's values: who makes and reads each, its shape, and its contents if it is a constant."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import count
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper

from ort_harness.model.constants import constant_of, small_values
from ort_harness.model.edits import NewNames, rename_values, with_functions_inlined
from ort_harness.model.shapes import Dims, declared_dims, infer_types, with_named_axes
from ort_harness.model.walk import defined_names, makers, nested_graphs


class Graph:
    """The main graph, its subgraphs and the calls of local functions, as one list of nodes with one set of names."""

    def __init__(self, model: ModelProto) -> None:
        """Takes the model over: where subgraphs reuse a name, their values are renamed in it."""
        self.model = with_functions_inlined(model)
        self._graphs = [self.model.graph, *nested_graphs(self.model.graph.node)]
        _make_names_unique(self._graphs)
        self.nodes = [node for graph in self._graphs for node in graph.node]

    @cached_property
    def constants(self) -> dict[str, TensorProto]:
        """Dense weights and the values of Constant nodes, by name."""
        weights = {tensor.name: tensor for graph in self._graphs for tensor in graph.initializer}
        return weights | {name: tensor for node in self.nodes if (tensor := constant_of(node)) for name in node.output}

    def readers(self, value: str) -> list[tuple[NodeProto, int]]:
        """The nodes that have the value as an input, each with its place among their inputs."""
        return self._readers.get(value, []) if value else []

    def maker(self, value: str) -> NodeProto | None:
        return self.nodes[self._makers[value]] if value in self._makers else None

    def constant(self, value: str) -> list[Any] | None:
        """The values of a small constant, flattened."""
        return small_values(self.constants[value]) if value in self.constants else None

    def dims(self, value: str) -> Dims | None:
        """The value's dimensions as the model declares them, or else as ONNX infers them."""
        if value in self.constants:
            return list(self.constants[value].dims)
        if value in self._declared:
            return self._declared[value]
        return declared_dims(self._inferred[value]) if value in self._inferred else None

    @cached_property
    def _readers(self) -> dict[str, list[tuple[NodeProto, int]]]:
        readers = defaultdict(list)
        for node in self.nodes:
            for position, name in enumerate(node.input[:]):
                readers[name].append((node, position))
        return readers

    @cached_property
    def _makers(self) -> dict[str, int]:
        return makers(self.nodes)

    @cached_property
    def _declared(self) -> dict[str, Dims]:
        declared = {}
        for output in self.model.graph.output:
            if (dims := declared_dims(output.type)) is not None:
                declared[output.name] = dims
        for given in self.model.graph.input:
            if (dims := declared_dims(given.type)) is not None:
                declared[given.name] = with_named_axes(given.name, dims)
        return declared

    @cached_property
    def _inferred(self) -> dict[str, TypeProto]:
        # Inference hands the names of the inputs' axes on, which ties other values' sizes to theirs.
        named_inputs = [
            helper.make_tensor_value_info(each.name, each.type.tensor_type.elem_type, self._declared[each.name])
            for each in self.model.graph.input
            if each.name in self._declared
        ]
        return infer_types(self.model, named_inputs)


def _make_names_unique(graphs: Sequence[GraphProto]) -> None:
    """The two branches of an If may use the same names, and a loop's inputs may hide outer values."""
    main, *inner = graphs
    if not inner:
        return
    names = [name for graph in graphs for name in set(defined_names(graph))]
    if len(set(names)) == len(names):
        return
    taken, numbers = set(defined_names(main)), count()

    def inner_names(_: NodeProto, graph: GraphProto) -> NewNames:
        own, number = defined_names(graph), next(numbers)
        renamed = {name: f"{name} (in subgraph {number})" for name in own if name in taken}
        taken.update(own)
        return renamed

    rename_values(main, {}, inner_names)
