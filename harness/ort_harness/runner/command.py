"""Times the user's program. A child's peak memory starts from its parent's, so this small process is the parent."""

from __future__ import annotations

import compileall
import ctypes
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

PR_SET_CHILD_SUBREAPER = 36
STOPPING_SECONDS = 5


def run(job: dict[str, Any], folder: Path) -> dict[str, Any]:
    command = job["plan"]["command"]
    env = {**os.environ, **job["hook"], "LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(folder / "loader")}
    # Under PYTHONDONTWRITEBYTECODE, the program would compile the hook on its own time.
    compileall.compile_dir(Path(__file__).parent, quiet=2)
    if job["profile"]:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    start = time.perf_counter_ns()
    try:
        process = subprocess.Popen(command, env=env)
    except OSError as error:
        return {"error": f"cannot start '{command[0]}': {error.strerror}"}
    _, status, usage = os.wait4(process.pid, 0)
    elapsed = time.perf_counter_ns() - start
    if job["profile"]:
        _stop_orphans()
    return {
        "status": -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status),
        "figures": {"time": elapsed, "cpu": (usage.ru_utime + usage.ru_stime) * 1e9, "memory": usage.ru_maxrss * 1024},
    }


def _stop_orphans() -> None:
    """A server that the program left running writes its profiles when it is asked to end, and not when it is killed."""
    deadline = time.monotonic() + STOPPING_SECONDS
    asked: set[str] = set()
    with suppress(OSError):
        while time.monotonic() < deadline:
            os.waitpid(-1, os.WNOHANG)
            for orphan in set(Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()) - asked:
                asked.add(orphan)
                os.kill(int(orphan), signal.SIGTERM)
            time.sleep(0.02)
