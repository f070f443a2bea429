"""Runs a command, and kills all that it started once it ends or the lock on LIFELINE is released.

usage: supervise.py LIFELINE FOLDER COMMAND...

A process group would not do: Ninja gives each compiler its own, and signals do not cross `sudo` or `docker run`.
"""

import ctypes
import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Callable, List

PR_SET_CHILD_SUBREAPER = 36


def main(lifeline: str, folder: str, *command: str) -> int:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    over = threading.Event()

    def end_after(wait: Callable[[], object]) -> None:
        try:
            wait()
        finally:
            over.set()

    def await_release() -> None:
        with suppress(FileNotFoundError), Path(lifeline).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)

    try:
        process = subprocess.Popen(command, cwd=folder, start_new_session=True)
        for wait in (await_release, process.wait):
            threading.Thread(target=end_after, args=(wait,), daemon=True).start()
        over.wait()
        status = -signal.SIGKILL if process.returncode is None else process.returncode
    finally:
        kill_descendants()
    return 128 - status if status < 0 else status


def kill_descendants() -> None:
    """As a subreaper, this process inherits the children of each one that it kills."""
    with suppress(ChildProcessError):
        while True:
            for pid in children():
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            if not os.waitpid(-1, os.WNOHANG)[0]:  # Waiting would miss those inherited meanwhile.
                time.sleep(0.01)


def children() -> List[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((stat / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.name))
    return found


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
