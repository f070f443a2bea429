"""A timer that interrupts the main thread by a signal."""

import signal
import sys

if sys.platform == "win32":
    import _thread
    import threading

    SIGNAL = signal.SIGABRT
    """Windows has no SIGALRM. This one is only simulated, and so its handler waits for a blocking call to return."""
    _cancellations: list[threading.Event] = []

    def set_alarm(seconds: float, then_every: float = 0) -> bool:
        """Replaces the timer, or with 0 stops it. Returns whether one was running."""
        was_running, cancelled = bool(_cancellations), threading.Event()
        while _cancellations:
            _cancellations.pop().set()

        def ring() -> None:
            delay = min(seconds, threading.TIMEOUT_MAX)
            while not cancelled.wait(delay):
                _thread.interrupt_main(SIGNAL)
                delay = then_every or threading.TIMEOUT_MAX

        if seconds:
            _cancellations.append(cancelled)
            threading.Thread(target=ring, daemon=True).start()
        return was_running

else:
    SIGNAL = signal.SIGALRM

    def set_alarm(seconds: float, then_every: float = 0) -> bool:
        """Replaces the timer, or with 0 stops it. Returns whether one was running."""
        return any(signal.setitimer(signal.ITIMER_REAL, seconds, then_every))
