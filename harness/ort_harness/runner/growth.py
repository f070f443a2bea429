"""Tells memory that keeps growing from warm-up, which ends, and from noise, which goes both ways."""

from __future__ import annotations

from collections.abc import Sequence

JUDGED_STRETCHES = 5
FEWEST_READINGS = 4
NOISE_BYTES, NOISE_BYTES_PER_ITEM = 2**13, 100
"""An allocator's own caches go on filling, by less than this, for some ten thousand items."""


def steady_growth(readings: Sequence[tuple[int, int]]) -> float:
    """Bytes an item, if most of the last stretches between readings grew. A reading is items done, and bytes in use."""
    latest = readings[-JUDGED_STRETCHES - 1 :]
    stretches = [(after - before, end - start) for (start, before), (end, after) in zip(latest, latest[1:])]
    slopes = sorted(
        grown / items if grown > max(NOISE_BYTES, NOISE_BYTES_PER_ITEM * items) else 0.0 for grown, items in stretches
    )
    return slopes[(len(slopes) - 1) // 2] if len(readings) >= FEWEST_READINGS else 0.0
