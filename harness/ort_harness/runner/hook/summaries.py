"""Sums up a call's values, so that another process's call with the same ones can be found. The shim does the same."""

from __future__ import annotations

import math
from hashlib import sha1
from typing import Any, NamedTuple

import numpy as np

from ..common.values import as_bytes
from .reports import quota
from .tensors import Reading, Tensors

SKETCH_VALUES, TURNS_PER_DOUBLING = int(quota("sketch_values")), quota("turns_per_doubling")


class Summary(NamedTuple):
    told: dict[str, Any]
    """The fields of the parent's `InputSummary`."""
    sketch: Tensors
    size: float
    """The logarithm to base 2 of the floats' sizes, multiplied."""
    priority: float
    """From 0 to 1, evenly spread over calls, and hardly moved by rounding."""


def summary_of(inputs: Reading, wanted: list[str]) -> Summary:
    """`wanted` are the outputs that the call asks for."""
    frame, floats, sketch = sha1(ascii(wanted).encode()), sha1(), {}
    for key, array in sorted(inputs.tensors.items()):
        frame.update(ascii((key, array.dtype.str, array.shape)).encode())
        if array.dtype.kind != "f":
            frame.update(as_bytes(array))
            continue
        floats.update(as_bytes(array))
        is_finite = np.isfinite(array)
        if not is_finite.all():
            frame.update(as_bytes(np.where(is_finite, 0, array)))
        sketch[key] = sketch_of(array if is_finite.all() else np.where(is_finite, array, 0))
    floats.update(frame.digest())
    sizes = (float(np.abs(sums).sum()) for sums in sketch.values())
    size = sum(math.log2(each) for each in sizes if 0 < each < math.inf)
    told = {
        "digest": _number(floats),
        "frame": _number(frame),
        "is_constant": _is_constant(list(inputs.tensors.values())),
        "is_whole": not inputs.unread,
    }
    return Summary(told, sketch, size, (TURNS_PER_DOUBLING * size + _number(frame) / 2**64) % 1)


def _number(digest: Any) -> int:
    return int.from_bytes(digest.digest()[:8], "big")


def sketch_of(array: Any) -> Any:
    """The weights differ in size and sign, so that neither a moved value nor a changed one goes unseen."""
    values = np.asarray(array).reshape(-1)
    block = max(1, math.ceil(values.size / SKETCH_VALUES))
    places = np.arange(block, dtype=np.uint64)
    is_negative = (places * places * np.uint64(2654435761)) & np.uint64(2**16)
    weights = np.where(is_negative, -1.0, 1.0) * (1 + places / block)
    whole = values.size // block * block
    sums = np.einsum("ij,j->i", values[:whole].reshape(-1, block), weights, dtype=np.float64, casting="unsafe")
    rest = values[whole:]
    return np.append(sums, (rest * weights[: rest.size]).sum()) if rest.size else sums


def _is_constant(arrays: list[Any]) -> bool:
    """A single value counts only if it is zero, or stands beside a larger array."""
    if any(array.size and (array != array.flat[0]).any() for array in arrays):
        return False
    return any(array.size > 1 for array in arrays) or not any(array.size and array.flat[0] for array in arrays)
