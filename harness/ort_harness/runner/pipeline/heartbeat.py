"""A mapped file through which the parent sees which stage is at work, even when this process is stuck or dead."""

from __future__ import annotations

import mmap
from pathlib import Path

FILE = "heartbeat"
WORDS = 2
"""For each caller of each stage: its thread's id, and a count that is odd while it is at work."""


class Heartbeat:
    def __init__(self, folder: Path, caller: int) -> None:
        with (folder / FILE).open("r+b") as file:
            self._words = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")[WORDS * caller : WORDS * (caller + 1)]

    def claim(self, thread: int) -> None:
        self._words[0] = thread

    def beat(self) -> None:
        self._words[1] += 1

    def idle(self) -> None:
        """Waiting on purpose is no hang."""
        self._words[1] += 2
