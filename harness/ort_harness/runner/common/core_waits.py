"""Times a call without the time for which its thread waited for a core."""

from __future__ import annotations

import threading

from .system import native, real

LEAST_WAIT_NS = 500_000
"""Another program keeps a core for longer than this, so quicker calls need no reading of their waits."""


class CoreWaits(threading.local):
    """Readings lie outside the call. They take as long as a small one does, and may be interrupted themselves."""

    _read_at = _waited = 0

    def start(self) -> int:
        if real.now() - self._read_at > LEAST_WAIT_NS:
            self._since_last_reading()
        started: int = real.now()
        return started

    def duration(self, start: int, end: int) -> int:
        waited = self._since_last_reading() if end - start > LEAST_WAIT_NS else 0
        return max(1, end - start - waited)

    def _since_last_reading(self) -> int:
        before, self._waited, self._read_at = self._waited, native.ran_and_waited()[1], real.now()
        return self._waited - before
