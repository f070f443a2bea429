"""What a model takes and gives, read without ONNX Runtime and without its external weights."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import onnx
from google.protobuf.message import Message
from onnx import TensorProto

from ort_harness.errors import BadWorkload
from ort_harness.model.files import read_model
from ort_harness.model.graph import Graph, declared_dims
from ort_harness.plan import Container

LOW_PRECISION = re.compile(r"b?float16|float[48]_.*")
_NUMPY_TYPES = re.compile(r"bool|str|u?int(8|16|32|64)|float(16|32|64)|complex\d+")


@dataclass(frozen=True)
class Tensor:
    """An input or output. Of a sequence or map, `dtype` and `dims` describe each element."""

    name: str
    dtype: str | None
    """numpy's or ml_dtypes' name; `str` for text, None for what is nested more deeply."""
    dims: list[int | str] | None
    """A dynamic dimension is its name, which may be empty. None if the rank is unknown."""
    container: Container | None = None
    is_optional: bool = False
    is_weight: bool = False
    """Whether it is an initialiser, which a caller need not feed."""

    @property
    def can_be_bound(self) -> bool:
        """IOBinding takes only numeric tensors."""
        return self.dtype not in (None, "str") and not self.container and not self.is_optional

    @property
    def is_map(self) -> bool:
        return self.container in ("text map", "number map")

    @property
    def onnx_type(self) -> int | None:
        """Only of a type that numpy lacks."""
        if not self.dtype or _NUMPY_TYPES.fullmatch(self.dtype):
            return None
        return next(number for number in onnx.helper.get_all_tensor_dtypes() if _dtype(number) == self.dtype)

    def fits(self, other: "Tensor") -> bool:
        return (self.dtype, self.container) == (other.dtype, other.container) and self.allows(other.dims)

    def allows(self, sizes: Sequence[object] | None) -> bool:
        if self.dims is None or sizes is None:
            return True
        return len(self.dims) == len(sizes) and all(
            a == b or isinstance(a, str) or isinstance(b, str) for a, b in zip(self.dims, sizes, strict=True)
        )

    def shape_holding(self, count: int) -> list[int] | None:
        """Where the number of given values says more than the model does."""
        if self.dims is None:
            return None if self.container else [count] * (count > 1)
        if count > 1 and self.dims and isinstance(self.dims[-1], str):
            return [*(dim if isinstance(dim, int) else 1 for dim in self.dims[:-1]), count]
        return None

    def __str__(self) -> str:
        words = [
            self.container and f"{self.container} of",
            self.dtype,
            "x".join(str(d or "?") for d in self.dims or []),
        ]
        return f"'{self.name}' ({' '.join(filter(None, words)) or 'nested values'})"


@dataclass(frozen=True)
class Signature:
    inputs: list[Tensor]
    outputs: list[Tensor]
    optional_inputs: list[Tensor]
    """Initialisers that a caller may override."""
    graph: Graph
    is_coarse: bool
    """Whether it quantises or computes in half precision."""
    quantises: bool
    domains: set[str]

    @cached_property
    def takes(self) -> dict[str, Tensor]:
        """All that can be fed, by name."""
        return {tensor.name: tensor for tensor in self.inputs + self.optional_inputs}


def read_signature(path: Path) -> Signature:
    model = read_model(path)
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    for name in {entry.value for w in weights.values() for entry in w.external_data if entry.key == "location"}:
        if not (path.parent / name).is_file():
            raise BadWorkload(f"{path} keeps its weights in '{name}', which is missing. Put it beside the model.")
    graph, inputs = Graph(model), list(map(_tensor, model.graph.input))
    outputs = list(map(_tensor, model.graph.output))
    types = {_dtype(tensor.data_type) for tensor in graph.constants.values()}
    types |= {tensor.dtype for tensor in inputs + outputs if tensor.onnx_type}
    quantises = any(node.op_type.startswith(("Quantize", "DynamicQuantize")) for node in graph.nodes)
    return Signature(
        inputs=[tensor for tensor in inputs if tensor.name not in weights],
        outputs=outputs,
        optional_inputs=[replace(tensor, is_weight=True) for tensor in inputs if tensor.name in weights],
        graph=graph,
        is_coarse=quantises or any(LOW_PRECISION.fullmatch(dtype or "") for dtype in types),
        quantises=quantises,
        domains={node.domain for node in graph.nodes},
    )


def external_files(path: Path) -> list[Path]:
    """The files that hold a model's weights, those of its subgraphs, functions and constants included."""
    return sorted({path.parent / place["location"] for _, place in external_tensors(read_model(path))})


def external_tensors(model: Message) -> Iterator[tuple[TensorProto, dict[str, str]]]:
    """Each with its `location`, and its `offset` and `length` if it has them."""
    for message in messages(model):
        if isinstance(message, TensorProto) and message.data_location == TensorProto.EXTERNAL:
            yield message, {"location": ""} | {entry.key: entry.value for entry in message.external_data}


def messages(message: Message) -> Iterator[Message]:
    """The message and all inside it: subgraphs, functions and attributes too."""
    yield message
    if not isinstance(message, TensorProto):  # Listing a tensor's fields would copy its weights.
        for field, value in message.ListFields():
            if field.message_type:
                for inner in [value] if isinstance(value, Message) else value:
                    yield from messages(inner)


def _tensor(value: onnx.ValueInfoProto) -> Tensor:
    is_optional = value.type.HasField("optional_type")
    kind = value.type.optional_type.elem_type if is_optional else value.type
    container: Container | None = None
    if kind.HasField("sequence_type"):
        container, kind = "sequence", kind.sequence_type.elem_type
    elif kind.HasField("map_type"):
        container = "text map" if kind.map_type.key_type == TensorProto.STRING else "number map"
        return Tensor(value.name, _dtype(kind.map_type.value_type.tensor_type.elem_type), None, container, is_optional)
    return Tensor(value.name, _dtype(kind.tensor_type.elem_type), declared_dims(kind), container, is_optional)


def _dtype(number: int) -> str | None:
    if number not in onnx.helper.get_all_tensor_dtypes():
        return None
    return "str" if number == TensorProto.STRING else onnx.helper.tensor_dtype_to_np_dtype(number).name
