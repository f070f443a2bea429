"""Tells memory that keeps growing from warm-up, which ends, and from noise, which goes both ways."""

from __future__ import annotations

from collections.abc import Sequence

JUDGED_STRETCHES = 5
FEWEST_READINGS = 4
NOISE_BYTES = 2**14
NOISE_BYTES_PER_ITEM = 100
"""An allocator's own caches go on filling, by less than this, for some ten thousand items."""


def steady_growth(readings: Sequence[tuple[int, int]]) -> float:
    """Bytes an item in the middling one of the last stretches between readings. A reading is items done, and bytes."""
    if len(readings) < FEWEST_READINGS:
        return 0.0
    latest = readings[-JUDGED_STRETCHES - 1 :]
    slopes = sorted((after - before) / (end - start) for (start, before), (end, after) in zip(latest, latest[1:]))
    growth = slopes[(len(slopes) - 1) // 2]
    return growth if growth > max(NOISE_BYTES_PER_ITEM, NOISE_BYTES / (latest[-1][0] - latest[0][0])) else 0.0
