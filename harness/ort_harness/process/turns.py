"""Runs processes in turns of some milliseconds, so that whatever the machine does, it does to all of them.

They start side by side. Each ends a turn by writing its pid to one pipe, and then waits for a byte on another. While
it waits it is stopped, since ONNX Runtime's threads would go on spinning. One that has only to end writes minus its
pid, and all of those end side by side.
"""

import select
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import psutil

from ort_common.system.cores import usable_cores
from ort_common.system.processes import LONGEST_WAIT_SECONDS, pause, resume
from ort_harness.process.turn_pipes import TurnPipes
from ort_harness.runner.common.turns import PID_BYTES

Yielded = TypeVar("Yielded")


class Seat:
    """One process's place in the turns."""

    def __init__(self, folder: Path, closing: ExitStack, *, is_alone: bool) -> None:
        self.folder, self.is_alone = folder, is_alone
        self.pauses: list[tuple[int, int]] = []
        """When it was stopped and let go, on the clock of `time.perf_counter_ns`."""
        self.has_ended = self.is_done = self.is_cancelled = False
        self.on_wait: Callable[[psutil.Process], None] = lambda process: None
        """Called with the process when its turn has just ended."""
        self._process: psutil.Process | None = None
        self._paused_ns, self._paused_at, self._clock = 0, 0, threading.Lock()
        folder.mkdir()
        self._pipes = TurnPipes(folder, closing)

    def fileno(self) -> int:
        """Readable once its turn is over."""
        return self._pipes.fileno()

    def clock(self) -> float:
        """Seconds, which stand still while it waits."""
        with self._clock:
            return ((self._paused_at or time.perf_counter_ns()) - self._paused_ns) / 1e9

    def note_end(self) -> None:
        self._pipes.ask(bytes(PID_BYTES))

    def begin_turn(self) -> None:
        self._pipes.answer()
        with self._clock:
            self.pauses.append((self._paused_at, time.perf_counter_ns()))
            self._paused_ns, self._paused_at = self._paused_ns + self.pauses[-1][1] - self._paused_at, 0
        if self._process and not self.is_alone:
            with suppress(psutil.Error, OSError):
                resume(self._process)

    def await_turns_end(self) -> None:
        pid = int.from_bytes(self._pipes.read(), "little", signed=True)
        self.has_ended, self.is_done = pid == 0, pid <= 0
        if self.has_ended:
            return
        with suppress(psutil.Error, OSError):
            self._stop(abs(pid))
        with self._clock:
            self._paused_at = time.perf_counter_ns()
        if self._process:
            self.on_wait(self._process)

    def _stop(self, pid: int) -> None:
        if not self._process or self._process.pid != pid:
            self._process = None
            process = psutil.Process(pid)
            # Inside a sandbox of its own, a process has a pid that is another's out here.
            if psutil.Process() not in process.parents():
                return
            self._process = process
        if not self.is_alone:
            pause(self._process)


def in_turns(jobs: Sequence[Callable[[Seat], Yielded]]) -> list[Future[Yielded]]:
    """Each job runs one process in the seat that it is given, and has ended when this returns."""
    with ExitStack() as closing:
        scratch = closing.enter_context(TemporaryDirectory(prefix="ort-bisect-"))
        seats = [Seat(Path(scratch, str(number)), closing, is_alone=len(jobs) == 1) for number in range(len(jobs))]
        threads = closing.enter_context(ThreadPoolExecutor(len(jobs)))
        try:
            futures = _start_all(threads, jobs, seats)
            while playing := [seat for seat in seats if not seat.is_done]:
                for seat in playing:
                    seat.begin_turn()
                    seat.await_turns_end()
            for seat in (seat for seat in seats if not seat.has_ended):
                seat.begin_turn()
            wait(futures)
        finally:
            for seat in seats:
                seat.is_cancelled = True
    return futures


def _start_all(
    threads: ThreadPoolExecutor, jobs: Sequence[Callable[[Seat], Yielded]], seats: Sequence[Seat]
) -> list[Future[Yielded]]:
    """One a core at a time, until each waits for its first turn or has ended."""
    futures: list[Future[Yielded]] = []
    starting: list[Seat] = []
    while starting or len(futures) < len(jobs):
        if len(futures) < len(jobs) and len(starting) < len(usable_cores()):
            seat = seats[len(futures)]
            futures.append(threads.submit(_run, jobs[len(futures)], seat))
            starting.append(seat)
            continue
        for seat in select.select(starting, [], [], LONGEST_WAIT_SECONDS)[0]:
            seat.await_turns_end()
            starting.remove(seat)
    return futures


def _run(job: Callable[[Seat], Yielded], seat: Seat) -> Yielded:
    try:
        return job(seat)
    finally:
        seat.note_end()
