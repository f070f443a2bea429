"""What Linux and macOS have in common."""

from __future__ import annotations

import sys

assert sys.platform != "win32"

import os
from collections.abc import Callable

from .unmocked import real

ASKS, ANSWERS = "asks", "answers"


def after_fork(in_child: Callable[[], None]) -> None:
    os.register_at_fork(after_in_child=in_child)


def ask_for_turn(seat: str, message: bytes) -> None:
    """Returns when the parent answers. `seat` is the folder of two pipes."""
    # Opened each time, since a program may close descriptors that it does not know.
    with real.open(f"{seat}/{ASKS}", "r+") as asks, real.open(f"{seat}/{ANSWERS}", "r+") as answers:
        asks.write(message)
        answers.read(1)
