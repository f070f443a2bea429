"""What is left of `--max-builds` and `--max-time`."""

import math
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ort_common.system.alarm import SIGNAL, set_alarm
from ort_harness.errors import OutOfTime

MOST_RESERVED = 0.25
"""The share of `--max-time` that may be kept from the search for the profiles that say why."""
CHECK_EVERY_SECONDS = 0.25
"""Waiting moves the deadline, so the first alarm may come early."""
SECONDS_TO_UNWIND = 2
"""Before the next alarm, for a block that catches the first and goes on."""


class Budget:
    def __init__(self, max_builds: int | None, max_seconds: float | None) -> None:
        self.builds = 0
        self.max_seconds = math.inf if max_seconds is None else max_seconds
        self.is_limited = max_builds is not None or max_seconds is not None
        self._max_builds = math.inf if max_builds is None else max_builds
        self._start, self._reserved = time.monotonic(), 0.0
        self._waited, self._most_work = 0.0, math.inf

    @property
    def deadline(self) -> float:
        return self._start + min(self.max_seconds - self._reserved, self._waited + self._most_work)

    @property
    def worked(self) -> float:
        """The seconds so far, without those spent waiting."""
        return time.monotonic() - self._start - self._waited

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """In the block, the time also runs out after this much further work."""
        outer, self._most_work = self._most_work, min(self._most_work, self.worked + seconds)
        try:
            yield
        finally:
            self._most_work = outer

    @contextmanager
    def waiting(self, at_most: float = math.inf) -> Iterator[None]:
        """For the machine or a download. The block's time is no work, and counts against `--max-time` alone."""
        outer, before = self._most_work, self.worked
        self._most_work = before + at_most
        try:
            yield
        finally:
            self._most_work, self._waited = outer, self._waited + self.worked - before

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
    def interrupting(self, grace: float = 0) -> Iterator[None]:
        """Raises `OutOfTime` inside a block that has no clock of its own, `grace` seconds after the deadline.

        Such blocks may be nested. Signals reach only the main thread.
        """
        if self.deadline == math.inf or threading.current_thread() is not threading.main_thread():
            yield
            return

        def interrupt(*_: object) -> None:
            if self.seconds_left + grace <= 0:
                set_alarm(SECONDS_TO_UNWIND, CHECK_EVERY_SECONDS)
                raise OutOfTime

        def report(lost: "sys.UnraisableHookArgs") -> None:
            """Python drops what is raised inside a `__del__`, and would print it. The next alarm raises it again."""
            if not isinstance(lost.exc_value, OutOfTime):
                outer_report(lost)

        outer_report, sys.unraisablehook = sys.unraisablehook, report
        outer_timer = set_alarm(0)
        outer_handler = signal.signal(SIGNAL, interrupt)
        try:
            set_alarm(min(max(self.seconds_left + grace, 0.001), 1e8), CHECK_EVERY_SECONDS)
            yield
        finally:
            set_alarm(0)
            signal.signal(SIGNAL, outer_handler)
            sys.unraisablehook = outer_report
            if outer_timer:
                set_alarm(CHECK_EVERY_SECONDS, CHECK_EVERY_SECONDS)
