"""What Windows and macOS do in place of what only Linux offers."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable

from .unmocked import appending, real


class Peak:
    """The peak of memory, on a system that cannot reset its own. One below the forgotten peak goes unseen."""

    def __init__(self, highest: Callable[[], int], resident: Callable[[], int]) -> None:
        self._highest, self._resident, self._forgotten = highest, resident, 0

    def read(self) -> int:
        highest = self._highest()
        return highest if highest > self._forgotten else self._resident()

    def forget(self) -> None:
        self._forgotten = self._highest()


def share_clock(of_system: Callable[[], int]) -> None:
    """Before Python 3.10, `perf_counter` starts anew in each process, and the parent could not read its times."""
    if sys.version_info < (3, 10):
        counter = time.perf_counter_ns
        of_system()  # A first call is slow.
        offset = of_system() - counter()
        real.now = lambda: counter() + offset


def grow_by_small_pages() -> None:
    pass


def arguments() -> list[str]:
    """Empty before Python 3.10."""
    return getattr(sys, "orig_argv", [])


def core_count() -> int:
    return os.cpu_count() or 1


def ran_and_waited(thread: int | None = None) -> tuple[int, int]:
    return 0, 0


def cpu_clock_of_other_threads() -> Callable[[], int]:
    return time.process_time_ns


def extend_file(descriptor: int, start: int, size: int) -> None:
    """The file is open for appending, so what another thread has written stays."""
    with appending:
        while (lacking := start + size - real.fstat(descriptor).st_size) > 0:
            real.write(descriptor, bytes(lacking))
