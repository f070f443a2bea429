"""Times each call. The times go straight into a mapped file, since workers end by `os._exit` or by a signal."""

from __future__ import annotations

import itertools
import mmap
import os
import struct
from contextlib import suppress
from time import monotonic_ns
from typing import Any

import onnxruntime as ort

from .reports import new_file
from .wrapping import RUNS, wrap

RECORD = struct.Struct("qqq")
LEAST_BYTES = 2**16


class _Log:
    """Takes no lock: a count hands out the places, and every mapping of the file shows the same bytes."""

    def __init__(self) -> None:
        self.begin()

    def begin(self) -> None:
        self.path = new_file(".calls")
        self.places = itertools.count(0, RECORD.size)
        self.mapped: Any = bytearray()

    def add(self, place: int, session: int, start: int, end: int) -> None:
        mapped = self.mapped
        with suppress(OSError):
            if len(mapped) < place + RECORD.size:
                with self.path.open("a+b") as file:
                    os.posix_fallocate(file.fileno(), place, max(LEAST_BYTES, place // 4))
                    mapped = self.mapped = mmap.mmap(file.fileno(), 0)
            RECORD.pack_into(mapped, place, session, start, end)


_log = _Log()


def any_made() -> bool:
    return len(_log.mapped) > 0


def install() -> None:
    log, pack_into = _log, RECORD.pack_into
    os.register_at_fork(after_in_child=log.begin)

    def timed(run: Any) -> Any:
        def timed_run(session: Any, *arguments: Any, **named: Any) -> Any:
            start = monotonic_ns()
            result = run(session, *arguments, **named)
            end, place = monotonic_ns(), next(log.places)
            try:
                pack_into(log.mapped, place, session._ort_bisect_number, start, end)
            except struct.error:
                log.add(place, session._ort_bisect_number, start, end)
            return result

        return timed_run

    def timed_to_callback(run_async: Any) -> Any:
        def timed_run(session: Any, output_names: Any, input_feed: Any, callback: Any, *more: Any, **named: Any) -> Any:
            def on_end(outputs: Any, user_data: Any, error: str) -> Any:
                if not error:
                    log.add(next(log.places), number, start, monotonic_ns())
                return callback(outputs, user_data, error)

            number, start = session._ort_bisect_number, monotonic_ns()
            return run_async(session, output_names, input_feed, on_end, *more, **named)

        return timed_run

    wrap(ort.InferenceSession, RUNS, timed)
    wrap(ort.InferenceSession, ("run_async",), timed_to_callback)
