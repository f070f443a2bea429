"""What tells the calls of threads and workers apart, and puts them in one order in every process."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np


def digest_of(inputs: Mapping[str, Any]) -> str:
    hashed = hashlib.sha256()
    for name in sorted(inputs):
        hashed.update(f"{name}{inputs[name].shape}".encode() + inputs[name].tobytes())
    return hashed.hexdigest()


def rank_of(inputs: Mapping[str, Any]) -> Iterator[float]:
    """Numbers to sort calls by, which rounding in an earlier model's outputs hardly moves."""
    arrays = [inputs[name] for name in sorted(inputs)]
    yield from (size for array in arrays for size in array.shape)
    for array in (array for array in arrays if array.dtype.kind in "biuf"):
        values = np.nan_to_num(array.reshape(-1).astype(np.float64), posinf=0, neginf=0)
        yield float((values * np.linspace(1, 2, values.size)).sum())
