"""Reads ONNX Runtime's own `.ort` files. The fields' numbers are those of its schema, `ort.fbs`."""

import struct
from collections.abc import Iterator
from typing import Any

import onnx
from flatbuffers import number_types  # type: ignore[import-untyped]
from flatbuffers.table import Table  # type: ignore[import-untyped]
from google.protobuf.message import DecodeError
from onnx import AttributeProto, helper

from ort_harness.model.constants import is_small

_TENSOR, _SEQUENCE, _MAP = 1, 2, 3
_FIXED_SIZE = 1


def matches(content: bytes) -> bool:
    """Whether a file is in this format."""
    return content[4:8] == b"ORTM"


def as_onnx(content: bytes) -> onnx.ModelProto:
    """The file as an ONNX model, in which only the small weights have values."""
    try:
        model = _model(content)
        opsets = [
            helper.make_opsetid(each.text(0), each.integer(1, number_types.Int64Flags)) for each in model.records(1)
        ]
        return helper.make_model(_graph(model.record(7)), opset_imports=opsets)
    except (struct.error, TypeError, ValueError, LookupError, RecursionError) as error:
        raise DecodeError from error


def weight_offsets(content: bytes) -> dict[str, int]:
    """Where each weight's raw values start, in a file that `as_onnx` can read.

    Of weights in different subgraphs that share a name, only the first is listed: it keeps that name in a `Graph`.
    """
    offsets: dict[str, int] = {}
    for graph in _graphs(_model(content).record(7)):
        for tensor in graph.records(0):
            if start := tensor.start(4):
                offsets.setdefault(tensor.text(0), start)
    return offsets


class _Record:
    """A FlatBuffers table. One that is absent has every field empty."""

    def __init__(self, table: Any = None) -> None:
        self._table = table

    def __bool__(self) -> bool:
        return self._table is not None

    def integer(self, field: int, kind: Any = number_types.Int32Flags) -> int:
        return int(self._table.GetSlot(4 + 2 * field, 0, kind)) if self else 0

    def text(self, field: int) -> str:
        return self.array(field, number_types.Uint8Flags).decode(errors="replace")

    def array(self, field: int, kind: Any) -> bytes:
        offset = self._offset(field)
        return bytes(self._table.GetVectorAsNumpy(kind, offset)) if offset else b""

    def start(self, field: int) -> int | None:
        """Where an array's elements start in the file."""
        offset = self._offset(field)
        return int(self._table.Vector(offset)) if offset else None

    def integers(self, field: int) -> list[int]:
        return list(memoryview(self.array(field, number_types.Int64Flags)).cast("q"))

    def record(self, field: int) -> "_Record":
        offset = self._offset(field)
        return self._record_at(self._table.Pos + offset) if offset else _Record()

    def records(self, field: int) -> list["_Record"]:
        return [self._record_at(place) for place in self._places(field)]

    def texts(self, field: int) -> list[str]:
        return [self._table.String(place).decode(errors="replace") for place in self._places(field)]

    def _offset(self, field: int) -> int:
        return int(self._table.Offset(4 + 2 * field)) if self else 0

    def _places(self, field: int) -> range:
        if not (offset := self._offset(field)):
            return range(0)
        start = self._table.Vector(offset)
        return range(start, start + 4 * self._table.VectorLen(offset), 4)

    def _record_at(self, place: int) -> "_Record":
        return _Record(Table(self._table.Bytes, self._table.Indirect(place)))


def _model(content: bytes) -> _Record:
    return _Record(Table(content, struct.unpack_from("<I", content)[0])).record(1)


def _graphs(graph: _Record) -> Iterator[_Record]:
    yield graph
    for node in graph.records(2):
        for attribute in node.records(10):
            if attribute.integer(2) == AttributeProto.GRAPH:
                yield from _graphs(attribute.record(7))


def _graph(graph: _Record) -> onnx.GraphProto:
    values = {each.text(0): helper.make_value_info(each.text(0), _type(each.record(2))) for each in graph.records(1)}
    return helper.make_graph(
        nodes=[_node(each) for each in graph.records(2)],
        name="graph",
        inputs=[values[name] for name in graph.texts(5)],
        outputs=[values[name] for name in graph.texts(6)],
        initializer=[_tensor(each) for each in graph.records(0)],
        value_info=list(values.values()),
    )


def _type(info: _Record) -> onnx.TypeProto:
    kind, inner = info.integer(1, number_types.Uint8Flags), info.record(2)
    if kind == _TENSOR:
        dims = [_dimension(each.record(0)) for each in inner.record(1).records(0)]
        return helper.make_tensor_type_proto(inner.integer(0), dims if inner.record(1) else None)
    if kind == _SEQUENCE:
        return helper.make_sequence_type_proto(_type(inner.record(0)))
    if kind == _MAP:
        return helper.make_map_type_proto(inner.integer(0), _type(inner.record(1)))
    return onnx.TypeProto()


def _dimension(value: _Record) -> int | str:
    is_fixed = value.integer(0, number_types.Int8Flags) == _FIXED_SIZE
    return value.integer(1, number_types.Int64Flags) if is_fixed else value.text(2)


def _tensor(tensor: _Record) -> onnx.TensorProto:
    made = onnx.TensorProto(name=tensor.text(0), dims=tensor.integers(2), data_type=tensor.integer(3))
    if is_small(made):
        made.raw_data = tensor.array(4, number_types.Uint8Flags)
    return made


def _node(node: _Record) -> onnx.NodeProto:
    made = helper.make_node(node.text(5), node.texts(8), node.texts(9), node.text(0), domain=node.text(2))
    for attribute in node.records(10):
        if (value := _attribute_value(attribute)) is not None:
            made.attribute.append(helper.make_attribute(attribute.text(0), value))
    return made


def _attribute_value(attribute: _Record) -> Any:
    """The attribute's value, or None for the kinds that say nothing about a model's inputs."""
    match attribute.integer(2):
        case AttributeProto.INT:
            return attribute.integer(4, number_types.Int64Flags)
        case AttributeProto.GRAPH:
            return _graph(attribute.record(7))
    return attribute.integers(9) or attribute.texts(10) or None
