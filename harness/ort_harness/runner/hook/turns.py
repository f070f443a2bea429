"""Hands the machine to another process between two calls, once this one's turn is over. The shim does the same."""

from __future__ import annotations

import threading
from contextlib import suppress
from typing import Any

import onnxruntime as ort

from ..common.system import real
from ..common.turns import wait_for_turn
from .reports import TOLD, quota
from .wrapping import RUNS, wrap


def install() -> None:
    seat, turn_ns, now = TOLD["ORT_BISECT_SEAT"], int(quota("turn_ns")), real.now
    turn_ends, asking = 0, threading.Lock()

    def end_turn() -> None:
        nonlocal turn_ends
        if asking.acquire(blocking=False):
            try:
                # Any other error may come from one of the program's signal handlers, and is meant for the program.
                with suppress(FileNotFoundError, PermissionError):
                    wait_for_turn(seat)
            finally:
                turn_ends = now() + turn_ns
                asking.release()

    def in_turn(run: Any) -> Any:
        def run_in_turn(*arguments: Any, **named: Any) -> Any:
            if now() > turn_ends:
                end_turn()
            return run(*arguments, **named)

        return run_in_turn

    wrap(ort.InferenceSession, RUNS, in_turn)
