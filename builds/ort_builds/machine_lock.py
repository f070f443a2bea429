"""Keeps this machine quiet while it is timed, across commands, caches and users.

Builds may run beside each other. Timing runs beside nothing.
"""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path


def building(on_wait: Callable[[], None] = lambda: None) -> AbstractContextManager[None]:
    return _held(fcntl.LOCK_SH, on_wait)


def timing(on_wait: Callable[[], None] = lambda: None) -> AbstractContextManager[None]:
    return _held(fcntl.LOCK_EX, on_wait)


@contextmanager
def _held(mode: int, on_wait: Callable[[], None]) -> Iterator[None]:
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
            fcntl.flock(file, mode)
        yield
