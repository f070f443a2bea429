"""Judges two candidates by paired differences, by a rule that stays valid however often it is consulted.

The two run in random order, so if the true change is c, each difference minus c is as likely to be positive as
negative, whatever the noise looks like. A gambler who bets a part of their wealth on each sign then plays a fair
game, and by Ville's inequality ever multiplies it by k with a chance of at most 1/k. Wealth is the evidence against c.

That takes eight pairs however large the change. `stands_apart` is the shorter way for two that do not overlap.
"""

import math
from enum import Enum
from functools import cache

import numpy as np

from ort_bisect.search.model import Answer, Floats, Found, Gap

PROOF = 100.0
HINT = 8.0
LAST_LOOK_RISK = 0.001
INTERVAL_RISK = 0.02
"""On each side of a 95% interval: a little under 2.5%, since the data also chose when to stop."""
MOST_PAIRS = 400
PAIRS_TO_SHOW_OPPOSITE = 40
LEAST_MARGIN = 0.05
MOST_ROUNDS_TO_STAND_APART = 16
RISK_OF_STANDING_APART = 1 / 250
"""Five rounds without overlap."""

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


class Judgement(Enum):
    """Its value is the answer for two candidates that stay so judged."""

    WORSE = Answer.STEPS
    SAME = Answer.NONE
    """Shown not to be worse by the smallest effect that counts."""
    BETTER = Answer.OPPOSITE
    UNDECIDED = Answer.OUT_OF_BUDGET
    TOO_NOISY = Answer.NOISY


def judge(differences: Floats, min_effect: float, needed: float = PROOF, most_pairs: int = MOST_PAIRS) -> Judgement:
    """Worse means: shown to exceed half of `min_effect`, and estimated at `min_effect` or more."""
    pairs = len(differences)
    if not pairs:
        return Judgement.UNDECIDED
    is_last_look = pairs >= most_pairs
    # The last look comes once, at a number fixed beforehand, so an ordinary test may have a say in it too.
    low, high = (is_last_look and interval(differences, LAST_LOOK_RISK)) or (-np.inf, np.inf)
    is_shown_worse = wealth(differences - min_effect / 2) >= needed or low > min_effect / 2
    if is_shown_worse and (centre(differences) >= min_effect or (is_last_look and high >= min_effect)):
        return Judgement.WORSE
    if wealth(min_effect - differences) < PROOF and high >= min_effect:
        return Judgement.TOO_NOISY if is_last_look else Judgement.UNDECIDED
    if centre(differences) > -min_effect:
        return Judgement.SAME
    if wealth(-differences - min_effect / 2) >= PROOF:
        return Judgement.BETTER
    return Judgement.SAME if pairs >= PAIRS_TO_SHOW_OPPOSITE or is_last_look else Judgement.UNDECIDED


def judge_rounds(before: Floats, after: Floats, min_effect: float, most_pairs: int = MOST_PAIRS) -> Judgement:
    """As `judge`, but sooner where the two sides stand apart."""
    if stands_apart(before, after, min_effect):
        return Judgement.WORSE
    if stands_apart(after, before, min_effect):
        return Judgement.BETTER
    return judge(after - before, min_effect, most_pairs=most_pairs)


def stands_apart(fast: Floats, slow: Floats, min_effect: float, risk: float = RISK_OF_STANDING_APART) -> bool:
    """Whether more of `fast` lie well below all of `slow` than chance would put there, if the two were alike.

    This is the precedence test. It asks nothing of the slowest processes, which is where noise shows.
    """
    rounds = len(fast)
    if not 0 < rounds <= MOST_ROUNDS_TO_STAND_APART:
        return False
    ahead = count_ahead(fast, slow, min_effect)
    return chance_ahead(ahead, rounds, rounds) <= risk and centre(slow - fast) >= min_effect


def count_ahead(fast: Floats, slow: Floats, min_effect: float) -> int:
    return int((fast < slow.min() - max(min_effect, LEAST_MARGIN)).sum())


def chance_ahead(ahead: int, own: int, others: int) -> float:
    """That the fastest `ahead` of all these processes are one side's own, in a random order."""
    return math.comb(own, ahead) / math.comb(own + others, ahead)


def wealth(excesses: Floats) -> float:
    """The evidence that these lie above zero."""
    growth = np.log1p(_STAKES * np.tanh(excesses[:, None] / _SCALES)).sum(axis=0)
    return float(_SHARES @ np.exp(np.minimum(growth, 100)))


def estimate(gap: Gap, differences: Floats) -> Found | None:
    return Found(gap, centre(differences), interval(differences)) if len(differences) else None


def estimate_between(gap: Gap, before: Floats, after: Floats) -> Found | None:
    return Found(gap, centre(after - before), interval_between(before, after)) if len(before) else None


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
