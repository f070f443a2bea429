"""One model, and the smaller ones that can be cut out of it. Nothing here runs a model."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, ValueInfoProto, external_data_helper, helper, numpy_helper

from ort_bisect.shrink.graph import Cut
from ort_harness.model.external import embed, external_weights
from ort_harness.model.shapes import infer_types
from ort_harness.model.walk import all_nodes, called_functions, makers, read_names, weights
from ort_harness.outputs.comparing import Array

RecordedValues = Mapping[str, Sequence[Array]]
"""What flowed at each tensor, item by item."""

_FIRST_IR_WITH_PLAIN_WEIGHTS = 4
"""Before it, every weight had to be listed among the inputs."""
_MOST_BYTES_INSIDE = 2**24
_FEWEST_BYTES_OUTSIDE = 2**10
_NEVER_FOLDED = ("Random", "Bernoulli", "Multinomial", "Dropout", "DequantizeLinear")


class StageModel:
    """A stage's model. Its nodes are numbered from `first`, so that numbers are unique across stages."""

    def __init__(self, proto: ModelProto, folder: Path, first: int = 0, fed: Collection[str] = ()) -> None:
        """`folder` holds its external weights. `fed` are its inputs, among which may be a weight that is overridden."""
        graph = proto.graph
        self.proto, self._folder = proto, folder
        self.nodes = dict(enumerate(graph.node, first))
        self.makers = makers(graph.node, first)
        self.reads = {number: read_names(node) for number, node in self.nodes.items()}
        self._weights = {each.name for each in weights(graph)}.difference(fed)
        self._inputs = {each.name: each for each in graph.input}
        self._outputs = {each.name: each for each in graph.output}

    def producers(self, number: int) -> Cut:
        """The nodes whose results this one reads."""
        return frozenset(self.makers[name] for name in self.reads[number] if name in self.makers)

    def kind(self, number: int) -> Hashable:
        """A key that is equal for nodes of the same operator and attributes, on inputs of the same sort."""
        node = self.nodes[number]
        settings = [each.SerializeToString() for each in node.attribute]
        sources = [self.nodes[self.makers[name]].op_type if name in self.makers else "" for name in node.input]
        types = [self._types[name].tensor_type for name in node.input if name in self._types]
        return node.op_type, *settings, *sources, *((each.elem_type, len(each.shape.dim)) for each in types)

    def weight_count(self, number: int) -> int:
        """How many values the weights that a node reads hold."""
        return sum(self._weight_counts.get(name, 0) for name in self.reads[number])

    @cached_property
    def _weight_counts(self) -> dict[str, int]:
        return {each.name: math.prod(each.dims) for each in self.proto.graph.initializer}

    @cached_property
    def constants(self) -> set[str]:
        """The tensors that ONNX Runtime can work out while it loads the model."""
        known = {name for name in self._weights if name not in self._inputs or self._lists_weights}
        for number, node in self.nodes.items():
            is_fixed_shape = node.op_type in ("Shape", "Size") and not self._is_dynamic
            if (is_fixed_shape or known.issuperset(self.reads[number])) and not node.op_type.startswith(_NEVER_FOLDED):
                known.update(node.output)
        return known

    def inlets(self, cut: Cut) -> list[str]:
        """The tensors that the cut reads and does not make, weights aside."""
        names = dict.fromkeys(name for number in sorted(cut) for name in self.reads[number])
        if len(cut) == len(self.nodes):
            names = dict.fromkeys([*self._inputs, *names])
        return [name for name in names if self.makers.get(name) not in cut and name not in self._weights]

    def outlets(self, cut: Cut) -> list[str]:
        """The cut's outputs: what the rest of the model reads, and one result of each node that nobody reads.

        A tensor that is also read inside the cut stays an output, or ORT could fuse nodes that it did not fuse before.
        """
        if len(cut) == len(self.nodes):
            return list(self._outputs)
        inside = {name for number in cut for name in self.reads[number]}
        outside = {name for number in self.nodes.keys() - cut for name in self.reads[number]} | self._outputs.keys()
        names = [name for name in self._outputs if name in inside and name in self._inputs]
        for node in (self.nodes[number] for number in sorted(cut)):
            if wanted := [name for name in node.output if name in outside]:
                names += wanted
            elif inside.isdisjoint(node.output):
                names += [name for name in node.output if name][:1]
        return names

    def with_quantised_weights(self, cut: Cut) -> Cut:
        """The cut, with the nodes that dequantise its weights. Without them ORT would not pick quantised kernels."""
        producers = {maker for number in cut for maker in self.producers(number)}
        return cut.union(
            maker
            for maker in producers
            if self.nodes[maker].op_type == "DequantizeLinear" and self.constants.issuperset(self.reads[maker])
        )

    def is_declared(self, name: str) -> bool:
        """Whether a tensor's type and rank are known, so that it can become an output without being recorded."""
        known = self._types.get(name, onnx.TypeProto())
        return name in self._outputs or known.tensor_type.HasField("shape")

    def as_declared(self, name: str, recorded: Array) -> Array:
        """A type that numpy lacks is recorded in a wider one."""
        declared = self._types.get(name, onnx.TypeProto()).tensor_type.elem_type
        if declared in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
            return recorded
        return recorded.astype(helper.tensor_dtype_to_np_dtype(declared), copy=False)

    def is_frozen(self, name: str, values: RecordedValues) -> bool:
        """Whether an inlet becomes a weight. Constants do, since kernels and optimisers treat them differently."""
        items = values.get(name, ())
        return name in self.constants and bool(items) and all(np.array_equal(items[0], each) for each in items[1:])

    def extract(self, cut: Cut, values: RecordedValues) -> ModelProto:
        """The cut as a model, with only the weights that it reads. `values` must hold each inlet that a node makes."""
        whole, nodes, outlets = self.proto.graph, [self.nodes[number] for number in sorted(cut)], self.outlets(cut)
        read = {name for number in cut for name in self.reads[number]}.union(outlets)
        model = ModelProto(ir_version=self.proto.ir_version)
        graph = model.graph
        graph.name = "graph"
        graph.node.extend(nodes)
        graph.initializer.extend(each for each in whole.initializer if each.name in read)
        graph.sparse_initializer.extend(each for each in whole.sparse_initializer if each.values.name in read)
        for name in self.inlets(cut):
            if self.is_frozen(name, values):
                graph.initializer.append(numpy_helper.from_array(values[name][0], name))
            else:
                graph.input.append(self._inputs.get(name) or self._as_input(name, values[name]))
        for weight in (each for each in graph.initializer if each.name in self._weights or each.name in self.makers):
            if weight.name in self._inputs or self._lists_weights:
                graph.input.append(helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
        graph.output.extend(self._outputs.get(name) or self._as_output(name, values) for name in outlets)
        inner = makers(nodes).keys() - outlets
        graph.value_info.extend(each for each in whole.value_info if each.name in inner)
        model.functions.extend(called_functions(nodes, self.proto))
        domains = {"", "ai.onnx", *(node.domain for node in all_nodes(model))}
        model.opset_import.extend(each for each in self.proto.opset_import if each.domain in domains)
        return model

    def save(self, model: ModelProto, path: Path) -> None:
        """Saves a model that `extract` gave. Its external weights go inside, or into one file if they are large."""
        external = external_weights(model)
        embed(external, self._folder)
        if sum(weight.length for weight in external) > _MOST_BYTES_INSIDE:
            for weight in external:
                if weight.length >= _FEWEST_BYTES_OUTSIDE:
                    external_data_helper.set_external_data(weight.tensor, f"{path.name}.data")
        onnx.save(model, path, "protobuf")

    def _as_input(self, name: str, items: Sequence[Array]) -> ValueInfoProto:
        """Declares an inlet. A dynamic size stays dynamic, since optimisers do more where they know it."""
        known = self._types.get(name, onnx.TypeProto()).tensor_type.shape.dim
        shape: list[int | str | None] = []
        for axis, size in enumerate(items[0].shape):
            dim = known[axis] if len(known) == items[0].ndim else onnx.TensorShapeProto.Dimension()
            is_steady = all(each.shape[axis : axis + 1] == (size,) for each in items)
            is_fixed = is_steady and (dim.HasField("dim_value") or not self._is_dynamic)
            shape.append(size if is_fixed else dim.dim_param or None)
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(items[0].dtype), shape)

    def _as_output(self, name: str, values: RecordedValues) -> ValueInfoProto:
        """Declares an outlet, without sizes: the two candidates may disagree on those."""
        if name in values:
            output = self._as_input(name, values[name])
        else:
            output = ValueInfoProto(name=name, type=self._types.get(name))
        for dim in output.type.tensor_type.shape.dim:
            dim.Clear()
        return output

    @cached_property
    def _types(self) -> dict[str, onnx.TypeProto]:
        return infer_types(self.proto)

    @cached_property
    def _is_dynamic(self) -> bool:
        shapes = [each.type.tensor_type for name, each in self._inputs.items() if name not in self._weights]
        return not all(each.HasField("shape") and all(dim.dim_value > 0 for dim in each.shape.dim) for each in shapes)

    @property
    def _lists_weights(self) -> bool:
        return self.proto.ir_version < _FIRST_IR_WITH_PLAIN_WEIGHTS
