"""Keeps this machine quiet while it is timed, across commands, caches and users.

Builds may run beside each other. Timing runs beside nothing.
"""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from ort_common.system.files import folder_of_all_users, lock
from ort_common.system.processes import LONGEST_WAIT_SECONDS


class StillBusy(Exception):
    """The caller's deadline passed while another command held the machine."""


def building(on_wait: Callable[[], None] = lambda: None, deadline: float = math.inf) -> AbstractContextManager[None]:
    """`deadline` is on the clock of `time.monotonic`. Waiting past it raises `StillBusy`."""
    return _held(on_wait, deadline, shared=True)


def timing(on_wait: Callable[[], None] = lambda: None, deadline: float = math.inf) -> AbstractContextManager[None]:
    return _held(on_wait, deadline, shared=False)


@contextmanager
def _held(on_wait: Callable[[], None], deadline: float, *, shared: bool) -> Iterator[None]:
    # Not under TMPDIR, which differs between the users and jobs that share a machine.
    path = Path(os.environ.get("ORT_BISECT_LOCK") or folder_of_all_users() / "ort-bisect.lock")
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
        path.chmod(0o644)
    with path.open("rb") as file:
        try:
            lock(file.fileno(), shared=shared, wait=False)
        except BlockingIOError:
            on_wait()
            _wait_for_lock(os.dup(file.fileno()), deadline, shared=shared)
        yield


def _wait_for_lock(duplicate: int, deadline: float, *, shared: bool) -> None:
    """Polling would miss the short gaps between another search's blocks, so a thread waits in the kernel's queue.

    If the caller has given up and closed its file, the lock goes as soon as it comes.
    """

    def wait() -> None:
        try:
            lock(duplicate, shared=shared)
        finally:
            os.close(duplicate)

    waiter = threading.Thread(target=wait, daemon=True)
    waiter.start()
    while waiter.is_alive() and (left := deadline - time.monotonic()) > 0:
        waiter.join(min(left, LONGEST_WAIT_SECONDS))
    if waiter.is_alive():
        raise StillBusy("the time ran out while another search or build held this machine")
