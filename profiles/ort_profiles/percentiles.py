"""How long calls and slices take, and which of them changed most between two sides."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ort_common.percentiles import percentiles
from ort_common.timed_calls import TimedCalls
from ort_profiles.records import Sample
from ort_profiles.slices import NODE_SUFFIX, Kind, Label, Profile

_WHOLE_STAGES = (Kind.RUN, Kind.STAGE)
_ITEM_KIND = "item"
_PURPOSES_BY_WEIGHT = ({"trend"}, {"confirm", "compare"}, {"ends", "search"})
"""Processes that only steer a search, and those of experiments, may be too short to warm up."""


class Source(StrEnum):
    TIMED = "timed"
    """The processes that a verdict rests on."""
    PROFILED = "profiled"
    """A profiler adds its own cost to both sides, which hides part of a change."""


@dataclass(frozen=True, kw_only=True)
class Percentiles:
    """The calls or slices of one name in one stage of one side. Times are in nanoseconds."""

    stage: str | None
    name: str
    category: str
    count: int
    total: int
    mean: float
    min: float
    p50: float
    p90: float | None = None
    p95: float | None = None
    p99: float | None = None
    """These three are None where there are too few to bear them."""
    max: float
    kind: str
    source: Source

    @property
    def key(self) -> tuple[Source, str | None, str, str]:
        """The same on both sides."""
        return self.source, self.stage, self.name, self.category

    @property
    def is_whole(self) -> bool:
        """Whether it covers a whole item, or a whole call of a stage."""
        return self.kind in (*_WHOLE_STAGES, _ITEM_KIND)


@dataclass(frozen=True)
class Wanted:
    """Which rows. None is any."""

    name: str | None = None
    """A row's, or a node's."""
    stage: str | None = None
    source: str | None = None
    warmup: bool = False
    """Whether it counts. Only profiles hold it."""

    def includes(self, name: str, stage: str | None) -> bool:
        return self.name in (None, name, name.removesuffix(NODE_SUFFIX)) and self.stage in (None, stage)


@dataclass(frozen=True)
class RowChange:
    """One row on two sides. A side that has nothing of that name has None."""

    before: Percentiles | None
    after: Percentiles | None
    added: float
    """The change in its median, times how often it runs in one call of its stage."""

    @property
    def either(self) -> Percentiles:
        row = self.before or self.after
        assert row
        return row


def of_timed_calls(samples: Sequence[Sample], wanted: Wanted) -> list[Percentiles]:
    """Of one side's processes, those that weigh most in a verdict, together: whole items first, then each stage."""
    if wanted.warmup or wanted.source == Source.PROFILED:
        return []
    by_name: defaultdict[tuple[str, str | None], list[TimedCalls]] = defaultdict(list)
    for sample in _weightiest(samples):
        for calls in sample.timed_calls:
            by_name[calls.span.value, calls.stage].append(calls)
    rows = []
    for (name, stage), own in by_name.items():
        label = Label(name, "Timed", Kind.STAGE, stage)
        durations = np.concatenate([each.durations for each in own])
        count, total = sum(each.count for each in own), sum(each.total for each in own)
        rows.append(_row(label, Source.TIMED, durations, count, total))
    return [row for row in rows if wanted.includes(row.name, row.stage)]


def _weightiest(samples: Sequence[Sample]) -> Sequence[Sample]:
    for purposes in _PURPOSES_BY_WEIGHT:
        if chosen := [each for each in samples if each.purpose in purposes and each.timed_calls]:
            return chosen
    return samples


def of_profile(profile: Profile, wanted: Wanted) -> list[Percentiles]:
    """One row for each name: whole runs and stages first, then by total time."""
    is_wanted = np.array([wanted.includes(label.name, label.stage) for label in profile.labels], dtype=bool)
    timings = profile.timings if wanted.warmup else profile.steady
    timings = timings.compress(is_wanted[timings["label"]])
    rows = []
    for _, group in profile.grouped(timings, lambda label: (label.stage, label.name, label.category)):
        durations, label = group["dur"].astype(np.float64), profile.labels[group["label"][0]]
        rows.append(_row(label, Source.PROFILED, durations, len(group), int(durations.sum())))
    return sorted(rows, key=lambda row: (not row.is_whole, -row.total))


def by_change(before: Sequence[Percentiles], after: Sequence[Percentiles]) -> list[RowChange]:
    """Whole items, then the timed stages, then profiled rows. In the last two, what changed most comes first."""
    first, second = ({row.key: row for row in side} for side in (before, after))
    cost_before, cost_after = _typical_costs(before), _typical_costs(after)
    changes = [
        RowChange(first.get(key), second.get(key), cost_after.get(key, 0) - cost_before.get(key, 0))
        for key in first | second
    ]
    items = [change for change in changes if change.either.kind == _ITEM_KIND]
    parts = [change for change in changes if change.either.kind != _ITEM_KIND]
    return items + sorted(parts, key=lambda change: (change.either.source != Source.TIMED, -abs(change.added)))


def _typical_costs(rows: Sequence[Percentiles]) -> dict[object, float]:
    """By a row's key, its time in one call of its stage. A node in a loop runs many times in that."""
    stage_calls = {row.stage: row.count for row in rows if row.is_whole and row.source == Source.PROFILED}
    costs: dict[object, float] = {}
    for row in rows:
        repeats = 1 if row.is_whole else row.count / stage_calls.get(row.stage, row.count)
        # A profile may begin or end in the middle of a call.
        costs[row.key] = row.p50 * (round(repeats) or repeats)
    return costs


def _row(label: Label, source: Source, durations: NDArray[Any], count: int, total: int) -> Percentiles:
    is_whole_item = source == Source.TIMED and label.stage is None
    found = {name: round(value, 1) for name, value in percentiles(durations, (50, 90, 95, 99)).items()}
    return Percentiles(
        stage=label.stage,
        name=label.name,
        category=label.category,
        count=count,
        total=total,
        mean=round(total / count, 1),
        min=float(durations.min()),
        max=float(durations.max()),
        kind=_ITEM_KIND if is_whole_item else label.kind,
        source=source,
        **found,
    )
