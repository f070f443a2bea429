"""Starts child processes. Nothing that one of them starts outlives it or this process, even after `kill -9`."""

import marshal
import math
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from ort_common.system import IS_WINDOWS
from ort_common.system.files import lock
from ort_common.system.processes import LONGEST_WAIT_SECONDS

if sys.platform == "win32":
    from ort_common.system.windows import Job

SUPERVISOR = Path(__file__).parent / ("system/windows.py" if sys.platform == "win32" else "supervisor.py")
"""The file that has `Supervised`, and needs nothing else of ours."""
KILLING_SECONDS = 10
"""A process that is stuck in a driver cannot be killed until it comes out, so the wait for that has a limit."""

CommandLine = Sequence[str | Path]
Start = Callable[..., Any]
"""Stands in for `Popen`."""


@contextmanager
def child(
    command: CommandLine,
    *,
    env: Mapping[str, str] | None = None,
    grace: float = 0,
    foreground: bool = False,
    start: Start = subprocess.Popen,
    **options: Any,
) -> Iterator["subprocess.Popen[Any]"]:
    """Run `command` until it ends or the block does. Raises `OSError` if it cannot start.

    The process that is yielded is the command's parent, and has its streams and its exit status. With `grace`,
    processes get SIGTERM and that many seconds before they are killed. In the `foreground`, the command reads this
    process's input and gets the terminal's Ctrl-C. `start` stands in for `Popen`, and is given the `options`.

    On Windows, it is the command itself, in a job object, and nothing is sent before the `grace`.
    """
    words, env = [str(word) for word in command], dict(os.environ if env is None else env)
    if not foreground:
        options.setdefault("stdin", subprocess.DEVNULL)
    with _started(words, env, grace, foreground, start, options) as process:
        yield process


if sys.platform == "win32":

    @contextmanager
    def _started(
        command: list[str], env: dict[str, str], grace: float, foreground: bool, start: Start, options: dict[str, Any]
    ) -> Iterator["subprocess.Popen[Any]"]:
        job = Job(command, env, foreground=foreground, start=start, **options)
        try:
            yield job.process
        finally:
            job.end(grace)

else:

    @contextmanager
    def _started(
        command: list[str], env: dict[str, str], grace: float, foreground: bool, start: Start, options: dict[str, Any]
    ) -> Iterator["subprocess.Popen[Any]"]:
        if not (foreground or options.get("start_new_session")):
            options["process_group"] = 0
        # The variables go by the socket: those such as LD_PRELOAD are not meant for the supervisor.
        job = (command, env, foreground, grace)
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                supervisor = [sys.executable, "-I", "-S", str(SUPERVISOR), str(theirs.fileno())]
                process = start(supervisor, pass_fds=[theirs.fileno()], **options)
            try:
                ours.sendall(marshal.dumps(job))
                if errno := int.from_bytes(ours.recv(1)):
                    process.communicate()
                    raise OSError(errno, os.strerror(errno), command[0])
                yield process
            finally:
                ours.close()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(grace + KILLING_SECONDS)


@contextmanager
def child_inside(
    python: CommandLine, supervisor: Path, command: CommandLine, *, cwd: Path, **options: Any
) -> Iterator["subprocess.Popen[Any]"]:
    """`child`, in the container or chroot in which the command line `python` runs an interpreter.

    `supervisor` is a copy of `SUPERVISOR`, in a folder that has the same path on both sides.
    """
    with NamedTemporaryFile(dir=supervisor.parent) as lifeline:
        Path(lifeline.name).chmod(0o644)
        lock(lifeline.fileno())
        with child([*python, "-I", "-S", supervisor, lifeline.name, cwd, *command], cwd=cwd, **options) as process:
            try:
                yield process
            finally:
                lifeline.file.close()


def run_child(
    command: CommandLine, *, input: bytes | None = None, timeout: float | None = None, **options: Any
) -> "subprocess.CompletedProcess[Any]":
    """`subprocess.run` for a `child`. Its output is captured, unless the `options` send that elsewhere."""
    streams: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    if input is not None:
        streams["stdin"] = subprocess.PIPE
    with child(command, **(streams | options)) as process:
        stdout, stderr = _communicate(process, input, time.monotonic() + (math.inf if timeout is None else timeout))
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def _communicate(process: "subprocess.Popen[Any]", input: bytes | None, deadline: float) -> tuple[Any, Any]:
    if not IS_WINDOWS:
        return process.communicate(input, None if deadline == math.inf else deadline - time.monotonic())
    while True:
        try:
            return process.communicate(input, LONGEST_WAIT_SECONDS)
        except subprocess.TimeoutExpired:
            if time.monotonic() > deadline:
                raise
            input = None
