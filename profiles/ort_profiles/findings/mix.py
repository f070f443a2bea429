"""Where shapes change from item to item, items are compared only with those of the same shapes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ort_profiles.slices import Integers, Kind, Profile

LEAST_SHARED = 0.5
"""Of one side's items, and of their time. If less has its like on the other side, the whole mix is averaged."""
_LEFT_OUT = -1


@dataclass(frozen=True, eq=False)
class Mix:
    groups: Integers
    """For each of a stage's items, the number of its group of like items."""
    weights: NDArray[np.float64]
    """Each group's share of the items, the same on both sides."""

    @classmethod
    def whole(cls, items: int) -> Self:
        """A mix in which each item is a group, which makes any quantile the mean."""
        return cls(np.arange(items), np.full(items, 1 / items))

    def quantile(self, by_item: NDArray[np.float64], share: float) -> float:
        """The weighted mean of the groups' quantiles."""
        kept = self.groups != _LEFT_OUT
        values, groups = by_item[kept], self.groups[kept]
        counts = np.bincount(groups)
        positions = np.cumsum(counts) - counts + share * (counts - 1)
        return float(self.weights @ np.interp(positions, np.arange(len(values)), values[np.lexsort((values, groups))]))


def mixes(good: Profile, good_stage: str | None, bad: Profile, stage: str | None) -> tuple[Mix, Mix] | None:
    """Each side's items, grouped by the shapes of the operator that matches best. None if shapes never change."""
    before, after = _shapes_by_item(good, good_stage), _shapes_by_item(bad, stage)
    varying = [keys for side in (before, after) for keys in side.values() if np.any(keys != keys[0])]
    if not (varying and before and after):
        return None
    pairs = [(before[op_type], after[op_type]) for op_type in before if op_type in after]
    pairs = [pair for pair in pairs if any(np.any(keys != keys[0]) for keys in pair)]
    if pairs:
        sides = max(pairs, key=lambda pair: len(np.intersect1d(*pair)))
        shared = np.intersect1d(*sides)
        groups = [np.where(np.isin(keys, shared), np.searchsorted(shared, keys), _LEFT_OUT) for keys in sides]
        if max(_shared_part(good, good_stage, groups[0]), _shared_part(bad, stage, groups[1])) >= LEAST_SHARED:
            both = np.concatenate(groups)
            counts = np.bincount(both[both != _LEFT_OUT])
            return Mix(groups[0], counts / counts.sum()), Mix(groups[1], counts / counts.sum())
    return Mix.whole(len(next(iter(before.values())))), Mix.whole(len(next(iter(after.values()))))


def _shared_part(profile: Profile, stage: str | None, groups: Integers) -> float:
    runs = profile.select(Kind.RUN, where=lambda label: label.stage == stage)
    times = np.bincount(np.unique(runs["item"], return_inverse=True)[1], runs["dur"] + 1)
    return float(min(np.mean(groups != _LEFT_OUT), np.average(groups != _LEFT_OUT, weights=times)))


def _shapes_by_item(profile: Profile, stage: str | None) -> dict[str | None, Integers]:
    """By operator type, a number for each item that is equal where its nodes had equal inputs."""
    items = np.unique(profile.select(Kind.RUN, where=lambda label: label.stage == stage)["item"])
    if not len(items):
        return {}
    nodes = profile.select(Kind.NODE, where=lambda label: label.stage == stage and bool(label.shape))
    nodes = nodes[np.isin(nodes["item"], items)]
    hashes = np.array([hash(label.shape) for label in profile.labels])
    keys = {}
    for op_type, own in profile.grouped(nodes, lambda label: label.op_type):
        keys[op_type] = np.zeros(len(items), np.int64)
        np.add.at(keys[op_type], np.searchsorted(items, own["item"]), hashes[own["label"]])
    return keys
