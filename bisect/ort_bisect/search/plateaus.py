"""Splits a line into stretches of one level, from as little as one process a candidate.

Noise mostly adds time. So a candidate is known by its fastest processes, one that is slower than its neighbours may
be a fluke, and one that is faster is not.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ort_bisect.search.model import Block, Floats, Found

LEAST_SPREAD = 0.012
MOST_SPREAD, MOST_SPREAD_PER_CHANGE = 0.06, 1 / 6
"""The larger holds. A few processes that swing must not hide the very change that they show."""
# These are minus the logarithm of a chance.
COST_OF_A_FLUKE = 4.0
COST_OF_A_CHANGE = 5.0
COST_OF_A_USUAL_FLUKE = 0.7
WIDE_SWING = 0.26
"""Once one candidate's processes have been 1.3 times apart, a single slow process means little."""


@dataclass(frozen=True)
class Plateaus:
    values: dict[int, list[float]]
    """By position."""
    spread: float
    """The standard deviation of an ordinary process."""
    swing: float
    """The most by which two processes of one candidate differ."""
    changes: list[Found]
    """From each stretch to the next, oldest first."""
    heights: dict[int, float]
    """By position: its own level, above that of the first."""

    @property
    def overall(self) -> float:
        return self.heights[max(self.heights)]


def find_plateaus(blocks: Sequence[Block], positions: Sequence[int], seams: Sequence[int]) -> Plateaus:
    """What changes at a seam is taken out."""
    taken: defaultdict[int, list[float]] = defaultdict(list)
    for block in blocks:
        for position, column in zip(block.positions, block.values.T, strict=True):
            taken[position] += column.tolist()
    values = {position: taken[position] for position in positions}
    is_seam = np.isin(positions[1:], seams)
    spread = _spread(list(values.values()), is_seam)
    fastest = [np.median([v for v in each if v < min(each) + 3 * spread]) for each in values.values()]
    heights = np.concatenate([[0], np.cumsum(np.diff(fastest) * ~is_seam)])

    above = (heights[:, None] - heights) / spread
    counts = np.array([[len(each)] for each in values.values()])
    # Releases differ a little among themselves, so more than two processes tell no more of a stretch's level.
    ordinary = np.minimum(counts, 2) * above**2 / 2
    swing = max(max(each) - min(each) for each in values.values())
    flukes = np.where((counts == 1) & (swing > WIDE_SWING), COST_OF_A_USUAL_FLUKE, COST_OF_A_FLUKE * counts)
    costs = np.where(above > 0, np.minimum(ordinary, flukes), ordinary)
    levels = heights[_cheapest_path(costs, np.where(is_seam, np.inf, COST_OF_A_CHANGE))]
    changes = [
        Found(gap, change, (change - 3 * spread, change + 3 * spread), confirmed=False)
        for gap, change in zip(pairwise(positions), np.diff(levels).tolist(), strict=True)
        if change
    ]
    return Plateaus(values, spread, swing, changes, dict(zip(positions, heights.tolist(), strict=True)))


def _spread(values: list[list[float]], is_seam: NDArray[np.bool_]) -> float:
    """From repeats and from neighbours. Steps and flukes are among the larger differences, so it asks the smaller."""
    rises = np.diff([min(each) for each in values])[~is_seam]
    differences = np.abs(np.concatenate([rises, *map(np.diff, values)]))
    most = max(MOST_SPREAD, MOST_SPREAD_PER_CHANGE * abs(rises.sum()))
    return float(np.clip(np.quantile(differences, 0.35) / 0.64, LEAST_SPREAD, most))


def _cheapest_path(costs: Floats, costs_of_changing: Floats) -> list[int]:
    """Viterbi's algorithm: a column of `costs` for each row."""
    totals, origins = costs[0], []
    for row, changing in zip(costs[1:], costs_of_changing, strict=True):
        changed = totals.min() + changing
        origins.append(np.where(totals <= changed, np.arange(len(totals)), totals.argmin()))
        totals = np.minimum(totals, changed) + row
    path = [int(totals.argmin())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return path[::-1]
