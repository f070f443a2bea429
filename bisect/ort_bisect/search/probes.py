"""Chooses which candidates inside a gap to build: those that tell the most for their cost."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ort_bisect.search.model import Build, Floats, Gap, Line, Observations

FAILURES_BEFORE_GIVING_UP = 16
PRIME_SUSPECT = 0.2
"""The share of the weight from which a commit is worth builds of its own."""
BROKEN_SHARE = 0.1
STRETCH_LENGTHS = np.array([0.5, 4, 16, 64, 256])


def bits(chances: Floats) -> Floats:
    """Each chance's term of the entropy."""
    return -chances * np.log2(np.where(chances > 0, chances, 1))


def halvings(weights: Floats) -> int:
    """The entropy of the weights."""
    return math.ceil(float(bits(weights / weights.sum()).sum()) - 1e-9)


def expected_builds(weights: Sequence[float], *, with_ends: bool) -> int:
    """Without the ends, a culprit still takes two builds."""
    ends = 2 if with_ends else 0
    return max(2, ends + halvings(np.array(weights))) if weights else 2


def buildable(gap: Gap, seen: Observations) -> NDArray[np.intp]:
    """The positions inside `gap` that are still worth a try."""
    older, newer = gap
    broken = {position for position in seen.untestable if older < position < newer}
    if len(broken) >= FAILURES_BEFORE_GIVING_UP and {older + 1, newer - 1} <= broken:
        return np.array([], np.intp)
    inside = np.arange(older + 1, newer)
    ruled_out = broken | seen.unaffordable | seen.same.keys()
    return inside[~np.isin(inside, list(ruled_out))] if ruled_out else inside


def choose_builds(line: Line, seen: Observations, gaps: Sequence[Gap], first: Sequence[int] = ()) -> Build:
    """Fill the slots: `first`, then running builds that still matter, then new ones, shared among the gaps."""
    chosen = [*first, *(p for p in sorted(seen.building) if p not in first and any(a < p < b for a, b in gaps))]
    for rank, gap in enumerate(gaps):
        share = -((len(chosen) - seen.slots) // (len(gaps) - rank))
        chosen += best_cuts(line, seen, gap, share, chosen)
    return Build(tuple(chosen), tuple(gaps))


def best_cuts(line: Line, seen: Observations, gap: Gap, count: int, taken: Sequence[int] = ()) -> list[int]:
    """Up to `count` positions that, with those `taken`, cut the gap into pieces of nearly equal weight."""
    older, newer = gap
    options = buildable(gap, seen)
    below = np.concatenate([[0], np.cumsum(line.weights[older:newer])]) / line.weights[older:newer].sum()
    worth = _chance_to_work(options, seen) / (line.costs[options] + 1)
    fixed = [older, *(position for position in taken if older < position < newer), newer]

    def best_beside(cuts: list[int]) -> int:
        edges = np.sort(cuts)
        after = np.searchsorted(edges, options)
        low, at, high = below[edges[after - 1] - older], below[options - older], below[edges[after] - older]
        gain = (bits(at - low) + bits(high - at) - bits(high - low) + 1e-12) * worth
        return int(options[np.argmax(np.where(edges[after] == options, -1, gain))])

    cuts: list[int] = []
    for _ in range(min(count, len(np.setdiff1d(options, fixed)))):
        cuts.append(best_beside(fixed + cuts))
    if len(cuts) == 1 and len(fixed) == 2:
        return [_beside_prime_suspect(line, gap, options) or cuts[0]]
    # Halving again and again is even only for 1, 3 or 7 cuts, so let each settle between its neighbours.
    for _ in range(3 * len(cuts) if len(cuts) > 1 else 0):
        for index in range(len(cuts)):
            cuts[index] = best_beside(fixed + cuts[:index] + cuts[index + 1 :])
    return cuts


def _beside_prime_suspect(line: Line, gap: Gap, options: NDArray[np.intp]) -> int | None:
    """A commit that holds much of the gap's weight, or its parent: whichever is likelier to clear it on its own.

    The other then compiles little, so the two cost less on average than a build in the middle and a way back.
    """
    shares = line.weights[gap[0] : gap[1]] / line.weights[gap[0] : gap[1]].sum()
    step = int(np.argmax(shares))
    parent, commit = gap[0] + step, gap[0] + step + 1
    in_order = (commit, parent) if shares[:step].sum() < shares[step + 1 :].sum() else (parent, commit)
    # Equals are better halved than tried in turn.
    is_prime = shares[step] >= PRIME_SUSPECT and np.isclose(shares, shares[step]).sum() == 1
    unbuilt = [position for position in in_order if position not in gap]
    return unbuilt[0] if is_prime and unbuilt and np.isin(unbuilt, options).all() else None


def _chance_to_work(options: NDArray[np.intp], seen: Observations) -> Floats:
    """Commits break alone or in stretches: a two-state Markov chain, its length scale learnt from the builds so far."""
    if not seen.untestable or not seen.ready:
        return np.ones(len(options))
    tried = np.array(sorted(seen.ready | seen.untestable))
    is_broken = np.isin(tried, list(seen.untestable))

    def transition(start: NDArray[np.bool_], end: NDArray[np.bool_], distance: NDArray[np.intp]) -> Floats:
        broken = BROKEN_SHARE + (start - BROKEN_SHARE) * np.exp(-np.abs(distance) / STRETCH_LENGTHS[:, None])
        return np.asarray(np.where(end, broken, 1 - broken))

    fit = transition(is_broken[:-1], is_broken[1:], np.diff(tried)).prod(axis=1) / np.sqrt(STRETCH_LENGTHS)
    after = np.searchsorted(tried, options).clip(1, len(tried) - 1)
    works, breaks = (
        transition(is_broken[after - 1], state, options - tried[after - 1])
        * transition(state, is_broken[after], tried[after] - options)
        for state in (np.zeros(len(options), bool), np.ones(len(options), bool))
    )
    return np.asarray(fit @ (works / (works + breaks)) / fit.sum())
