"""How far rounding alone moves a model's outputs: a second session does the same sums in another order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

NUDGE = 1e-6


def rounding_errors(outputs: dict[str, Any], unoptimised: Any, feeds: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """For each output that is rounded, the difference in each value and its size, stacked."""
    others = unoptimised.run(list(outputs), {name: _nudged(values) for name, values in feeds.items()})
    for (name, one), other in zip(outputs.items(), others):
        is_rounded = isinstance(one, np.ndarray) and (one.dtype.kind == "f" or one.dtype in (np.int8, np.uint8))
        if is_rounded and one.shape == np.shape(other):
            values = one.astype(np.float32)
            yield name, np.nan_to_num(np.abs([values - other, values]), posinf=0)


def _nudged(values: Any) -> Any:
    """Whole numbers may be sizes or flags, and stay."""
    if not isinstance(values, np.ndarray) or values.dtype != np.float32:
        return values
    factors = 1 + np.random.RandomState(0).uniform(-NUDGE, NUDGE, values.shape)
    return np.where(values == np.round(values), values, values * factors).astype(np.float32)
