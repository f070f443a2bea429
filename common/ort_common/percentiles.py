"""Percentiles, given only where there are enough values to bear them."""

import math

import numpy as np
from numpy.typing import ArrayLike


def fewest_for(percent: int) -> int:
    """How many values put one beyond the percentile: a p90 takes 10, and a p99 takes 100. One has a median."""
    return 1 if percent <= 50 else math.ceil(100 / (100 - percent))


def percentiles(values: ArrayLike, percents: tuple[int, ...] = (50, 90, 99)) -> dict[str, float]:
    """By names such as `p90`, those that the values bear. They are interpolated linearly."""
    borne = [percent for percent in percents if np.size(values) >= fewest_for(percent)]
    found = np.percentile(np.asarray(values, float), borne).tolist() if borne else []
    return {f"p{percent}": value for percent, value in zip(borne, found, strict=True)}
