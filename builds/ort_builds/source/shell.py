"""Runs the steps of one build, here or inside `--build-in`, into one log."""

import fcntl
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from tempfile import NamedTemporaryFile

from ort_builds.cache.entries import Cache, fingerprint
from ort_builds.history.commands import environment

WATCH_SECONDS = 0.2


class StepFailed(Exception):
    def __init__(self, status: int, offset: int) -> None:
        super().__init__(f"ended with status {status}")
        self.status = status
        self.offset = offset
        """Where the step's output starts in the log."""


@dataclass(frozen=True)
class Shell:
    cache: Cache
    log: Path
    watch: Callable[[], None] = lambda: None
    """Called while a step runs. If it raises, the step and all that it started are killed."""
    inside: Sequence[str] = ()
    """A command that runs Python inside `--build-in`."""
    variables: Mapping[str, str] = field(default_factory=dict)

    def output(self, command: Sequence[str | Path], folder: Path) -> str:
        start = self.run(command, folder)
        with self.log.open(errors="replace") as log:
            log.seek(start)
            return log.read()

    def run(self, command: Sequence[str | Path], folder: Path) -> int:
        """Returns where the step's output starts in the log."""
        words = [str(word) for word in command]
        # Containers inherit neither variables nor the working folder.
        step = ["env", *(f"{name}={value}" for name, value in self.variables.items()), *words]
        supervisor = script(self.cache, "supervise.py")
        with self.log.open("ab", buffering=0) as log, NamedTemporaryFile(dir=supervisor.parent) as lifeline:
            log.write(os.fsencode(f"$ {shlex.join(words)}\n"))
            start = log.tell()
            Path(lifeline.name).chmod(0o644)
            fcntl.flock(lifeline, fcntl.LOCK_EX)
            supervise = ["-I", str(supervisor), lifeline.name, str(folder)]
            if self.inside:
                step = [*self.inside, *supervise, *step]
            with subprocess.Popen(
                [sys.executable, *supervise, *step],
                env=environment() | {"ORT_DISABLE_TELEMETRY": "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            ) as process:
                try:
                    self._await(process)
                finally:
                    fcntl.flock(lifeline, fcntl.LOCK_UN)
                    process.wait()
        if process.returncode:
            raise StepFailed(process.returncode, start)
        return start

    def _await(self, process: "subprocess.Popen[bytes]") -> None:
        while True:
            try:
                process.wait(WATCH_SECONDS)
                return
            except subprocess.TimeoutExpired:
                self.watch()


def script(cache: Cache, name: str) -> Path:
    """A copy of a script in the cache, which is the one folder that a container must share."""
    text = files("ort_builds.source.inside").joinpath(name).read_text()
    copy = cache.entry("scripts", f"{fingerprint(text)}-{name}")
    with cache.lock(copy):
        if not copy.exists() or copy.read_text() != text:
            copy.write_text(text)
    return copy
