"""Sums up a call's values, so that another process's call with the same ones can be found. The shim does the same."""

from __future__ import annotations

import math
from hashlib import sha1
from typing import Any, NamedTuple

import numpy as np

from ..common.values import as_bytes
from .reports import quota
from .sketches import sketch_of
from .tensors import Reading, Tensors

TURNS_PER_DOUBLING = quota("turns_per_doubling")
EVENLY_SPREADING = 0.618033988749895
"""The fractions of its multiples lie far apart for near places."""


class Summary(NamedTuple):
    told: dict[str, Any]
    """The fields of the parent's `InputSummary`."""
    sketch: Tensors
    size: float
    """The logarithm to base 2 of the floats' weighted sizes, multiplied."""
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
    sizes = map(_weighted_size, sketch.values())
    size = sum(math.log2(each) for each in sizes if 0 < each < math.inf)
    told = {
        "digest": _number(floats),
        "frame": _number(frame),
        "is_constant": _is_constant(list(inputs.tensors.values())),
        "is_whole": not inputs.unread,
    }
    return Summary(told, sketch, size, (TURNS_PER_DOUBLING * size + _number(frame) / 2**64) % 1)


def _weighted_size(sums: Any) -> float:
    """Each counts by its place and its sign. The plain size of any probabilities is 1."""
    weights = 1 + np.arange(sums.size) * EVENLY_SPREADING % 1
    return float((np.where(sums < 0, -2 * sums, sums) * weights).sum())


def _number(digest: Any) -> int:
    return int.from_bytes(digest.digest()[:8], "big")


def _is_constant(arrays: list[Any]) -> bool:
    """A single value counts only if it is zero, or stands beside a larger array."""
    if any(array.size and (array != array.flat[0]).any() for array in arrays):
        return False
    return any(array.size > 1 for array in arrays) or not any(array.size and array.flat[0] for array in arrays)
