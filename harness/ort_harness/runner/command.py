"""Times the user's program. A child's peak memory starts from its parent's, so this small process is the parent."""

from __future__ import annotations

import compileall
import os
import subprocess
import time
from pathlib import Path
from typing import Any


def run(job: dict[str, Any], folder: Path) -> dict[str, Any]:
    command = job["plan"]["command"]
    env = {**os.environ, **job["hook"], "LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(folder / "loader")}
    # Under PYTHONDONTWRITEBYTECODE, the program would compile the hook on its own time.
    compileall.compile_dir(Path(__file__).parent, quiet=2)
    start = time.perf_counter_ns()
    try:
        process = subprocess.Popen(command, env=env)
    except OSError as error:
        return {"error": f"cannot start '{command[0]}': {error.strerror}"}
    _, status, usage = os.wait4(process.pid, 0)
    elapsed = time.perf_counter_ns() - start
    return {
        "status": -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status),
        "figures": {"time": elapsed, "cpu": (usage.ru_utime + usage.ru_stime) * 1e9, "memory": usage.ru_maxrss * 1024},
    }
