"""Follows an input to the operators that read its values."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import onnx

from ort_harness.model.graph import Graph
from ort_harness.model.shapes import Dims
from ort_harness.model.walk import attribute
from ort_harness.plan import AxisSize, least

_KEEP_ALL = {"Identity", "Cast", "CastLike", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "OptionalGetElement"}
_KEEP_SOME = {"Gather", "Slice", "Split", "Expand", "Tile", "Transpose", "ReduceMax", "ReduceMin"}
_READ_NO_VALUE = {"Shape", "Size"}


@dataclass(frozen=True)
class Reader:
    """A node that reads an input's values, directly or through nodes that only pass them on."""

    node: onnx.NodeProto
    position: int
    is_whole: bool
    """Whether it gets all of the input's values in their order, and no others."""


def readers_of(name: str, graph: Graph, also_past: Collection[str] = ()) -> list[Reader]:
    """The nodes that read a value, looking past the operators that only pass values on, and past `also_past`."""
    found, waiting, seen = [], [(name, True)], {name}
    while waiting:
        value, is_whole = waiting.pop(0)
        for node, position in graph.readers(value):
            if node.op_type in ("Concat", *also_past) or (position == 0 and node.op_type in _KEEP_ALL | _KEEP_SOME):
                waiting += [(each, is_whole and node.op_type in _KEEP_ALL) for each in node.output if each not in seen]
                seen.update(node.output)
            elif node.op_type not in _READ_NO_VALUE:
                found.append(Reader(node, position, is_whole))
    return found


@dataclass(frozen=True)
class Use:
    """One operator's reading of an input, with what is known around it. What is not known raises `LookupError`."""

    reader: Reader
    count: int
    """How many values the input has."""
    graph: Graph
    sizes: Mapping[str, AxisSize]
    """The sizes of the inputs' dynamic dimensions, by name."""

    @property
    def node(self) -> onnx.NodeProto:
        return self.reader.node

    def attribute(self, name: str, default: Any = None) -> Any:
        return attribute(self.node, name, default)

    def has_input(self, position: int) -> bool:
        return position < len(self.node.input) and self.node.input[position] != ""

    def constant(self, position: int) -> list[Any] | None:
        return self.graph.constant(self.node.input[position]) if self.has_input(position) else None

    def rank(self, position: int = 0) -> int:
        return len(self._dims(self.node.input[position]))

    def size(self, axis: int, position: int = 0) -> AxisSize:
        return self._size(self.node.input[position], axis)

    def least(self, axis: int, position: int = 0) -> int:
        return least(self.size(axis, position))

    def shape(self, position: int = 0) -> list[AxisSize]:
        return [self.size(axis, position) for axis in range(self.rank(position))]

    def result_size(self, axis: int, position: int = 0) -> AxisSize:
        return self._size(self.node.output[position], axis)

    def result_shape(self) -> list[AxisSize]:
        return [self.result_size(axis) for axis in range(len(self._dims(self.node.output[0])))]

    def _dims(self, value: str) -> Dims:
        if (dims := self.graph.dims(value)) is None:
            raise LookupError(value)
        return dims

    def _size(self, value: str, axis: int) -> AxisSize:
        dim = self._dims(value)[axis]
        return dim if isinstance(dim, int) else self.sizes[dim]
