"""Lets a process write its profiles before it is terminated. Windows has no signal for that, so files stand in."""

from __future__ import annotations

import _thread
from collections.abc import Callable
from contextlib import suppress

from .system import append_to_file, real

LISTENING, ASKED = ".listening", ".asked"
POLL_SECONDS, MOST_POLLS = 0.05, 100


def listen(folder: str, finish: Callable[[], None]) -> None:
    stem = f"{folder}/{real.getpid()}"

    def wait() -> None:
        while real.access(stem + LISTENING, 0):
            real.sleep(POLL_SECONDS)
        finish()
        with suppress(OSError):
            real.unlink(stem + ASKED)

    append_to_file(stem + LISTENING)
    _thread.start_new_thread(wait, ())


def ask(folder: str, pid: int) -> None:
    """Returns when that process has finished, or at once if it does not listen."""
    stem = f"{folder}/{pid}"
    with suppress(OSError):
        real.rename(stem + LISTENING, stem + ASKED)
    for _ in range(MOST_POLLS):
        if real.access(stem + ASKED, 0):
            real.sleep(POLL_SECONDS)
