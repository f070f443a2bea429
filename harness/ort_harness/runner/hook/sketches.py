"""Weighted sums over the blocks of an array of floats, which stand for it where calls are matched."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .reports import quota

SKETCH_VALUES = int(quota("sketch_values"))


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
