"""Starts the runner, watches it, and says which stage was at work when it hung or died."""

import marshal
import math
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ort_harness.errors import NO_STAGE, OutOfTime, ProcessHung
from ort_harness.failure import Failure
from ort_harness.program.servers import ADVICE, ServerWatch
from ort_harness.runner.pipeline import heartbeat

SUPERVISOR = Path(__file__).with_name("supervisor.py")
KEPT_BYTES = 2**22
WATCH_EVERY_SECONDS = 0.25
NOTABLE_SILENCE_SECONDS = 2
STOPPING_SECONDS = 10
OWN_GENERATIONS = 2
"""The supervisor and the runner."""


@dataclass(frozen=True)
class Limits:
    silence: float
    """Seconds without progress after which the process counts as hung."""
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    on_silence: Callable[[str, float], None] = lambda at_work, seconds: None
    """Told what is at work and for how long it has made no progress, a few times a second once that is notable."""
    may_be_server: bool = True
    """Whether a command may be one that never ends. Once it has ended anywhere, waiting for ever is a hang."""


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str
    at_work: str
    """Words for whatever was running at the end, such as `stage 'infer'`."""
    longest_silence: float


def run_watched(
    command: Sequence[str], env: Mapping[str, str], cwd: str | None, folder: Path, stages: list[str], limits: Limits
) -> Finished:
    heartbeat_file = folder / heartbeat.FILE
    heartbeat_file.write_bytes(bytes(8 * heartbeat.WORDS * len(stages)))
    status_file = folder / "status"
    with _supervised(command, env, cwd, status_file) as process:
        assert process.stdout and process.stderr
        stdout, stderr = _Tail(process.stdout), _Tail(process.stderr)
        exit_watch = threading.Thread(target=process.wait, daemon=True)
        exit_watch.start()
        last_beats, last_change, longest_silence = heartbeat_file.read_bytes(), time.monotonic(), 0.0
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
            if server:
                server.refuse_server()
            if silence > limits.silence:
                raise ProcessHung(
                    f"{_at_work(beats, stages, '')} hung: no progress in {limits.silence:.0f} s. "
                    "If it only needs longer, raise --timeout" + f". If it never ends, {ADVICE}" * bool(server),
                    Failure("hang"),
                )
            if silence > NOTABLE_SILENCE_SECONDS:
                limits.on_silence(_at_work(beats, stages, ""), silence)
    status, errors = int(status_file.read_text()) if status_file.exists() else process.returncode, stderr.text()
    at_work = _at_work(heartbeat_file.read_bytes(), stages, errors)
    return Finished(status, stdout.text(), errors, at_work, longest_silence)


def _at_work(beats: bytes, stages: list[str], stderr: str) -> str:
    if not stages:
        return "the command"
    words = memoryview(beats).cast("Q")
    threads, counts = words[:: heartbeat.WORDS], words[1 :: heartbeat.WORDS]
    faulted = re.search(r"Current thread 0x([0-9a-f]+)", stderr)
    names = [name for name, thread in zip(stages, threads, strict=True) if faulted and thread == int(faulted[1], 16)]
    names = names or [name for name, count in zip(stages, counts, strict=True) if count % 2]
    return " or ".join(f"stage '{name}'" for name in dict.fromkeys(names)) or NO_STAGE


@contextmanager
def _supervised(
    command: Sequence[str], env: Mapping[str, str], cwd: str | None, status_file: Path
) -> Iterator["subprocess.Popen[bytes]"]:
    """Whatever the command starts is killed when the block ends or this process dies."""
    pipe = subprocess.PIPE
    supervisor = [sys.executable, "-I", "-S", str(SUPERVISOR)]
    process = subprocess.Popen(supervisor, stdin=pipe, stdout=pipe, stderr=pipe, process_group=0)
    assert process.stdin
    try:
        with process.stdin:
            marshal.dump((str(status_file), list(command), dict(env), cwd), process.stdin)
            process.stdin.flush()
            yield process
    finally:
        # A process that is stuck in a driver cannot be killed until it comes out.
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOPPING_SECONDS)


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
