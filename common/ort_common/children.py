"""Starts child processes. Nothing that one of them starts outlives it or this process, even after `kill -9`."""

import marshal
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

SUPERVISOR = Path(__file__).with_name("supervisor.py")
KILLING_SECONDS = 10
"""A process that is stuck in a driver cannot be killed until it comes out, so the wait for that has a limit."""

CommandLine = Sequence[str | Path]


@contextmanager
def child(
    command: CommandLine,
    *,
    env: Mapping[str, str] | None = None,
    grace: float = 0,
    foreground: bool = False,
    start: Callable[..., Any] = subprocess.Popen,
    **options: Any,
) -> Iterator["subprocess.Popen[Any]"]:
    """Run `command` until it ends or the block does. Raises `OSError` if it cannot start.

    The process that is yielded is the command's parent, and has its streams and its exit status. With `grace`,
    processes get SIGTERM and that many seconds before they are killed. In the `foreground`, the command reads this
    process's input and gets the terminal's Ctrl-C. `start` stands in for `Popen`, and is given the `options`.
    """
    if not foreground:
        options.setdefault("stdin", subprocess.DEVNULL)
        if not options.get("start_new_session"):
            options["process_group"] = 0
    # The variables go by the socket: those such as LD_PRELOAD are not meant for the supervisor.
    job = ([str(word) for word in command], dict(os.environ if env is None else env), foreground, grace)
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            supervisor = [sys.executable, "-I", "-S", str(SUPERVISOR), str(theirs.fileno())]
            process = start(supervisor, pass_fds=[theirs.fileno()], **options)
        try:
            ours.sendall(marshal.dumps(job))
            if errno := int.from_bytes(ours.recv(1)):
                process.communicate()
                raise OSError(errno, os.strerror(errno), str(command[0]))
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
    import fcntl

    with NamedTemporaryFile(dir=supervisor.parent) as lifeline:
        Path(lifeline.name).chmod(0o644)
        fcntl.flock(lifeline, fcntl.LOCK_EX)
        with child([*python, "-I", "-S", supervisor, lifeline.name, cwd, *command], cwd=cwd, **options) as process:
            try:
                yield process
            finally:
                fcntl.flock(lifeline, fcntl.LOCK_UN)


def run_child(
    command: CommandLine, *, input: bytes | None = None, timeout: float | None = None, **options: Any
) -> "subprocess.CompletedProcess[Any]":
    """`subprocess.run` for a `child`. Its output is captured, unless the `options` send that elsewhere."""
    streams: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    if input is not None:
        streams["stdin"] = subprocess.PIPE
    with child(command, **(streams | options)) as process:
        stdout, stderr = process.communicate(input, timeout)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)
