"""The relative differences between two arrays, each by the scale on which its value rounds.

Rounding errors grow with the terms of a sum and not with its result, so a value near zero has to be judged by the
values around it. But an array may mix quantities, as a detector's rows mix pixels with scores, and a large one must not
excuse the others. So a value's scale is the largest of:

- its own size;
- the array's ordinary size, up to 1;
- a size above 1 only as far as the values that moved bear it out.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]

_OUTLIER_OVER_MEDIAN = 30
_LARGEST_OVER_ORDINARY = 16
_SPREAD_OVER_LOWEST_DECILE = 8
"""As in a normal distribution around zero."""
_SPREAD_OVER_CHANNEL = 4
_ERROR_OVER_MEDIAN = 3
_FEWEST_WITNESSES = 4


def relative_differences(old: FloatArray, new: FloatArray, tolerance: float) -> FloatArray:
    """The arrays have one shape and finite values, of which some differ."""
    sizes, errors = np.maximum(np.abs(old), np.abs(new)), np.abs(new - old)
    borne_out = np.minimum(_size_of_moved(sizes, errors, tolerance), _size_of_channels(sizes))
    return np.asarray(errors / np.maximum(np.maximum(sizes, _ordinary_size(sizes)), borne_out))


def _ordinary_size(sizes: FloatArray) -> float:
    largest = float(sizes.max())
    # A mask's value may fill most of an array.
    others = sizes[(sizes > 0) & (sizes < largest)]
    limit = max(1, _OUTLIER_OVER_MEDIAN * float(np.median(others))) if others.size else largest
    return min(1, max(_root_mean_square(sizes[sizes <= limit]), min(1, largest) / _LARGEST_OVER_ORDINARY))


def _size_of_moved(sizes: FloatArray, errors: FloatArray, tolerance: float) -> float:
    """Their spread, if the array's small values fit one distribution with them or the errors are alike throughout."""
    moved = sizes[errors > 0]
    if moved.size < _FEWEST_WITNESSES:
        return 0
    fitting = _SPREAD_OVER_LOWEST_DECILE * _quantile(sizes[sizes > 0], 0.1)
    innocent = errors[(sizes > 0) & (errors <= tolerance * sizes)]
    if tolerance and innocent.size >= _FEWEST_WITNESSES:
        fitting = max(fitting, _ERROR_OVER_MEDIAN * _quantile(innocent, 0.5) / tolerance)
    return min(fitting, _root_mean_square(moved))


def _size_of_channels(sizes: FloatArray) -> FloatArray:
    """For each value, the least size among its row, its column and so on, where they hold enough values to tell."""
    least: NDArray[Any] = np.array(np.inf)
    for across in _all_axes_but_one(sizes):
        counts = np.count_nonzero(sizes, axis=across, keepdims=True)
        spread = np.sqrt(np.sum(sizes**2, axis=across, keepdims=True) / np.maximum(counts, 1))
        least = np.minimum(least, np.where(counts >= _FEWEST_WITNESSES, _SPREAD_OVER_CHANNEL * spread, np.inf))
    return least


def _all_axes_but_one(values: FloatArray) -> list[tuple[int, ...]]:
    axes = range(values.ndim)
    return [tuple(other for other in axes if other != axis) for axis in axes if values.shape[axis] > 1]


def _quantile(values: FloatArray, share: float) -> float:
    return float(np.quantile(values, share, method="lower"))


def _root_mean_square(values: FloatArray) -> float:
    return float(np.sqrt(np.mean(values**2)))
