"""How long slices take."""

from dataclasses import dataclass

import numpy as np

from ort_profiles.slices import NODE_SUFFIX, Kind, Label, Profile

_WHOLE_ITEMS = (Kind.RUN, Kind.STAGE)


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
    p90: float
    p95: float
    p99: float
    max: float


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
        figures = np.percentile(durations, [0, 50, 90, 95, 99, 100]).round(1).tolist()
        total = int(durations.sum())
        row = Percentiles(profile.name, *key, len(group), total, round(total / len(group), 1), *figures)
        rows.append((profile.labels[group["label"][0]].kind not in _WHOLE_ITEMS, -total, len(rows), row))
    return [row for *_, row in sorted(rows)]
