"""Finds the end of warm-up, and the time per item after it."""

from __future__ import annotations

from typing import Any

import numpy as np

SLEEPS = "sleeps"
"""Among the figures of a process whose function stage sleeps."""
DURATIONS_FILE = "durations.npy"
"""A row for the steady items' times, one for their latencies, and one for each stage's calls."""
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
    sums, squares = _sums_to_the_end(logs), _sums_to_the_end(logs**2)
    error = (squares - sums**2 / kept) / kept**2
    cut = 1 + int(np.argmin(error[1 : len(logs) * 3 // 4]))
    # Warm-up is slow. A start that was faster than the rest is noise, and stays.
    return cut if logs[:cut].mean() > logs[cut:].mean() else 1


def _sums_to_the_end(values: Any) -> Any:
    """For each place, the sum of the values from there on."""
    return np.flip(np.cumsum(np.flip(values)))


def by_pass(durations: Any, warmup: int, length: int) -> Any:
    """The mean item of each whole pass, so that every input and every reload counts, slow or quick."""
    passes = max(1, (len(durations) - warmup) // length)
    return np.reshape(durations[-passes * length :], (passes, length)).mean(axis=1)


def time_per_item(durations: Any, burst: int = 1) -> float:
    """The time per item, such that a cost which recurs counts, but a lone spike does not.

    The typical item gives a floor. Items may leave a pipeline in bursts, so that is judged over `burst` in a row.
    What the mean adds to it counts if it recurs in most stretches of the run.
    """
    durations = np.asarray(durations, float)
    burst = min(burst, len(durations))
    typical = np.median(np.convolve(durations, np.ones(burst) / burst, "valid"))
    recurring = np.median([chunk.mean() for chunk in np.array_split(durations, min(CHUNKS, len(durations)))])
    return float(max(typical, min(recurring, durations.mean())))


def shortened_to(total: float, durations: Any) -> Any:
    """The durations, with the longest cut to one length so that all add up to `total` at most.

    A wait for a core is known only for a whole batch. It takes milliseconds, so it lies in the longest calls.
    """
    ordered = np.sort(durations)
    shorter = np.cumsum(ordered) - ordered
    return np.minimum(durations, np.max((total - shorter) / np.arange(len(ordered), 0, -1)))


def cpu_per_item(readings: list[tuple[int, int]], start: int, end: int) -> float:
    """CPU time per item from item `start` to `end`, or over the whole run if too few readings lie between them.

    A reading is the items finished, and the CPU time used by then.
    """
    items = readings[-1][0]
    steady = [each for each in readings[1:] if start <= each[0] <= end]
    if not steady or steady[-1][0] - steady[0][0] < items / 2:
        steady = readings
    return (steady[-1][1] - steady[0][1]) / (steady[-1][0] - steady[0][0])
