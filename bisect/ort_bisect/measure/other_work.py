"""Notices other work on the cores that measure."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from ort_bisect.progress import Progress

SECONDS_TO_TELL = 2
BUSY_SHARE = 0.25


class OtherWork:
    def __init__(self, progress: Progress) -> None:
        self._progress, self._cores = progress, sorted(os.sched_getaffinity(0))
        self._seconds = self._taken = 0.0
        self._has_told = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Says so once, when other programs took much of the cores during such blocks."""
        started, before = time.monotonic(), self._taken_by_others()
        yield
        self._seconds += time.monotonic() - started
        self._taken += self._taken_by_others() - before
        if self._seconds < SECONDS_TO_TELL or self._has_told:
            return
        cores, self._seconds, self._taken = self._taken / self._seconds, 0, 0
        if cores >= BUSY_SHARE * len(self._cores):
            self._has_told = True
            self._progress.say(
                f"This machine is busy: other programs use {cores:.1f} of its {len(self._cores)} cores. "
                "Timings are noisier, so the answer may take longer than estimated."
            )

    def _taken_by_others(self) -> float:
        """In seconds, from an arbitrary start."""
        every = psutil.cpu_times(percpu=True)
        # Inside a container the cores may be numbered afresh.
        own = [every[core] for core in self._cores] if self._cores[-1] < len(every) else every
        return float(sum(each.user + each.nice + each.system + each.steal for each in own) - sum(os.times()[:4]))
