"""Weights that lie in files beside their model."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from onnx import ModelProto, TensorProto, helper

from ort_harness.errors import BadWorkload
from ort_harness.model.constants import stored_tensors
from ort_harness.model.files import read_content, read_model

_PACKED_TYPE = re.compile(r"(?:U?INT|FLOAT)([246])(?!\d)")
"""Matches the types of less than a byte, with their number of bits."""


@dataclass(frozen=True)
class ExternalWeight:
    tensor: TensorProto
    location: str
    """Its file, relative to the model's folder."""
    offset: int
    stated_length: int
    """0 if the model does not say."""

    @property
    def length(self) -> int:
        """Its size in bytes. ONNX Runtime takes an unstated one from the shape, and not from the end of the file."""
        if self.stated_length:
            return self.stated_length
        data_type = self.tensor.data_type
        packed = _PACKED_TYPE.match(TensorProto.DataType.Name(data_type))
        bits = int(packed[1]) if packed else 8 * helper.tensor_dtype_to_np_dtype(data_type).itemsize
        return (bits * math.prod(self.tensor.dims) + 7) // 8


def as_external(tensor: TensorProto) -> ExternalWeight | None:
    """Where the tensor's values lie. None if they are inside the model."""
    if tensor.data_location != TensorProto.EXTERNAL:
        return None
    entries = {entry.key: entry.value for entry in tensor.external_data[:]}
    offset, length = entries.get("offset") or "0", entries.get("length") or "0"
    if not (offset.isdecimal() and length.isdecimal()):
        raise BadWorkload(f"the weight '{tensor.name}' has no valid place in its file. Export the model again.")
    return ExternalWeight(tensor, entries.get("location", ""), int(offset), int(length))


def external_weights(model: ModelProto) -> list[ExternalWeight]:
    """Those of subgraphs, functions and attributes too."""
    return list(filter(None, map(as_external, stored_tensors(model))))


def external_files(path: Path, content: bytes | None = None) -> list[Path]:
    """The files that hold a model's weights. Give `content` if the model's file has been read already."""
    if content is None:
        content = read_content(path)
    if b"location" not in content:  # Every external weight has this key, so other models need no parsing.
        return []
    return sorted({path.parent / weight.location for weight in external_weights(read_model(path, content))})


def embed(
    weights: Iterable[ExternalWeight],
    folder: Path,
    open_file: Callable[[Path], BinaryIO] = lambda file: file.open("rb"),
) -> None:
    """Moves the weights' values from their files in `folder` into their tensors.

    ONNX's own loader refuses links, and a Hugging Face cache is made of those.
    """
    for weight in weights:
        path = folder / weight.location
        try:
            with open_file(path) as file:
                file.seek(weight.offset)
                content = file.read(weight.length)
        except OSError as error:
            raise BadWorkload(f"cannot read the weights in {path}: {error.strerror}. Put that file back.") from None
        if len(content) < weight.length:
            raise BadWorkload(f"{path} is cut off, and lacks some of its model's weights. Export or download it again.")
        weight.tensor.raw_data = content
        weight.tensor.ClearField("data_location")
        weight.tensor.ClearField("external_data")
