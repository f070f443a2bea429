"""How long slices take."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ort_profiles.slices import NODE_SUFFIX, Kind, Label, Profile

_WHOLE_ITEMS = (Kind.RUN, Kind.STAGE)
_TAILS = (90, 95, 99)


@dataclass(frozen=True)
class Percentiles:
    """The slices of one name in one stage of one profile. Times are in nanoseconds."""

    profile: str
    stage: str | None
    name: str
    category: str
    count: int
    total: int
    mean: float
    min: float
    p50: float
    p90: float | None
    p95: float | None
    p99: float | None
    """These three are None where there are too few slices to bear them."""
    max: float


def bears(count: int, percent: int) -> bool:
    """Whether so many values put one beyond the percentile: a p90 takes 10, and a p99 takes 100. Any have a median."""
    return percent <= 50 or count * (100 - percent) >= 100


def percentile(values: ArrayLike, percent: int) -> float | None:
    """None if there are too few values to bear it."""
    return float(np.percentile(np.asarray(values, float), percent)) if bears(np.size(values), percent) else None


def percentiles(
    profile: Profile, *, name: str | None = None, stage: str | None = None, warmup: bool = False
) -> list[Percentiles]:
    """One row for each name: whole runs and stages first, then by total time. `name` is a slice's or a node's."""

    def is_wanted(label: Label) -> bool:
        return name in (None, label.name, label.name.removesuffix(NODE_SUFFIX)) and stage in (None, label.stage)

    wanted = np.array([is_wanted(label) for label in profile.labels], dtype=bool)[profile.timings["label"]]
    timings = profile.timings.compress(wanted if warmup else wanted & (profile.timings["warmup"] == 0))
    rows: list[tuple[bool, int, int, Percentiles]] = []
    for key, group in profile.grouped(timings, lambda label: (label.stage, label.name, label.category)):
        durations = group["dur"].astype(np.float64)
        count, total = len(group), int(durations.sum())
        least, median, *tails, most = np.percentile(durations, [0, 50, *_TAILS, 100]).round(1).tolist()
        p90, p95, p99 = (each if bears(count, percent) else None for percent, each in zip(_TAILS, tails, strict=True))
        mean = round(total / count, 1)
        row = Percentiles(profile.name, *key, count, total, mean, least, median, p90, p95, p99, most)
        rows.append((profile.labels[group["label"][0]].kind not in _WHOLE_ITEMS, -total, len(rows), row))
    return [row for *_, row in sorted(rows)]
