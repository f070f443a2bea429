"""Child processes that cannot outlive this one, even after `kill -9`."""

import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


@contextmanager
def child(
    command: Sequence[str], start: Callable[..., Any] = subprocess.Popen, /, **options: Any
) -> Iterator["subprocess.Popen[Any]"]:
    """Run `command` in a process group that is killed when the block ends or this process dies."""
    # The group's leader waits for end-of-file on a pipe that only this process holds.
    with subprocess.Popen(["sh", "-c", "read _; kill -KILL 0"], stdin=subprocess.PIPE, process_group=0) as leader:
        process = start(command, process_group=leader.pid, **{"stdin": subprocess.DEVNULL, **options})
        try:
            yield process
        finally:
            leader.communicate()
            process.wait()
