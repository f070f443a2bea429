"""Reads users' input tensors, and rewrites each as a `.npy` file that every candidate's numpy can load."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from ort_harness.errors import BadWorkload
from ort_harness.signature import Tensor
from ort_harness.workload_file import unknown

Array = NDArray[Any]


def read_data_sets(path: Path, inputs: list[Tensor]) -> Iterator[dict[str, Array]]:
    """The inputs in a `.npz` file, or in each set of an ONNX test-data folder, by name."""
    if not path.is_dir():
        yield _by_name(list(_read(path).items()), inputs, path)
        return
    if archives := sorted(path.glob("*.npz"), key=_number):
        for archive in archives:
            yield from read_data_sets(archive, inputs)
        return
    for folder in sorted(filter(Path.is_dir, path.glob("test_data_set_*")), key=_number) or [path]:
        files = sorted(folder.glob("input_*.pb"), key=_number)
        if not files:
            raise BadWorkload(f"{folder} holds no input_*.pb files. Name an ONNX test-data folder or a .npz file.")
        yield _by_name([pair for file in files for pair in _read(file).items()], inputs, folder)


def _number(path: Path) -> tuple[int, str]:
    return int(re.sub(r"\D", "", path.stem) or 0), path.name


def _by_name(arrays: list[tuple[str, Array]], inputs: list[Tensor], path: Path) -> dict[str, Array]:
    names = [tensor.name for tensor in inputs]
    by_name = {}
    for position, (name, array) in enumerate(arrays):
        is_unnamed = re.fullmatch(r"(arr_\d+)?", name) and position < len(names)
        if name not in names and not is_unnamed:
            raise BadWorkload(f"{path}: {unknown('input', name, names)}")
        by_name[name if name in names else names[position]] = array
    return by_name


def read_one(path: Path, name: str) -> Array:
    arrays = _read(path)
    if name not in arrays and len(arrays) != 1:
        raise BadWorkload(f"{path} holds {', '.join(arrays)}, but no '{name}'. Save the array under that name.")
    return arrays[name] if name in arrays else arrays.popitem()[1]


def save_checked(array: Array, tensor: Tensor, path: Path) -> None:
    # numpy makes float64 and int64 unless told otherwise, so saved files often differ from the model in width alone.
    if tensor.dtype is None or not (
        np.can_cast(array.dtype, tensor.dtype, "same_kind") or np.array_equal(array, array.astype(tensor.dtype))
    ):
        raise BadWorkload(f"the {array.dtype} array given for input {tensor} has the wrong type. Convert it.")
    converted = array.astype(tensor.dtype, order="C")
    if "int" in tensor.dtype and not np.array_equal(array, converted):
        raise BadWorkload(f"the array given for input {tensor} has values outside that type. Convert it.")
    if not tensor.fits(Tensor(tensor.name, tensor.dtype, list(array.shape))):
        raise BadWorkload(f"the array given for input {tensor} has the shape {array.shape}. Reshape it.")
    np.save(path, converted)


def _read(path: Path) -> dict[str, Array]:
    try:
        if path.suffix == ".pb":
            tensor = onnx.load_tensor(path)
            return {tensor.name: onnx.numpy_helper.to_array(tensor, str(path.parent))}
        with path.open("rb") as file:
            loaded = np.load(file)
            return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise BadWorkload(f"cannot read the input file {path}: {error.strerror}. Check its path.") from None
    except (ValueError, TypeError, EOFError, DecodeError, zipfile.BadZipFile):
        raise BadWorkload(f"{path} is not a whole .npy, .npz or .pb file of plain arrays. Save it again.") from None
