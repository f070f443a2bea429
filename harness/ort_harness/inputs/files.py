"""Reads users' saved inputs, and rewrites each as a file that every candidate's numpy can load."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx import numpy_helper

from ort_harness.errors import BadWorkload, unknown
from ort_harness.model.signature import Tensor

InputValue = NDArray[Any] | list[NDArray[Any]] | dict[Any, Any] | None
"""A tensor, a sequence, a map, or an optional input that is absent."""

_UNNAMED = re.compile(r"(arr_\d+)?")
_NUMBERED = re.compile(r"(.+?)[-_. ]?(\d+)")


def data_set_folders(folder: Path) -> list[Path]:
    return [path for path in _listed(folder, "test_data_set_*") if path.is_dir()]


def read_items(path: Path, inputs: list[Tensor]) -> Iterator[tuple[Path, dict[str, InputValue]]]:
    """Each item's file or folder, and its inputs by name."""
    if not path.exists():
        raise BadWorkload(f"there is no data at {path}. Check its path.")
    if path.is_file() and path.suffix.lower() == ".npy":
        yield from _npy_items([path], inputs, path)
    elif path.is_file():
        yield path, _by_name(_read(path, inputs[0] if inputs else None), inputs, path)
    elif places := data_set_folders(path) or _listed(path, "*.[nN][pP][zZ]"):
        for place in places:
            yield from read_items(place, inputs)
    elif files := _listed(path, "input_*.pb"):
        if len(files) > len(inputs):
            raise BadWorkload(
                f"{path} holds {len(files)} inputs, and the model takes {len(inputs)}. Give its own data."
            )
        names, values = {tensor.name for tensor in inputs}, {}
        for file, tensor in zip(files, inputs, strict=False):
            name, value = _read(file, tensor).popitem()
            values[name if name in names else tensor.name] = value
        yield path, values
    elif files := _listed(path, "*.[nN][pP][yY]"):
        yield from _npy_items(files, inputs, path)
    else:
        raise BadWorkload(f"{path} holds no .npz, .npy or input_*.pb files. Name a folder that does, or a .npz file.")


def _npy_items(files: list[Path], inputs: list[Tensor], path: Path) -> Iterator[tuple[Path, dict[str, InputValue]]]:
    """Groups files into items.

    They may be named after inputs (`mask.npy`, `mask_0.npy`), or by an input's place (`input_0.npy`). Otherwise each
    is an item of its own.
    """
    names = {tensor.name for tensor in inputs}
    numbered = {file: found for file in files if (found := _NUMBERED.fullmatch(file.stem))}
    by_place = [file for file, found in numbered.items() if found[1] == "input"]
    items: dict[str, dict[str, Path]] = {}
    if names & {file.stem for file in files}:
        items[""] = {file.stem: file for file in files}
    elif names & {found[1] for found in numbered.values()}:
        for file, found in numbered.items():
            items.setdefault(found[2], {})[found[1]] = file
    elif 1 < len(by_place) == sum(not tensor.is_weight for tensor in inputs):
        items[""] = {f"arr_{place}": file for place, file in enumerate(by_place)}
    else:
        items = {file.name: {"": file} for file in by_place or files}
    for item in items.values():
        place = path if len(item) > 1 else next(iter(item.values()))
        yield place, _by_name({name: _read(file, None).popitem()[1] for name, file in item.items()}, inputs, place)


def read_one(path: Path, tensor: Tensor) -> InputValue:
    """The value of one input, from a file of its own."""
    arrays = _read(path, tensor)
    if "absent" in arrays and tensor.is_optional:
        return None
    if "numbers" in arrays and tensor.onnx_type:
        return arrays["numbers"]
    if tensor.container and path.suffix != ".pb" and not any(key.startswith(f"{tensor.name}/") for key in arrays):
        arrays = {f"{tensor.name}/{key.removeprefix('arr_') or 0}": array for key, array in arrays.items()}
    arrays = _gathered(arrays, [tensor])
    if tensor.name not in arrays and len(arrays) != 1:
        raise BadWorkload(f"{path} holds {', '.join(arrays)}, but no '{tensor.name}'. Save the array under that name.")
    return arrays[tensor.name] if tensor.name in arrays else arrays.popitem()[1]


def save_checked(value: InputValue, tensor: Tensor, stem: Path) -> Path:
    """Converts a value to the input's type, and saves it as `stem` with the suffix that it needs."""
    if value is None:
        arrays: dict[str, Any] = {"absent": np.array(True)}
    elif tensor.container == "sequence" and not isinstance(value, dict):
        arrays = {f"arr_{number}": _checked(array, tensor) for number, array in enumerate(value)}
    elif tensor.container and isinstance(value, dict):
        try:
            keys = np.array(list(value), "str" if tensor.container == "text map" else "int64")
        except ValueError:
            raise BadWorkload(f"input {tensor} takes whole numbers as its keys. Convert them.") from None
        arrays = {"keys": keys, "values": _checked(np.array(list(value.values())), tensor)}
    elif not tensor.container and isinstance(value, np.ndarray):
        array = _checked(value, tensor)
        if not tensor.onnx_type:
            np.save(stem.with_suffix(".npy"), array)
            return stem.with_suffix(".npy")
        arrays = {"bits": as_bits(array), "numbers": array.astype("float32")}
    else:
        hint = f"arrays named '{tensor.name}/keys' and '{tensor.name}/values'" if tensor.container else "one array"
        raise BadWorkload(f"what is given for input {tensor} is of another kind. Save it as {hint}.")
    np.savez(stem.with_suffix(".npz"), **arrays)
    return stem.with_suffix(".npz")


def as_bits(array: NDArray[Any]) -> NDArray[Any]:
    """The bits that ONNX stores for a type that numpy lacks, in the same shape. Values under a byte come packed."""
    stored = np.frombuffer(numpy_helper.from_array(array).raw_data, f"uint{8 * array.itemsize}")
    return np.resize(stored, array.shape)


def _checked(array: NDArray[Any], tensor: Tensor) -> NDArray[Any]:
    if tensor.dtype == "str" and array.dtype.kind in "OS":
        array = np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array.astype("str")
    if tensor.onnx_type and array.dtype.kind == "V" and array.itemsize == np.dtype(str(tensor.dtype)).itemsize:
        array = array.view(str(tensor.dtype))  # numpy saves the types of ml_dtypes as bare bytes.
    # numpy makes float64 and int64 unless told otherwise, so saved files often differ from the model in width alone.
    if tensor.dtype is None or not _can_become(array, tensor.dtype):
        raise BadWorkload(f"the {array.dtype} array given for input {tensor} has the wrong type. Convert it.")
    with np.errstate(over="ignore"):
        converted = array.astype(tensor.dtype, order="C")
    overflows = converted.dtype.kind == "f" and np.any(np.isinf(converted) & ~np.isinf(array))
    if overflows or ("int" in tensor.dtype and not np.array_equal(array, converted)):
        raise BadWorkload(f"the array given for input {tensor} has values outside that type. Convert it.")
    if not tensor.allows(array.shape):
        raise BadWorkload(f"the array given for input {tensor} has the shape {array.shape}. Reshape it.")
    return converted


def _can_become(array: NDArray[Any], dtype: str) -> bool:
    if array.dtype == dtype or np.can_cast(array.dtype, "float64" if "float" in dtype else dtype, "same_kind"):
        return True
    return array.dtype.kind in "biuf" and np.array_equal(array, array.astype(dtype))


def _listed(folder: Path, pattern: str) -> list[Path]:
    """The matching files in the order of the numbers in their names, without hidden ones such as macOS leaves."""
    paths = [path for path in folder.glob(pattern) if not path.name.startswith(".")]
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), path.name))


def _gathered(arrays: dict[str, Any], inputs: list[Tensor]) -> dict[str, InputValue]:
    """The arrays, with `NAME/0`, `NAME/1`, ... joined into a sequence and `NAME/keys`, `NAME/values` into a map."""
    arrays = dict(arrays)
    for name in (tensor.name for tensor in inputs if tensor.container):
        if {f"{name}/keys", f"{name}/values"} <= arrays.keys():
            keys, values = arrays.pop(f"{name}/keys"), arrays.pop(f"{name}/values")
            if keys.size != values.size:
                raise BadWorkload(f"the map '{name}' has {keys.size} keys and {values.size} values. Save as many.")
            arrays[name] = dict(zip(keys.reshape(-1).tolist(), values.reshape(-1).tolist(), strict=True))
        while (key := f"{name}/{len(arrays.get(name, []))}") in arrays:
            arrays.setdefault(name, []).append(arrays.pop(key))
        if name in arrays and (left := [each for each in arrays if each.startswith(f"{name}/")]):
            raise BadWorkload(f"the data has '{left[0]}' but no '{key}'. Number a sequence's arrays without gaps.")
    return arrays


def _by_name(arrays: dict[str, InputValue], inputs: list[Tensor], path: Path) -> dict[str, InputValue]:
    """The arrays by input: by their names, or in order where they have none. Others, such as labels, are left out."""
    arrays, names = _gathered(arrays, inputs), [tensor.name for tensor in inputs]
    by_name = {name: value for name, value in arrays.items() if name in names}
    others = [name for name in arrays if name not in names]
    unnamed = [arrays[name] for name in others if _UNNAMED.fullmatch(name)]
    misnamed = [name for name in others if not _UNNAMED.fullmatch(name)]
    unfed = [tensor.name for tensor in inputs if tensor.name not in by_name and not tensor.is_weight]
    by_name |= zip(unfed, unnamed, strict=False)
    required = {tensor.name for tensor in inputs if not (tensor.is_weight or tensor.is_optional)}
    if misnamed and (not by_name or required - by_name.keys()):
        raise BadWorkload(f"{path}: {unknown('input', misnamed[0], names)}")
    return by_name


def _read(path: Path, tensor: Tensor | None) -> dict[str, InputValue]:
    """A file's values by name. A `.pb` file does not say what it holds, so it is read as `tensor` is declared."""
    try:
        if path.suffix == ".pb":
            return _read_proto(path, tensor)
        with path.open("rb") as file:
            loaded = np.load(file)
            return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise BadWorkload(f"cannot read the input file {path}: {error.strerror}. Check its path.") from None
    except (ValueError, TypeError, KeyError, EOFError, DecodeError, zipfile.BadZipFile, zlib.error) as error:
        if "Object arrays" in str(error):
            raise BadWorkload(f"{path} holds Python objects. Save plain arrays, and text with .astype(str).") from None
        raise BadWorkload(f"{path} is not a whole .npy, .npz or .pb file of plain arrays. Save it again.") from None


def _read_proto(path: Path, tensor: Tensor | None) -> dict[str, InputValue]:
    content = path.read_bytes()
    if tensor and tensor.is_optional:
        return {"": numpy_helper.to_optional(onnx.OptionalProto.FromString(content))}
    if tensor and tensor.container == "sequence":
        return {"": numpy_helper.to_list(onnx.SequenceProto.FromString(content))}
    if tensor and tensor.container:
        entries = numpy_helper.to_dict(onnx.MapProto.FromString(content))
        return {"": {key.decode() if isinstance(key, bytes) else key: value for key, value in entries.items()}}
    stored = onnx.TensorProto.FromString(content)
    return {stored.name: numpy_helper.to_array(stored, str(path.parent))}
