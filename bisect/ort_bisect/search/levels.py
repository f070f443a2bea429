"""Estimates each measured candidate's level, with drift and outliers taken out.

    value = level of its candidate + level of its block + noise

Every block has a level of its own, so only values of one block are ever compared. Noise is a mixture, fitted by
expectation maximisation: mostly normal, sometimes far out, and then more often slow than fast.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ort_bisect.search.model import Block, Floats

FEWEST_SAMPLES = 3
"""Of a position, before its level bears an interval or a rank."""
SMALLEST_SPREAD = 0.003
OUTLIER_SPREAD = 0.15
FITTING_ROUNDS = 6
_RIDGE = 1e-9


@dataclass(frozen=True)
class Levels:
    positions: list[int]
    levels: Floats
    """Relative to the first position."""
    precision: Floats
    """The inverse covariance of `levels`, up to a common shift."""
    spread: float
    """The standard deviation of an ordinary process."""
    residuals: Floats
    samples: NDArray[np.intp]
    """How many processes each position has had."""

    def difference(self, older: int, newer: int) -> tuple[float, float]:
        """The change between two positions, and its standard error."""
        contrast = np.zeros(len(self.positions))
        contrast[self.positions.index(newer)] += 1
        contrast[self.positions.index(older)] -= 1
        variance = contrast[1:] @ np.linalg.solve(self.precision[1:, 1:], contrast[1:])
        return float(contrast @ self.levels), float(np.sqrt(variance))


def fit_levels(blocks: Sequence[Block], positions: list[int]) -> Levels:
    design = _Design(blocks, positions)
    # A mixture can settle on either of two modes. Start once from all values and once from the fast ones.
    plain = np.ones(len(design.values))
    fast = plain
    for _ in range(4):
        residuals = design.solve(fast)[2]
        fast = np.where(residuals > 0, 0.25, 0.75) / np.maximum(np.abs(residuals), SMALLEST_SPREAD)
    fits = [_fit_mixture(design, plain, robust_start=False), _fit_mixture(design, fast, robust_start=True)]
    return max(fits, key=lambda fit: fit[0])[1]


class _Design:
    def __init__(self, blocks: Sequence[Block], positions: list[int]) -> None:
        self.positions = positions
        column = {position: index for index, position in enumerate(positions)}
        owners = [column.get(p, -1) for block in blocks for p in block.positions * len(block.values)]
        usable = np.array(owners) >= 0
        self.values = np.concatenate([block.values.ravel() for block in blocks])[usable]
        self.owner = np.array(owners)[usable]
        sizes = [block.values.size for block in blocks]
        self.block = np.unique(np.repeat(np.arange(len(blocks)), sizes)[usable], return_inverse=True)[1]
        self.shape = (int(self.block[-1]) + 1, len(positions))
        self._cell = self.block * len(positions) + self.owner

    def solve(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Weighted least squares: the levels, their information per unit variance, and the residuals."""
        blocks, candidates = self.shape
        cells = np.bincount(self._cell, weights, blocks * candidates).reshape(self.shape)
        totals = cells.sum(axis=1)
        centred = self.values - (np.bincount(self.block, weights * self.values) / totals)[self.block]
        shares = cells / totals[:, None]
        information = np.diag(cells.sum(axis=0) + _RIDGE) - cells.T @ shares
        levels = np.zeros(candidates)
        levels[1:] = np.linalg.solve(information[1:, 1:], np.bincount(self.owner, weights * centred, candidates)[1:])
        return levels, information, centred - levels[self.owner] + (shares @ levels)[self.block]


def _fit_mixture(design: _Design, weights: Floats, *, robust_start: bool) -> tuple[float, Levels]:
    count, fitted = len(design.values), sum(design.shape) - 1
    # Fitted levels soak up noise, which leaves the residuals smaller than the noise itself.
    inflation = np.sqrt(count / max(count - fitted, 1))
    levels, information, residuals = design.solve(weights)
    sizes = np.abs(residuals)
    spread = inflation * (np.quantile(sizes, 0.6) / 0.84 if robust_start else np.sqrt(np.mean(sizes**2)))
    slow_share, fast_share = (0.15 if robust_start else 0.02), 0.01
    for _ in range(FITTING_ROUNDS):
        spread = max(spread, SMALLEST_SPREAD)
        far = max(OUTLIER_SPREAD, 4 * spread)
        ordinary = (1 - slow_share - fast_share) * np.exp(-0.5 * (residuals / spread) ** 2) / (spread * 2.507)
        # Twice a Cauchy density, thinned out where a value is too near to be told from an ordinary one.
        outlying = np.where(residuals > 0, slow_share, fast_share) * 2 / (np.pi * far * (1 + (residuals / far) ** 2))
        outlying *= 1 - np.exp(-((residuals / (3 * spread)) ** 2))
        density = ordinary + outlying
        trust = ordinary / density
        weights = trust + (1 - trust) * spread**2 / (far**2 + residuals**2)
        levels, information, residuals = design.solve(weights)
        freedom = max(trust.sum() - fitted, 1)
        spread = np.sqrt(trust @ residuals**2 / freedom)
        slow_share = ((1 - trust)[residuals > 0].sum() + 0.2) / (count + 5)
        fast_share = ((1 - trust)[residuals <= 0].sum() + 0.02) / (count + 5)
    # With few degrees of freedom the spread itself is uncertain, as in Student's t.
    spread = max(spread, SMALLEST_SPREAD) * (1 + 3 / freedom) ** 0.5
    score = np.log(density).sum() + fitted * np.log(spread)
    samples = np.bincount(design.owner, minlength=len(design.positions))
    return float(score), Levels(design.positions, levels, information / spread**2, float(spread), residuals, samples)
