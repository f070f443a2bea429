"""Starts the runner, watches it, and says which stage was at work when it hung or died."""

import math
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE
from typing import IO

import psutil

from ort_common.children import SUPERVISOR, child
from ort_common.sentences import NOTHING, named, public, say
from ort_harness.errors import NO_STAGE, BadWorkload, OutOfTime, ProcessHung
from ort_harness.failure import Failure
from ort_harness.process.piped_input import Feed
from ort_harness.program.servers import ADVICE, ServerWatch
from ort_harness.runner.command import SUPERVISOR_VARIABLE
from ort_harness.runner.pipeline import heartbeat

KEPT_BYTES = 2**22
WATCH_EVERY_SECONDS = 0.25
NOTABLE_SILENCE_SECONDS = 2
INPUT_WAIT_SECONDS = 120
CANNOT_START = 127
OWN_GENERATIONS = 2
"""The supervisor and the runner."""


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


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str
    at_work: str
    """Words for whatever was running at the end, such as `stage 'infer'`."""
    longest_silence: float


def run_watched(
    command: Sequence[str],
    env: Mapping[str, str],
    cwd: str | None,
    folder: Path,
    stages: list[str],
    limits: Limits,
    feed: Feed | None = None,
) -> Finished:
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
        last_beats, last_change, longest_silence = heartbeat_file.read_bytes(), time.monotonic(), 0.0
        last_input = last_change
        server = ServerWatch(process.pid, OWN_GENERATIONS) if limits.may_be_server and not stages else None
        while exit_watch.is_alive():
            exit_watch.join(WATCH_EVERY_SECONDS)
            now, beats = time.monotonic(), heartbeat_file.read_bytes()
            longest_silence = max(longest_silence, now - last_change)
            if beats != last_beats:
                last_beats, last_change = beats, now
            silence = now - last_change
            if not exit_watch.is_alive():
                break
            if now > limits.deadline:
                raise OutOfTime
            last_input = max(last_input, feed.fed_at)
            if feed.is_dry and feed.is_awaited_by(_family(process.pid)):
                _wait_for_input(now - last_input, limits)
                last_change, feed.may_have_waited = now, True
                continue
            last_input = now
            if server:
                server.refuse_server()
            if silence > limits.silence:
                hung = say(
                    "{at_work} hung: no progress in {seconds:.0f} s. If it only needs longer, raise --timeout{advice}",
                    at_work=named(_at_work(beats, stages, "")),
                    seconds=limits.silence,
                    advice=say(". If it never ends, {advice}", advice=public(ADVICE)) if server else NOTHING,
                )
                raise ProcessHung(hung, Failure("hang"))
            if silence > NOTABLE_SILENCE_SECONDS:
                limits.on_silence(_at_work(beats, stages, ""), silence)
    errors = stderr.text()
    at_work = _at_work(heartbeat_file.read_bytes(), stages, errors)
    return Finished(process.returncode, stdout.text(), errors, at_work, longest_silence)


def _family(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def _wait_for_input(seconds: float, limits: Limits) -> None:
    """A wait for input is no fault of the candidate's."""
    if seconds > max(limits.silence, INPUT_WAIT_SECONDS):
        raise BadWorkload(
            f"the command has waited {seconds:.0f} s for input, on a pipe that is still open. If it needs none, add "
            "</dev/null. If the input is only slow to come, raise --timeout."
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
        self._kept = bytearray()
        self._reader = threading.Thread(target=self._drain, args=(pipe,), daemon=True)
        self._reader.start()

    def _drain(self, pipe: IO[bytes]) -> None:
        with open(pipe.fileno(), "rb", buffering=0, closefd=False) as raw:
            while chunk := raw.read(2**16):
                self._kept += chunk
                del self._kept[:-KEPT_BYTES]
        pipe.close()

    def text(self) -> str:
        # A daemon that runs as another user may hold the pipe open for ever.
        self._reader.join(timeout=1)
        return self._kept.decode(errors="replace")
