"""One model, and the smaller ones that can be cut out of it. Nothing here runs a model."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, ValueInfoProto, external_data_helper, helper, inliner, numpy_helper

from ort_bisect.share.models import remove_notes
from ort_bisect.shrink.graph import Cut
from ort_bisect.shrink.protos import read_names, weights, with_inner_nodes
from ort_harness.model.signature import external_tensors
from ort_harness.outputs.comparing import Array

Values = Mapping[str, Sequence[Array]]
"""What flowed at each tensor, item by item."""

_FIRST_IR_WITH_PLAIN_WEIGHTS = 4
_MOST_BYTES_INSIDE, _FEWEST_BYTES_OUTSIDE = 2**24, 2**10
_NEVER_FOLDED = ("Random", "Bernoulli", "Multinomial", "Dropout", "DequantizeLinear")


def tidied(model: ModelProto, *, inline: bool) -> ModelProto:
    """With its nodes in order, its constants as weights and no notes. `inline` dissolves its local functions."""
    if inline and model.functions:
        with suppress(RuntimeError, onnx.checker.ValidationError):
            model = inliner.inline_local_functions(model)
    remove_notes(model)
    graph, nodes = model.graph, []
    outputs = {each.name for each in graph.output}
    for node in _in_order(graph.node):
        if node.op_type == "Constant" and node.attribute[0].name == "value" and node.output[0] not in outputs:
            graph.initializer.append(node.attribute[0].t)
            graph.initializer[-1].name = node.output[0]
        else:
            nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)
    return model


def _in_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """ONNX asks for an order in which they can run, but ONNX Runtime takes any."""
    makers = {name: place for place, node in enumerate(nodes) for name in node.output}
    before = {place: [makers[name] for name in read_names(node) if name in makers] for place, node in enumerate(nodes)}
    if all(other < place for place, others in before.items() for other in others):
        return list(nodes)
    return [nodes[place] for place in TopologicalSorter(before).static_order()]


class Model:
    """Its nodes are numbered from `first`, so that those of all stages have numbers of their own."""

    def __init__(self, proto: ModelProto, folder: Path, first: int = 0, fed: Collection[str] = ()) -> None:
        """`folder` holds its external weights. `fed` are its inputs, among which may be a weight that is overridden."""
        graph = proto.graph
        self.proto, self._folder = proto, folder
        self.nodes = dict(enumerate(graph.node, first))
        self.makers = {name: number for number, node in self.nodes.items() for name in node.output if name}
        self.reads = {number: read_names(node) for number, node in self.nodes.items()}
        self._weights = {each.name for each in weights(graph)}.difference(fed)
        self._inputs = {each.name: each for each in graph.input}
        self._outputs = {each.name: each for each in graph.output}

    def producers(self, number: int) -> Cut:
        return frozenset(self.makers[name] for name in self.reads[number] if name in self.makers)

    def kind(self, number: int) -> Hashable:
        node = self.nodes[number]
        settings = [each.SerializeToString() for each in node.attribute]
        sources = [self.nodes[self.makers[name]].op_type if name in self.makers else "" for name in node.input]
        types = [self._types[name].tensor_type for name in node.input if name in self._types]
        return node.op_type, *settings, *sources, *((each.elem_type, len(each.shape.dim)) for each in types)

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
        """What the rest of the model reads stays an output. Otherwise nodes would be fused that were not before."""
        if len(cut) == len(self.nodes):
            return list(self._outputs)
        inside = {name for number in cut for name in self.reads[number]}
        outside = {name for number in self.nodes.keys() - cut for name in self.reads[number]} | self._outputs.keys()
        names = [name for name in self._outputs if name in inside and name in self._inputs]
        for node in (self.nodes[number] for number in sorted(cut)):
            wanted = [name for name in node.output if name in outside]
            names += wanted if wanted or inside.intersection(node.output) else [*filter(None, node.output)][:1]
        return names

    def with_quantised_weights(self, cut: Cut) -> Cut:
        """Fed as numbers, such a weight would no longer make its reader a quantised operator."""
        makers = {maker for number in cut for maker in self.producers(number)}
        return cut.union(
            maker
            for maker in makers
            if self.nodes[maker].op_type == "DequantizeLinear" and self.constants.issuperset(self.reads[maker])
        )

    def is_declared(self, name: str) -> bool:
        """Whether it can be an output without a look at its values."""
        known = self._types.get(name, onnx.TypeProto())
        return name in self._outputs or known.tensor_type.HasField("shape")

    def is_frozen(self, name: str, values: Values) -> bool:
        """An inlet that was a constant becomes a weight: kernels and optimisers treat those differently."""
        items = values.get(name, ())
        return name in self.constants and bool(items) and all(np.array_equal(items[0], each) for each in items[1:])

    def extract(self, cut: Cut, values: Values) -> ModelProto:
        """`values` must hold each inlet that the model makes itself. The result has only the weights that it reads."""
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
        inner = {name for node in nodes for name in node.output} - set(outlets)
        graph.value_info.extend(each for each in whole.value_info if each.name in inner)
        self._add_definitions(model)
        return model

    def save(self, model: ModelProto, path: Path) -> None:
        """Weights that lay in files of their own go inside, unless they are large."""
        external = list(external_tensors(model))
        for tensor, place in external:
            # ONNX's own loader refuses links, and a Hugging Face cache is made of those.
            with (self._folder / place["location"]).open("rb") as file:
                file.seek(int(place.get("offset", 0)))
                tensor.raw_data = file.read(int(place.get("length", 0)) or -1)
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
        is_large = sum(len(tensor.raw_data) for tensor, _ in external) > _MOST_BYTES_INSIDE
        for tensor, _ in external if is_large else ():
            if len(tensor.raw_data) >= _FEWEST_BYTES_OUTSIDE:
                external_data_helper.set_external_data(tensor, f"{path.name}.data")
        onnx.save(model, path, "protobuf")

    def _add_definitions(self, model: ModelProto) -> None:
        """The local functions that its nodes call, and the operator sets that all of these use."""
        functions = {(each.domain, each.name, each.overload): each for each in self.proto.functions}
        waiting, domains = list(model.graph.node), {"", "ai.onnx"}
        while waiting:
            for node in with_inner_nodes(waiting.pop()):
                domains.add(node.domain)
                if function := functions.pop((node.domain, node.op_type, node.overload), None):
                    model.functions.append(function)
                    waiting += function.node
        model.opset_import.extend(each for each in self.proto.opset_import if each.domain in domains)

    def _as_input(self, name: str, items: Sequence[Array]) -> ValueInfoProto:
        """A size stays open where the model left it open, since optimisers do more where they know it."""
        known = self._types.get(name, onnx.TypeProto()).tensor_type.shape.dim
        shape: list[int | str | None] = []
        for axis, size in enumerate(items[0].shape):
            dim = known[axis] if len(known) == items[0].ndim else onnx.TensorShapeProto.Dimension()
            is_steady = all(each.shape[axis : axis + 1] == (size,) for each in items)
            is_fixed = is_steady and (dim.HasField("dim_value") or not self._is_dynamic)
            shape.append(size if is_fixed else dim.dim_param or None)
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(items[0].dtype), shape)

    def _as_output(self, name: str, values: Values) -> ValueInfoProto:
        """Without sizes, which the two candidates may disagree on."""
        output = self._as_input(name, values[name]) if name in values else ValueInfoProto(name=name)
        if name not in values and name in self._types:
            output.type.CopyFrom(self._types[name])
        for dim in output.type.tensor_type.shape.dim:
            dim.Clear()
        return output

    @cached_property
    def _types(self) -> dict[str, onnx.TypeProto]:
        graph = self.proto.graph
        with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            graph = onnx.shape_inference.infer_shapes(self.proto, data_prop=True).graph
        types = {each.name: onnx.TypeProto() for each in (*graph.value_info, *graph.input, *graph.output)}
        for each in (*graph.value_info, *graph.input, *graph.output):
            # A reference would keep this second copy of the weights in memory.
            types[each.name].CopyFrom(each.type)
        return types

    @cached_property
    def _is_dynamic(self) -> bool:
        shapes = [each.type.tensor_type for name, each in self._inputs.items() if name not in self._weights]
        return not all(each.HasField("shape") and all(dim.dim_value > 0 for dim in each.shape.dim) for each in shapes)

    @property
    def _lists_weights(self) -> bool:
        return self.proto.ir_version < _FIRST_IR_WITH_PLAIN_WEIGHTS
