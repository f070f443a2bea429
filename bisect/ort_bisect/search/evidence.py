"""The tests and estimates behind `comparison.py`. The tests stay valid however often they are consulted.

The two run in random order, so if the true change is c, each difference minus c is as likely to be positive as
negative, whatever the noise looks like. A gambler who bets a part of their wealth on each sign then plays a fair
game, and by Ville's inequality ever multiplies it by k with a chance of at most 1/k. Wealth is the evidence against c.

That takes eight pairs however large the change. The precedence test is the shorter way for two that do not overlap.
"""

import math
from functools import cache

import numpy as np

from ort_bisect.search.model import Floats

INTERVAL_RISK = 0.02
"""On each side of a 95% interval: a little under 2.5%, since the data also chose when to stop."""
_FAR, _PRECISION = 2, 1e-4
SHARE_OF_RISK_PER_LOOK = 0.4
"""The precedence test is asked after every round, and its chances of a false alarm add up."""

# A bet is stake * tanh(difference / scale). Wealth starts shared among these, so that no noise level is assumed.
_STAKES, _SCALES, _SHARES = np.array(
    [
        (0.99, 0.002, 0.30),
        (0.95, 0.015, 0.25),
        (0.90, 0.05, 0.15),
        (0.50, 0.02, 0.10),
        (0.80, 0.15, 0.08),
        (0.80, 0.40, 0.07),
        (0.15, 0.10, 0.05),
    ]
).T


def lies_above_zero(values: Floats, risk: float) -> bool:
    """The betting test."""
    growth = np.log1p(_STAKES * np.tanh(values[:, None] / _SCALES)).sum(axis=0)
    wealth = _SHARES @ np.exp(np.minimum(growth, 100))
    return bool(wealth >= 1 / risk)


def betting_bound(values: Floats, risk: float) -> float:
    """The largest number that the betting test shows these to lie above."""
    low, high = values.min() - _FAR, values.max()
    if not lies_above_zero(values - low, risk):
        return -math.inf
    while high - low > _PRECISION:
        middle = (low + high) / 2
        low, high = (middle, high) if lies_above_zero(values - middle, risk) else (low, middle)
    return float(low)


def precedence_bound(fast: Floats, slow: Floats, risk: float, *, of_all: bool = False) -> float:
    """The precedence test: the largest gap by which more of `fast` lie below all of `slow` than chance would put there.

    It asks nothing of the slowest processes, which is where noise shows, unless it is `of_all`. The two may differ in
    number.
    """
    for ahead in range(len(fast) if of_all else 1, len(fast) + 1):
        if math.comb(len(fast), ahead) / math.comb(len(fast) + len(slow), ahead) <= SHARE_OF_RISK_PER_LOOK * risk:
            return float(slow.min() - np.sort(fast)[ahead - 1])
    return -math.inf


def interval_between(before: Floats, after: Floats) -> tuple[float, float] | None:
    """For four or five rounds it is Mann and Whitney's: from the least difference of any two to the greatest."""
    if len(before) in (4, 5):
        return float(after.min() - before.max()), float(after.max() - before.min())
    return interval(after - before)


def centre(differences: Floats) -> float:
    """The Hodges-Lehmann estimate: nearly as sharp as the mean, and unmoved by spikes."""
    return float(np.median(_pairwise_means(differences)))


def interval(differences: Floats, risk: float = INTERVAL_RISK) -> tuple[float, float] | None:
    """Wilcoxon's interval, which assumes only the same symmetry. None below six pairs, where there is none."""
    rank = _signed_rank_cutoff(len(differences), risk)
    if rank < 0:
        return None
    means = np.sort(_pairwise_means(differences))
    return float(means[rank]), float(means[-1 - rank])


def _pairwise_means(values: Floats) -> Floats:
    first, second = np.triu_indices(len(values))
    return (values[first] + values[second]) / 2


@cache
def _signed_rank_cutoff(pairs: int, risk: float) -> int:
    chances = np.zeros(pairs * (pairs + 1) // 2 + 1)
    chances[0] = 1
    for rank in range(1, pairs + 1):
        chances = (chances + np.roll(chances, rank)) / 2
    return int(np.searchsorted(np.cumsum(chances), risk, side="right")) - 1
