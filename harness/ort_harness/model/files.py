"""Reads a model in either of its formats."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from ort_harness.errors import BadWorkload
from ort_harness.model import ort_format

SUFFIXES = (".onnx", ".ort")
_LFS_POINTER = b"version https://git-lfs"


def read_model(path: Path, content: bytes | None = None, *, to_edit: bool = False) -> onnx.ModelProto:
    """The model without its external weights. Give `content` if the file has been read already.

    An `.ort` file yields only enough to look at, and cannot be saved and run, so `to_edit` refuses it.
    """
    if content is None:
        content = read_content(path)
    if content.startswith(_LFS_POINTER):
        raise BadWorkload(f"{path} is only a Git LFS pointer to the model. Run `git lfs pull`.")
    is_ort_format = ort_format.matches(content)
    if is_ort_format and to_edit:
        raise BadWorkload(f"{path} cannot be edited. Give the .onnx file that it was made from.")
    try:
        model = ort_format.as_onnx(content) if is_ort_format else onnx.load_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    # Protobuf hands out what is not UTF-8 as bytes.
    names = [*(each.name for each in model.graph.input), *(node.op_type for node in model.graph.node)]
    if not model.graph.output or not all(isinstance(name, str) for name in names):
        raise BadWorkload(f"{path} is not an ONNX model, or is cut off. Export or download it again.")
    return model


def read_content(path: Path) -> bytes:
    """The bytes of a model's file."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise BadWorkload(f"cannot read the model {path}: {error.strerror}. Check its path.") from None
