"""Keeps this machine quiet while it is timed, across commands, caches and users.

Builds may run beside each other. Timing runs beside nothing.
"""

import fcntl
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path


class StillBusy(Exception):
    """The caller's deadline passed while another command held the machine."""


def building(on_wait: Callable[[], None] = lambda: None, deadline: float = math.inf) -> AbstractContextManager[None]:
    """`deadline` is on the clock of `time.monotonic`. Waiting past it raises `StillBusy`."""
    return _held(fcntl.LOCK_SH, on_wait, deadline)


def timing(on_wait: Callable[[], None] = lambda: None, deadline: float = math.inf) -> AbstractContextManager[None]:
    return _held(fcntl.LOCK_EX, on_wait, deadline)


@contextmanager
def _held(mode: int, on_wait: Callable[[], None], deadline: float) -> Iterator[None]:
    # Not under TMPDIR, which differs between the users and jobs that share a machine.
    path = Path(os.environ.get("ORT_BISECT_LOCK") or "/tmp/ort-bisect.lock")
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
        path.chmod(0o644)
    with path.open("rb") as file:
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            _wait_for_lock(os.dup(file.fileno()), mode, deadline)
        yield


def _wait_for_lock(duplicate: int, mode: int, deadline: float) -> None:
    """Polling would miss the short gaps between another search's blocks, so a thread waits in the kernel's queue.

    If the caller has given up and closed its file, the lock goes as soon as it comes.
    """

    def wait() -> None:
        try:
            fcntl.flock(duplicate, mode)
        finally:
            os.close(duplicate)

    waiter = threading.Thread(target=wait, daemon=True)
    waiter.start()
    waiter.join(min(deadline - time.monotonic(), threading.TIMEOUT_MAX))
    if waiter.is_alive():
        raise StillBusy("the time ran out while another search or build held this machine")
