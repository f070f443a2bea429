"""What a model takes and gives, read without ONNX Runtime and without its external weights."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import onnx
from onnx import TensorProto

from ort_harness.errors import BadWorkload
from ort_harness.model.external import external_weights
from ort_harness.model.files import read_model
from ort_harness.model.graph import Graph
from ort_harness.model.shapes import Dims, declared_dims
from ort_harness.model.walk import attribute, function_nodes, weights
from ort_harness.plan import Container

LOW_PRECISION = re.compile(r"b?float16|float[48]_.*")
FLOAT32_ACCURACY = 1
"""At a higher `accuracy_level`, MatMulNBits may round its input to 16 or 8 bits."""
_NUMPY_TYPES = re.compile(r"bool|str|u?int(8|16|32|64)|float(16|32|64)|complex\d+")


@dataclass(frozen=True)
class Tensor:
    """An input or output. Of a sequence or map, `dtype` and `dims` describe each element."""

    name: str
    dtype: str | None
    """numpy's or ml_dtypes' name; `str` for text, None for what is nested more deeply."""
    dims: Dims | None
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
        """ONNX's number for its type, if numpy lacks that type."""
        if not self.dtype or _NUMPY_TYPES.fullmatch(self.dtype):
            return None
        return next(number for number in onnx.helper.get_all_tensor_dtypes() if _dtype(number) == self.dtype)

    def fits(self, other: "Tensor") -> bool:
        """Whether a value of one could be given for the other."""
        return (self.dtype, self.container) == (other.dtype, other.container) and self.allows(other.dims)

    def allows(self, sizes: Sequence[object] | None) -> bool:
        """Whether a shape agrees with its rank and its fixed dimensions."""
        if self.dims is None or sizes is None:
            return True
        return len(self.dims) == len(sizes) and all(
            a == b or isinstance(a, str) or isinstance(b, str) for a, b in zip(self.dims, sizes, strict=True)
        )

    def shape_holding(self, count: int) -> list[int] | None:
        """The shape for `count` given values, where the model leaves the rank or the last size open."""
        if self.dims is None:
            if self.container:
                return None
            return [count] if count > 1 else []
        if count > 1 and self.dims and isinstance(self.dims[-1], str):
            return [*(dim if isinstance(dim, int) else 1 for dim in self.dims[:-1]), count]
        return None

    def __str__(self) -> str:
        container = f"{self.container} of" if self.container else None
        shape = "x".join(str(dim or "?") for dim in self.dims or [])
        description = " ".join(filter(None, [container, self.dtype, shape]))
        return f"'{self.name}' ({description or 'nested values'})"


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
    """The operator sets that its nodes use."""

    @cached_property
    def takes(self) -> dict[str, Tensor]:
        """All that can be fed, by name."""
        return {tensor.name: tensor for tensor in self.inputs + self.optional_inputs}


def read_signature(path: Path) -> Signature:
    model = read_model(path)
    for location in sorted({weight.location for weight in external_weights(model)}):
        if not (path.parent / location).is_file():
            raise BadWorkload(f"{path} keeps its weights in '{location}', which is missing. Put it beside the model.")
    weight_names = {weight.name for weight in weights(model.graph)}
    inputs, outputs = list(map(_tensor, model.graph.input)), list(map(_tensor, model.graph.output))
    graph = Graph(model)
    nodes = [*graph.nodes, *function_nodes(graph.model)]
    types = set(map(_dtype, {tensor.data_type for tensor in graph.constants.values()}))
    types |= {tensor.dtype for tensor in inputs + outputs if tensor.onnx_type}
    quantises = any(map(_quantises, nodes))
    return Signature(
        inputs=[tensor for tensor in inputs if tensor.name not in weight_names],
        outputs=outputs,
        optional_inputs=[replace(tensor, is_weight=True) for tensor in inputs if tensor.name in weight_names],
        graph=graph,
        is_coarse=quantises or any(LOW_PRECISION.fullmatch(dtype or "") for dtype in types),
        quantises=quantises,
        domains={node.domain for node in nodes},
    )


def _quantises(node: onnx.NodeProto) -> bool:
    if node.op_type == "MatMulNBits":
        return bool(attribute(node, "accuracy_level", 0) > FLOAT32_ACCURACY)
    return node.op_type.startswith(("Quantize", "DynamicQuantize"))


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
