"""Turns what a session takes and gives into plain arrays, also from the number types that numpy lacks."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import onnxruntime as ort


class SmallFloat(NamedTuple):
    """As https://onnx.ai/onnx/technical/float8.html defines them."""

    exponent_bits: int
    mantissa_bits: int
    bias: int
    nans: tuple[int, ...] = ()
    infinities: tuple[int, ...] = ()

    def values(self) -> Any:
        """The value of each bit pattern."""
        codes = np.arange(2 ** (self.exponent_bits + self.mantissa_bits))
        exponents, fractions = np.divmod(codes / 2**self.mantissa_bits, 1)
        sizes = (fractions + (exponents > 0)) * 2.0 ** (np.maximum(exponents, 1) - self.bias)
        values = np.concatenate([sizes, -sizes])
        values[list(self.nans)] = np.nan
        values[list(self.infinities)] *= np.inf
        return values.astype(np.float32)


BFLOAT16 = "tensor(bfloat16)"
VALUES_BY_CODE: dict[str, Callable[[], Any]] = {
    "tensor(float8e4m3fn)": SmallFloat(4, 3, 7, (0x7F, 0xFF)).values,
    "tensor(float8e4m3fnuz)": SmallFloat(4, 3, 8, (0x80,)).values,
    "tensor(float8e5m2)": SmallFloat(5, 2, 15, (0x7D, 0x7E, 0x7F, 0xFD, 0xFE, 0xFF), (0x7C, 0xFC)).values,
    "tensor(float8e5m2fnuz)": SmallFloat(5, 2, 16, (0x80,)).values,
    "tensor(float8e8m0)": lambda: np.append(2.0 ** np.arange(-127, 128), np.nan).astype(np.float32),
    "tensor(float4e2m1)": SmallFloat(2, 1, 1).values,
    "tensor(uint4)": lambda: np.arange(16, dtype=np.uint8),
    "tensor(int4)": lambda: np.roll(np.arange(-8, 8, dtype=np.int8), 8),
    "tensor(uint2)": lambda: np.arange(4, dtype=np.uint8),
    "tensor(int2)": lambda: np.roll(np.arange(-2, 2, dtype=np.int8), 2),
}
NARROW_TYPES = {BFLOAT16, *VALUES_BY_CODE}


def to_host(value: Any) -> Any:
    """Narrow floats become float32, and narrow integers a byte each."""
    if not isinstance(value, ort.OrtValue):
        return value
    if not value.is_tensor():
        return None
    if value.data_type() not in NARROW_TYPES:
        return value.numpy()
    return _widened(value) if value.device_name() == "cpu" else value


def as_feed(value: Any) -> Any:
    """The value as an array for `session.run`, unless numpy lacks its type."""
    return value if isinstance(value, ort.OrtValue) and value.data_type() in NARROW_TYPES else to_host(value)


def flatten(value: Any, part: str = "") -> Iterator[tuple[str, Any]]:
    """The arrays in a value, each after what its name gains: nothing for a tensor, `[0]` in a sequence.

    A map, or a sequence of maps with the same keys, is one array with a row for each map, and its `[keys]`.
    What lies on a GPU in a type that numpy lacks is left out.
    """
    value = to_host(value)
    maps = value if isinstance(value, list) and value else [value]
    if all(_is_map(each) and each.keys() == maps[0].keys() for each in maps):
        keys = sorted(maps[0], key=str)
        cells = np.array([[each[key] for key in keys] for each in maps])
        # ONNX Runtime's maps hold float32, whose rounding is what counts.
        yield part, cells.astype(np.float32) if cells.dtype.kind == "f" else cells
        yield f"{part}[keys]", np.array(keys, str)
    elif isinstance(value, (dict, list, tuple)):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten(inner, f"{part}[{key}]")
    elif isinstance(value, np.ndarray):
        yield part, value.astype(str) if value.dtype == object else value
    elif isinstance(value, (int, float, str, np.generic)):
        yield part, np.asarray(value)


def as_bytes(array: Any) -> Any:
    """Its memory, without a copy where it is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view("u1").data


def _is_map(value: Any) -> bool:
    """As a model gives them: its values are plain, and of one type."""
    return isinstance(value, dict) and set(map(type, value.values())) in ({float}, {int}, {str})


def _widened(tensor: Any) -> Any:
    kind, shape = tensor.data_type(), tensor.shape()
    count = int(np.prod(shape))
    if kind == BFLOAT16:
        upper_halves = _bytes(tensor, 2 * count).view(np.uint16)
        return (upper_halves.astype(np.uint32) << 16).view(np.float32).reshape(shape)
    values = VALUES_BY_CODE[kind]()
    bits = len(values).bit_length() - 1
    # Where a byte holds several, the first is in its lowest bits.
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    codes = (_bytes(tensor, math.ceil(count * bits / 8))[:, None] >> shifts) & (len(values) - 1)
    return values[codes.reshape(-1)[:count]].reshape(shape)


def _bytes(tensor: Any, count: int) -> Any:
    return np.frombuffer(ctypes.string_at(tensor.data_ptr(), count) if count else b"", np.uint8)
