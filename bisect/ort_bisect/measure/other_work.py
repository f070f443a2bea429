"""Notices other work on the cores that measure."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from ort_bisect.progress import Progress
from ort_common.system import IS_LINUX
from ort_common.system.cores import busy_seconds, own_seconds, usable_cores

FIRST_LOOK_SECONDS = 0.05
SECONDS_TO_JUDGE = 0.5
SECONDS_TO_TELL = 2
BUSY_SHARE = 0.25


class OtherWork:
    def __init__(self, progress: Progress) -> None:
        self._progress, self._cores = progress, usable_cores()
        self._seconds = self._taken = self._busy_seconds = 0.0
        self._is_busy: bool | None = None

    def is_busy(self) -> bool:
        """Whether other programs took much of the cores when this last watched.

        Only Linux says how long a process waited for a core, so elsewhere nothing could be done about it.
        """
        if self._is_busy is None:
            with self.watching():
                time.sleep(FIRST_LOOK_SECONDS)
        return IS_LINUX and bool(self._is_busy)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """No child process may outlast the block. Says so once, when the machine has been busy for a while."""
        started, before = time.perf_counter(), self._taken_by_others()
        yield
        self._seconds += time.perf_counter() - started
        self._taken += self._taken_by_others() - before
        if self._seconds < SECONDS_TO_JUDGE and self._is_busy is not None:
            return
        seconds, cores = self._seconds, self._taken / self._seconds
        self._is_busy, self._seconds, self._taken = cores >= BUSY_SHARE * len(self._cores), 0, 0
        had_told = self._busy_seconds >= SECONDS_TO_TELL
        self._busy_seconds += seconds if self._is_busy else 0
        if self._busy_seconds >= SECONDS_TO_TELL and not had_told:
            self._progress.say(
                f"This machine is busy: other programs use {cores:.1f} of its {len(self._cores)} cores. "
                "The answer will take longer than estimated."
            )

    def _taken_by_others(self) -> float:
        """In seconds, from an arbitrary start."""
        return busy_seconds(self._cores) - own_seconds()
