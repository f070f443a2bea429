"""What is left of `--max-builds` and `--max-time`."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ort_harness.errors import OutOfTime

MOST_RESERVED = 0.25


class Budget:
    def __init__(self, max_builds: int | None, max_seconds: float | None) -> None:
        self.builds = 0
        self.max_seconds = math.inf if max_seconds is None else max_seconds
        self.is_limited = max_builds is not None or max_seconds is not None
        self._max_builds = math.inf if max_builds is None else max_builds
        self._end, self._reserved = time.monotonic() + self.max_seconds, 0.0

    @property
    def deadline(self) -> float:
        return self._end - self._reserved

    def reserve(self, seconds: float) -> None:
        """Keeps this time back from the search, as far as that is fair to it."""
        self._reserved = min(seconds, MOST_RESERVED * self.max_seconds)

    @property
    def builds_left(self) -> float:
        return self._max_builds - self.builds

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """Raises `OutOfTime` inside a block that has no clock of its own. Signals reach only the main thread."""
        if self.deadline == math.inf or threading.current_thread() is not threading.main_thread():
            yield
            return

        def interrupt(*_: object) -> None:
            raise OutOfTime

        previous = signal.signal(signal.SIGALRM, interrupt)
        try:
            signal.setitimer(signal.ITIMER_REAL, min(max(self.seconds_left, 0.001), 1e8))
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)
