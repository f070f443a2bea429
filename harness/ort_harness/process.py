"""Starts the runner, watches it, and says which stage was at work when it hung or died."""

import math
import re
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ort_harness.errors import OutOfTime, ProcessHung
from ort_harness.runner import heartbeat

KEPT_BYTES = 2**22
WATCH_EVERY_SECONDS = 0.25


@dataclass(frozen=True)
class Limits:
    silence: float
    """Seconds without progress after which the process counts as hung."""
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str
    at_work: str
    """Words for whatever was running at the end, such as `stage 'infer'`."""


def run_watched(
    command: Sequence[str], env: Mapping[str, str], cwd: str | None, folder: Path, stages: list[str], limits: Limits
) -> Finished:
    heartbeat_file = folder / heartbeat.FILE
    heartbeat_file.write_bytes(bytes(8 * heartbeat.WORDS * len(stages)))
    pipe = subprocess.PIPE
    with _process_group() as group:
        process = subprocess.Popen(
            command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, process_group=group
        )
        assert process.stdout and process.stderr
        stdout, stderr = _Tail(process.stdout), _Tail(process.stderr)
        exit_watch = threading.Thread(target=process.wait, daemon=True)
        exit_watch.start()
        last_heartbeat, last_change = b"", time.monotonic()
        while exit_watch.is_alive():
            now, beats = time.monotonic(), heartbeat_file.read_bytes()
            if now > limits.deadline:
                raise OutOfTime
            if beats != last_heartbeat:
                last_heartbeat, last_change = beats, now
            if now - last_change > limits.silence:
                raise ProcessHung(
                    f"{_at_work(beats, stages, '')} hung: no progress in {limits.silence:.0f} s. "
                    "If it only needs longer, raise --timeout"
                )
            exit_watch.join(WATCH_EVERY_SECONDS)
    errors = stderr.text()
    return Finished(process.returncode, stdout.text(), errors, _at_work(heartbeat_file.read_bytes(), stages, errors))


def describe_exit(status: int, stderr: str) -> str:
    # After its own first line, Python's fault handler lists the runner's frames, which tell the user nothing.
    lines = stderr.partition("Fatal Python error")[0].strip().splitlines()
    last_words = f": {lines[-1].strip()[-500:]}" if lines else ""
    if status < 0:
        name = signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"
        return f"died of {name} ({signal.strsignal(-status)}){last_words}"
    return f"exited with status {status}{last_words}"


def _at_work(beats: bytes, stages: list[str], stderr: str) -> str:
    if not stages:
        return "the command"
    words = memoryview(beats).cast("Q")
    threads, counts = words[:: heartbeat.WORDS], words[1 :: heartbeat.WORDS]
    faulted = re.search(r"Current thread 0x([0-9a-f]+)", stderr)
    names = [name for name, thread in zip(stages, threads, strict=True) if faulted and thread == int(faulted[1], 16)]
    names = names or [name for name, count in zip(stages, counts, strict=True) if count % 2]
    return " or ".join(f"stage '{name}'" for name in names) or "the process"


@contextmanager
def _process_group() -> Iterator[int]:
    """A group that is killed when the block ends or this process dies: its leader waits on a pipe that we hold."""
    with subprocess.Popen(["sh", "-c", "read _; kill -KILL 0"], stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid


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
        # A daemon that left the process group may hold the pipe open for ever.
        self._reader.join(timeout=1)
        return self._kept.decode(errors="replace")
