"""Runs a command, and leaves none of its descendants alive, even those that made themselves daemons.

The parent writes the job to standard input. Closing that, as dying does, ends the command. This runs as a script
before every sample, so it imports little.
"""

import ctypes
import marshal
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36
CANNOT_START = 127


def supervise(command: list[str], env: dict[str, str], cwd: str | None) -> int:
    """The command's exit status, negative for a signal."""
    # Orphans now become this process's children, and not init's.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    try:
        process = subprocess.Popen(command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, process_group=0)
    except OSError as error:
        print(f"cannot start {command[0]}: {error.strerror}", file=sys.stderr)
        return CANNOT_START
    # A job scheduler may signal every process at once.
    signal.signal(signal.SIGTERM, lambda *_: _kill(process.pid))
    threading.Thread(target=lambda: (os.read(0, 1), _kill(process.pid)), daemon=True).start()
    while (ended := os.wait())[0] != process.pid:
        pass
    _kill(-process.pid)
    with suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)
        while killed := [child for child in _children() if _kill(child)]:
            for child in killed:
                os.waitpid(child, 0)
    return os.waitstatus_to_exitcode(ended[1])


def _kill(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _children() -> list[int]:
    children = []
    for pid in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:  # noqa: PTH123
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(pid))
    return children


if __name__ == "__main__":
    status_file, *job = marshal.load(sys.stdin.buffer)
    status = supervise(*job)
    # A parent that was stopped has removed the folder.
    with suppress(FileNotFoundError), open(status_file, "w") as file:  # noqa: PTH123
        file.write(str(status))
