"""Reads a model in either of its formats."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from ort_harness.errors import BadWorkload
from ort_harness.model import ort_format

SUFFIXES = (".onnx", ".ort")
_LFS_POINTER = b"version https://git-lfs"


def read_model(path: Path) -> onnx.ModelProto:
    """Without its external weights. Of an `.ort` file, only enough to look at: it cannot be saved and run."""
    try:
        content = path.read_bytes()
        model = ort_format.as_onnx(content) if ort_format.matches(content) else onnx.load_from_string(content)
    except OSError as error:
        raise BadWorkload(f"cannot read the model {path}: {error.strerror}. Check its path.") from None
    except DecodeError:
        model = onnx.ModelProto()
    if content.startswith(_LFS_POINTER):
        raise BadWorkload(f"{path} is only a Git LFS pointer to the model. Run `git lfs pull`.")
    # Protobuf hands out what is not UTF-8 as bytes.
    names = [*(each.name for each in model.graph.input), *(node.op_type for node in model.graph.node)]
    if not model.graph.output or not all(isinstance(name, str) for name in names):
        raise BadWorkload(f"{path} is not an ONNX model, or is cut off. Export or download it again.")
    return model
