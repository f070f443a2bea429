"""Percentiles, given only where there are enough values to bear them."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray


def fewest_for(percent: int) -> int:
    """How many values put one beyond the percentile: a p90 takes 10, and a p99 takes 100. One has a median."""
    return 1 if percent <= 50 else math.ceil(100 / (100 - percent))


def percentiles(values: ArrayLike, percents: tuple[int, ...] = (50, 90, 99)) -> dict[str, float]:
    """By names such as `p90`, those that the values bear. They are interpolated linearly."""
    ordered = np.sort(np.asarray(values, float))
    borne = [percent for percent in percents if len(ordered) >= fewest_for(percent)]
    return {f"p{percent}": quantile_of_sorted(ordered, percent / 100) for percent in borne}


def quantile_of_sorted(ordered: NDArray[np.float64], share: float) -> float:
    """As `np.quantile`, which takes fifty times as long on the few values that each of thousands of nodes has."""
    rank = share * (len(ordered) - 1)
    below, above = ordered.item(math.floor(rank)), ordered.item(math.ceil(rank))
    return below + (above - below) * (rank % 1)
