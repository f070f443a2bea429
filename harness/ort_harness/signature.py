"""What a model takes and gives, read without ONNX Runtime and without its external weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message
from onnx import TensorProto

from ort_harness.errors import BadWorkload

HALF_PRECISION = {TensorProto.FLOAT16, TensorProto.BFLOAT16}


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: str | None
    """numpy's name; `str` for text, None for a sequence or map."""
    dims: list[int | str] | None
    """A dynamic dimension is its name, which may be empty. None if the rank is unknown."""

    def fits(self, other: "Tensor") -> bool:
        if self.dtype != other.dtype:
            return False
        if self.dims is None or other.dims is None:
            return True
        return len(self.dims) == len(other.dims) and all(
            a == b or isinstance(a, str) or isinstance(b, str) for a, b in zip(self.dims, other.dims, strict=True)
        )

    def __str__(self) -> str:
        return f"'{self.name}' ({self.dtype} {'x'.join(str(dim or '?') for dim in self.dims or [])})"


@dataclass(frozen=True)
class Signature:
    inputs: list[Tensor]
    outputs: list[Tensor]
    optional_inputs: list[Tensor]
    """Initialisers that a caller may override."""
    table_rows: dict[str, int]
    """For an input that indexes an embedding table, that table's length."""
    half_precision: bool
    quantises: bool
    domains: set[str]


def read_signature(path: Path) -> Signature:
    try:
        graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    except OSError as error:
        raise BadWorkload(f"cannot read the model {path}: {error.strerror}. Check its path.") from None
    except DecodeError:
        graph = onnx.GraphProto()
    if not graph.output:
        raise BadWorkload(f"{path} is not an ONNX model, or is cut off. Export or download it again.")
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for name in {entry.value for w in weights.values() for entry in w.external_data if entry.key == "location"}:
        if not (path.parent / name).is_file():
            raise BadWorkload(f"{path} keeps its weights in '{name}', which is missing. Put it beside the model.")
    return Signature(
        inputs=[_tensor(value) for value in graph.input if value.name not in weights],
        outputs=[_tensor(value) for value in graph.output],
        optional_inputs=[_tensor(value) for value in graph.input if value.name in weights],
        table_rows={
            node.input[1]: weights[node.input[0]].dims[0]
            for node in graph.node
            if node.op_type == "Gather"
            and node.input[0] in weights
            and not any(attribute.i for attribute in node.attribute)
        },
        half_precision=any(tensor.data_type in HALF_PRECISION for tensor in weights.values()),
        quantises=any(node.op_type.startswith(("Quantize", "DynamicQuantize")) for node in graph.node),
        domains={node.domain for node in graph.node},
    )


def external_files(path: Path) -> list[Path]:
    """The files that hold a model's weights, those of its subgraphs, functions and constants included."""
    model = onnx.load(path, format="protobuf", load_external_data=False)
    return sorted({path.parent / place["location"] for _, place in external_tensors(model)})


def external_tensors(model: onnx.ModelProto) -> Iterator[tuple[TensorProto, dict[str, str]]]:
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
    tensor = value.type.tensor_type
    if not tensor.elem_type:
        return Tensor(value.name, None, None)
    is_text = tensor.elem_type == TensorProto.STRING
    dtype = "str" if is_text else onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    dims: list[int | str] = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param for dim in tensor.shape.dim
    ]
    return Tensor(value.name, dtype, dims if tensor.HasField("shape") else None)
