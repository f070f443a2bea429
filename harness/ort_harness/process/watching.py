"""Starts the runner, watches it, and says which stage was at work when it hung or died."""

import math
import os
import re
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE
from typing import IO

import psutil

from ort_common.children import SUPERVISOR, child
from ort_common.sentences import NOTHING, Sentence, named, public, say
from ort_common.system import IS_LINUX
from ort_common.system.processes import is_runnable, printed_text, threads_of
from ort_harness.errors import NO_STAGE, BadWorkload, NoAnswer, OutOfTime, ProcessHung, StillComputing
from ort_harness.failure import Failure, shortened
from ort_harness.failure.messages import has_lost_a_worker, last_exception
from ort_harness.process.piped_input import Feed
from ort_harness.process.turns import Seat
from ort_harness.program.servers import ADVICE, BUSY_SHARE, ServerWatch
from ort_harness.runner.command import SUPERVISOR_VARIABLE
from ort_harness.runner.pipeline import heartbeat
from ort_harness.service.driver import Driver

KEPT_BYTES = 2**22
WATCH_EVERY_SECONDS = 0.25
NOTABLE_SILENCE_SECONDS = 2
INPUT_WAIT_SECONDS = 120
BUSY_LOOKS, SECONDS_BETWEEN_LOOKS = 8, 0.03
SECONDS_TO_SEE_WORK = 1
BEATS_WHILE_LOADING, BEATS_AFTER_ONE_ITEM = 1, 4
CANNOT_START = 127
OWN_GENERATIONS = 2
"""The supervisor and the runner. On Windows, the environment's launcher and the runner."""


@dataclass(frozen=True)
class Limits:
    silence: float
    """Seconds without progress after which the process counts as hung."""
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    on_silence: Callable[[str, float], None] = lambda at_work, seconds: None
    """Called a few times a second during a long silence, with what is at work and the seconds without progress."""
    may_be_server: bool = True
    """Whether to check if the command is a server. One that has ended on any candidate is none, and can only hang."""
    silence_after_error: float = math.inf
    """Stands in for `silence` once an exception has ended one of its threads or worker processes."""
    seat: Seat | None = None
    """Where it takes turns with other processes. Waiting for its turn is no silence."""

    def clock(self) -> float:
        return self.seat.clock() if self.seat else time.monotonic()

    @property
    def pauses(self) -> Sequence[tuple[int, int]]:
        return self.seat.pauses if self.seat else ()

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() > self.deadline or bool(self.seat and self.seat.is_cancelled)


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str
    at_work: str
    """Words for whatever was running at the end, such as `stage 'infer'`."""
    longest_silence: float
    has_whole_stdout: bool = True
    """If not, it is only the end."""


def run_watched(
    command: Sequence[str],
    env: Mapping[str, str],
    cwd: str | None,
    folder: Path,
    stages: list[str],
    limits: Limits,
    feed: Feed | None = None,
    driver: Driver | None = None,
) -> Finished:
    """With a `driver`, the command is a server, and each response is progress."""
    if limits.is_out_of_time:
        raise OutOfTime
    feed = feed or Feed()
    heartbeat_file = folder / heartbeat.FILE
    heartbeat_file.write_bytes(bytes(8 * heartbeat.WORDS * len(stages)))
    env = {**env, SUPERVISOR_VARIABLE: str(SUPERVISOR)}
    with ExitStack() as running:
        try:
            process = running.enter_context(
                child(command, env=env, cwd=cwd, stdin=feed.descriptor, stdout=PIPE, stderr=PIPE)
            )
        except OSError as error:
            complaint = f"cannot start {command[0]}: {error.strerror}"
            return Finished(CANNOT_START, "", complaint, _at_work(heartbeat_file.read_bytes(), stages, ""), 0)
        assert process.stdout and process.stderr
        stdout, stderr = _Tail(process.stdout), _Tail(process.stderr)
        exit_watch = threading.Thread(target=process.wait, daemon=True)
        exit_watch.start()
        last_beats, last_change, longest_silence = heartbeat_file.read_bytes(), limits.clock(), 0.0
        last_input = time.monotonic()
        may_be_server, responses = limits.may_be_server and not (stages or driver), 0
        server = ServerWatch(process.pid, OWN_GENERATIONS) if may_be_server else None
        while exit_watch.is_alive():
            exit_watch.join(WATCH_EVERY_SECONDS)
            now, beats = limits.clock(), heartbeat_file.read_bytes()
            longest_silence = max(longest_silence, now - last_change)
            if beats != last_beats:
                last_beats, last_change = beats, now
            if driver:
                driver.read_errors(stderr.so_far)
                if driver.progress != responses or driver.awaits_nothing:
                    responses, last_change = driver.progress, now
            silence = now - last_change
            if not exit_watch.is_alive():
                break
            if limits.is_out_of_time:
                raise OutOfTime
            last_input = max(last_input, feed.fed_at)
            if feed.is_dry and feed.is_awaited_by(threads_of(_family(process.pid))):
                _wait_for_input(time.monotonic() - last_input, limits)
                last_change, feed.may_have_waited = now, True
                continue
            last_input = time.monotonic()
            if server:
                server.refuse_server()
            has_failed = silence > limits.silence_after_error and has_lost_a_worker(stderr.so_far())
            if silence > limits.silence or has_failed:
                is_computing = _is_computing(process.pid, exit_watch)
                if exit_watch.is_alive() and heartbeat_file.read_bytes() == beats:
                    stall = _Stall(beats, stages, min(silence, limits.silence), stderr.so_far(), stdout.so_far())
                    if driver:
                        raise stall.unanswered(driver.stall, is_computing=is_computing)
                    if is_computing and not has_lost_a_worker(stall.stderr):
                        raise stall.still_computing(_cpu_seconds(process.pid))
                    raise stall.hung(may_be_server=bool(server))
            if silence > NOTABLE_SILENCE_SECONDS:
                limits.on_silence("the server" if driver else _at_work(beats, stages, ""), silence)
    errors = stderr.text()
    at_work = _at_work(heartbeat_file.read_bytes(), stages, errors)
    return Finished(process.returncode, stdout.text(), errors, at_work, longest_silence, stdout.is_whole)


@dataclass(frozen=True)
class _Stall:
    """A process that has made no progress for too long."""

    beats: bytes
    stages: list[str]
    seconds: float
    stderr: str
    stdout: str

    def hung(self, *, may_be_server: bool) -> ProcessHung:
        hung = say(
            "{at_work} hung: no progress in {seconds:.0f} s",
            at_work=named(_at_work(self.beats, self.stages, "")),
            seconds=self.seconds,
        )
        if error := last_exception(self.stderr, self.stdout):
            text = say("{hung}, after this error: {error}", hung=hung, error=shortened(error))
            return ProcessHung(text, Failure.saying("hang", error))
        advice = say(". If it never ends, {advice}", advice=public(ADVICE)) if may_be_server else NOTHING
        text = say("{hung}. If it only needs longer, raise --timeout{advice}", hung=hung, advice=advice)
        return ProcessHung(text, Failure("hang"))

    def unanswered(self, stall: Sentence, *, is_computing: bool) -> ProcessHung:
        what = say("{stall} within {seconds:.0f} s", stall=stall, seconds=self.seconds)
        if error := last_exception(self.stderr, self.stdout):
            text = say("{what}, after this error: {error}", what=what, error=shortened(error))
            return NoAnswer(text, Failure.saying("hang", error))
        if is_computing:
            return StillComputing(say("{what}, and was still computing", what=what), {})
        return NoAnswer(say("{what}. If it only needs longer, raise --timeout", what=what), Failure("hang"))

    def still_computing(self, cpu_seconds: float) -> StillComputing:
        counts = list(memoryview(self.beats).cast("Q")[1 :: heartbeat.WORDS])
        first_callers = [counts[self.stages.index(name)] for name in self.stages]
        nanoseconds, doing = self.seconds * 1e9, say("computing")
        at_least: dict[str, float] = {}
        if not self.stages:
            at_least = {"time": nanoseconds, "cpu": cpu_seconds * 1e9}
        elif BEATS_WHILE_LOADING in first_callers:
            at_least, doing = {"load": nanoseconds, "first": nanoseconds}, say("loading")
        elif any(counts) and max(counts) <= BEATS_AFTER_ONE_ITEM:
            # A later item says nothing of the usual one, since those before it have ended.
            most_callers = max(Counter(self.stages).values())
            at_least = {"time": nanoseconds / most_callers, "p99": nanoseconds, "first": nanoseconds}
            doing = say("computing its first item")
        what = say(
            "{at_work} was still {doing} after {seconds:.0f} s",
            at_work=named(_at_work(self.beats, self.stages, "")),
            doing=doing,
            seconds=self.seconds,
        )
        return StillComputing(what, at_least)


def _is_computing(pid: int, exit_watch: threading.Thread) -> bool:
    """Whether it mostly has a thread that runs or waits for a core. On a busy machine, its CPU time tells less."""
    if not IS_LINUX:
        before = _cpu_seconds(pid)
        exit_watch.join(SECONDS_TO_SEE_WORK)
        return _cpu_seconds(pid) - before > BUSY_SHARE * SECONDS_TO_SEE_WORK
    busy = 0
    for _ in range(BUSY_LOOKS):
        exit_watch.join(SECONDS_BETWEEN_LOOKS)
        busy += any(map(is_runnable, threads_of(_family(pid))))
    return busy >= BUSY_LOOKS / 2


def _cpu_seconds(pid: int) -> float:
    """Of the process's descendants, with those that have ended."""
    seconds = 0.0
    for each in _family(pid):
        with suppress(psutil.Error):
            seconds += sum(each.cpu_times()[:4])
    return seconds


def _family(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def _wait_for_input(seconds: float, limits: Limits) -> None:
    """A wait for input is no fault of the candidate's."""
    if seconds > max(limits.silence, INPUT_WAIT_SECONDS):
        raise BadWorkload(
            f"the command has waited {seconds:.0f} s for input, on a pipe that is still open. If it needs none, add "
            f"<{os.devnull}. If the input is only slow to come, raise --timeout."
        )
    if seconds > NOTABLE_SILENCE_SECONDS:
        limits.on_silence("the command, which waits for its input,", seconds)


def _at_work(beats: bytes, stages: list[str], stderr: str) -> str:
    """The stage whose thread crashed, or else those that are in the middle of an item."""
    if not stages:
        return "the command"
    words = memoryview(beats).cast("Q")
    threads, counts = words[:: heartbeat.WORDS], words[1 :: heartbeat.WORDS]
    faulted = re.search(r"Current thread 0x([0-9a-f]+)", stderr)
    names = [name for name, thread in zip(stages, threads, strict=True) if faulted and thread == int(faulted[1], 16)]
    names = names or [name for name, count in zip(stages, counts, strict=True) if count % 2]
    return " or ".join(f"stage '{name}'" for name in dict.fromkeys(names)) or NO_STAGE


class _Tail:
    """Drains a pipe and keeps its end, so that a flood fills neither memory nor disk."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self.is_whole = True
        self._kept = bytearray()
        self._reader = threading.Thread(target=self._drain, args=(pipe,), daemon=True)
        self._reader.start()

    def _drain(self, pipe: IO[bytes]) -> None:
        with open(pipe.fileno(), "rb", buffering=0, closefd=False) as raw:
            while chunk := raw.read(2**16):
                self._kept += chunk
                self.is_whole &= len(self._kept) <= KEPT_BYTES
                del self._kept[:-KEPT_BYTES]
        pipe.close()

    def text(self) -> str:
        # A daemon that runs as another user may hold the pipe open for ever.
        self._reader.join(timeout=1)
        return self.so_far()

    def so_far(self) -> str:
        return printed_text(bytes(self._kept))
