"""Tells memory that keeps growing from warm-up, which ends, and from noise, which goes both ways.

A reading is the items done, and the bytes in use by then.
"""

from __future__ import annotations

from collections.abc import Sequence

JUDGED_STRETCHES = 5
"""Only the last stretches count, so that a cache which fills and then stops is no leak."""
FEWEST_READINGS = 4
NOISE_BYTES, RESIDENT_NOISE_BYTES = 2**14, 2**16
NOISE_BYTES_PER_ITEM = 100
"""An allocator's own caches go on filling, by less than this, for some ten thousand items."""


def host_leak(resident: Sequence[tuple[int, int]], allocated: Sequence[tuple[int, int]]) -> float:
    """Bytes an item.

    Resident memory shows a leak inside an arena, but misses one that fills pages which were freed before. With what
    `malloc` counts it is the other way round.
    """
    return max(even_growth(resident), steady_growth(allocated))


def steady_growth(readings: Sequence[tuple[int, int]]) -> float:
    """Bytes an item: the median over the last stretches between readings."""
    slopes, items = _last_slopes(readings)
    return _beyond_noise(slopes[(len(slopes) - 1) // 2], NOISE_BYTES / items)


def even_growth(readings: Sequence[tuple[int, int]]) -> float:
    """Bytes an item, if every stretch grows alike. Resident memory comes and goes by megabytes otherwise."""
    slopes, items = _last_slopes(readings)
    mean = sum(slopes) / len(slopes)
    return _beyond_noise(mean, RESIDENT_NOISE_BYTES / items) if slopes[0] > mean / 2 else 0.0


def _last_slopes(readings: Sequence[tuple[int, int]]) -> tuple[list[float], int]:
    """The last stretches' bytes an item in rising order, and how many items they cover."""
    if len(readings) < FEWEST_READINGS:
        return [0.0], 1
    latest = readings[-JUDGED_STRETCHES - 1 :]
    slopes = [(after - before) / (end - start) for (start, before), (end, after) in zip(latest, latest[1:])]
    return sorted(slopes), latest[-1][0] - latest[0][0]


def _beyond_noise(growth: float, noise: float) -> float:
    return growth if growth > max(noise, NOISE_BYTES_PER_ITEM) else 0.0
