"""Times each call. The times go straight into a mapped file, since workers end by `os._exit` or by a signal."""

from __future__ import annotations

import itertools
import struct
from typing import Any

import onnxruntime as ort

from ..common.core_waits import CoreWaits
from ..common.system import native, real
from .reports import TOLD, harmless, new_file
from .wrapping import RUNS, with_callback, wrap

RECORD = struct.Struct("qqqqq")
LEAST_BYTES = 2**16


class _Log:
    """Takes no lock: a count hands out the places, and every mapping of the file shows the same bytes."""

    def __init__(self) -> None:
        self._all_mapped: list[Any] = []
        """A mapping that is freed closes its descriptor, whose number a daemon may since have used again."""
        self.begin()

    def begin(self) -> None:
        self.path = new_file(".calls")
        self.places = itertools.count(0, RECORD.size)
        self.mapped: Any = bytearray()

    def add(self, place: int, number: int, start: int, end: int, phase: int, waited: int = 0) -> None:
        mapped = self.mapped
        with harmless:
            if len(mapped) < place + RECORD.size:
                with real.open(self.path, "a+") as file:
                    native.extend_file(file.fileno(), place, max(LEAST_BYTES, place // 4))
                    mapped = self.mapped = real.mmap(file.fileno(), 0)
                self._all_mapped.append(mapped)
            RECORD.pack_into(mapped, place, number, start, end, phase, waited)


_log = _Log()


def any_made() -> bool:
    return len(_log.mapped) > 0


def _phase(session: Any, arguments: tuple[Any, ...], named: dict[str, Any]) -> int:
    decoder = getattr(session, "_ort_bisect_decoder", None)
    return decoder.phase(arguments, named) if decoder else 0


def install() -> None:
    log, pack_into, monotonic_ns = _log, RECORD.pack_into, real.now
    native.after_fork(log.begin)

    def timed(run: Any) -> Any:
        def timed_run(session: Any, *arguments: Any, **named: Any) -> Any:
            start = monotonic_ns()
            result = run(session, *arguments, **named)
            end, place = monotonic_ns(), next(log.places)
            try:
                decoder = session._ort_bisect_decoder
                phase = decoder.phase(arguments, named) if decoder else 0
                pack_into(log.mapped, place, session._ort_bisect_number, start, end, phase, 0)
            except (struct.error, AttributeError):
                log.add(place, getattr(session, "_ort_bisect_number", 0), start, end, _phase(session, arguments, named))
            return result

        return timed_run

    def timed_without_waits(run: Any) -> Any:
        waits = CoreWaits()

        def timed_run(session: Any, *arguments: Any, **named: Any) -> Any:
            start = waits.start()
            result = run(session, *arguments, **named)
            end = monotonic_ns()
            waited = end - start - waits.duration(start, end)
            number, phase = getattr(session, "_ort_bisect_number", 0), _phase(session, arguments, named)
            log.add(next(log.places), number, start, end, phase, waited)
            return result

        return timed_run

    def timed_to_callback(run_async: Any) -> Any:
        def timed_run(session: Any, *arguments: Any, **named: Any) -> Any:
            def on_end(outputs: Any, error: str) -> None:
                if not error:
                    log.add(next(log.places), number, start, monotonic_ns(), _phase(session, arguments, named))

            arguments, named = with_callback(arguments, named, on_end)
            number, start = getattr(session, "_ort_bisect_number", 0), monotonic_ns()
            return run_async(session, *arguments, **named)

        return timed_run

    wrap(ort.InferenceSession, RUNS, timed_without_waits if "ORT_BISECT_WITHOUT_WAITS" in TOLD else timed)
    wrap(ort.InferenceSession, ("run_async",), timed_to_callback)
