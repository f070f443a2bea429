"""Runs the steps of one build, here or inside `--build-in`, into one log."""

import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from ort_builds.cache.entries import Cache, fingerprint
from ort_builds.history.commands import environment
from ort_common.children import SUPERVISOR, child, child_inside
from ort_common.system import IS_WINDOWS
from ort_common.system.shell import command_line

WATCH_SECONDS = 0.2
CANNOT_START = 127


class StepFailed(Exception):
    def __init__(self, status: int, offset: int) -> None:
        super().__init__(f"ended with status {status}")
        self.status = status
        """As a shell gives it: 128 and the number of a signal."""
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
        with self.log.open(encoding="utf-8", errors="replace") as log:
            log.seek(start)
            return log.read()

    def run(self, command: Sequence[str | Path], folder: Path, logged_as: str | None = None) -> int:
        """Returns where the step's output starts in the log. `logged_as` stands there for a command that is private."""
        words = [str(word) for word in command]
        with self.log.open("ab", buffering=0) as log, ExitStack() as running:
            log.write(os.fsencode(f"$ {logged_as or command_line(words)}\n"))
            start = log.tell()
            try:
                process = running.enter_context(self._child(words, folder, log))
            except OSError as error:
                log.write(os.fsencode(f"cannot start {error.filename}: {error.strerror}\n"))
                raise StepFailed(CANNOT_START, start) from None
            status = self._await(process)
        if status:
            raise StepFailed(status if status > 0 else 128 - status, start)
        return start

    def _child(self, words: list[str], folder: Path, log: IO[bytes]) -> AbstractContextManager["subprocess.Popen[Any]"]:
        env = environment() | {"ORT_DISABLE_TELEMETRY": "1"}
        # In a session of its own, a step cannot ask questions at the terminal.
        options: dict[str, Any] = {"cwd": folder, "stdout": log, "stderr": log, "start_new_session": True}
        if IS_WINDOWS:
            return child(words, env={**env, **self.variables}, **options)
        # Containers inherit no variables.
        step = ["env", *(f"{name}={value}" for name, value in self.variables.items()), *words]
        if self.inside:
            return child_inside(self.inside, shared_copy(SUPERVISOR, self.cache), step, env=env, **options)
        return child(step, env=env, **options)

    def _await(self, process: "subprocess.Popen[bytes]") -> int:
        while True:
            try:
                return process.wait(WATCH_SECONDS)
            except subprocess.TimeoutExpired:
                self.watch()


def shared_copy(script: Path, cache: Cache) -> Path:
    """A copy of a script in the cache, which is the one folder that a container must share."""
    text = script.read_text("utf-8")
    copy = cache.entry("scripts", f"{fingerprint(text)}-{script.name}")
    with cache.lock(copy):
        if not copy.exists() or copy.read_text("utf-8") != text:
            copy.write_text(text, "utf-8")
    return copy
