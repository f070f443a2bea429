"""Finds the end of warm-up, and the time per item after it."""

from __future__ import annotations

from typing import Any

import numpy as np

CHUNKS = 9


def warmup_items(durations: Any) -> int:
    """How many leading items to leave out: at least the first, which pays for lazy set-up.

    This is the marginal standard error rule: cut where the mean of the rest is best known. It works on logarithms
    with the top percent clipped, so that a late spike does not pass for warm-up.
    """
    logs = np.log(np.maximum(durations, 1.0))
    if len(logs) < 4:
        return min(1, len(logs) - 1)
    logs = np.minimum(logs, np.percentile(logs, 99))
    logs = logs - logs.mean()
    kept = np.arange(len(logs), 0, -1)
    sums, squares = np.cumsum(logs[::-1])[::-1], np.cumsum(logs[::-1] ** 2)[::-1]
    error = (squares - sums**2 / kept) / kept**2
    cut = 1 + int(np.argmin(error[1 : len(logs) * 3 // 4]))
    # Warm-up is slow. A start that was faster than the rest is noise, and stays.
    return cut if logs[:cut].mean() > logs[cut:].mean() else 1


def time_per_item(durations: Any) -> float:
    """The median over stretches of their mean: a cost that recurs counts, and a lone spike does not."""
    chunks = np.array_split(np.asarray(durations, float), min(CHUNKS, len(durations)))
    return float(np.median([chunk.mean() for chunk in chunks]))
