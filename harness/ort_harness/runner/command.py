"""Times the user's program. A child's peak memory starts from its parent's, so this small process is the parent."""

from __future__ import annotations

import compileall
import importlib.util
import os
from pathlib import Path
from typing import Any

from .common.loaded import loader_variables

SUPERVISOR_VARIABLE = "ORT_BISECT_SUPERVISOR"
"""Names `ort_common.children.SUPERVISOR`. The candidate's Python must not have the tool's packages on its path."""
ENDING_SECONDS = 5
RUNNER_PID_FILE = "runner.pid"
"""By this, the tool finds the processes of a server."""


def run(job: dict[str, Any], folder: Path) -> dict[str, Any]:
    command, supervisor = job["plan"]["command"], _load(os.environ.pop(SUPERVISOR_VARIABLE))
    env = {**os.environ, **job["hook"], **loader_variables(folder)}
    # Under PYTHONDONTWRITEBYTECODE, the program would compile the hook on its own time.
    compileall.compile_dir(Path(__file__).parent, quiet=2)
    (folder / RUNNER_PID_FILE).write_bytes(b"%d" % os.getpid())
    try:
        program = supervisor.Supervised(command, env)
    except OSError as error:
        return {"error": f"cannot start '{command[0]}': {error.strerror}"}
    # A server that the program left running writes its profiles when it is asked to end, and not when it is killed.
    ending = program.finish(ENDING_SECONDS if job["profile"] or job["plan"]["requests"] else 0)
    figures = {"time": ending.elapsed_ns, "cpu": ending.cpu_ns, "memory": ending.peak_bytes}
    # Zero is what a system says that does not count it.
    return {"status": ending.status, "figures": {name: value for name, value in figures.items() if value}}


def _load(path: str) -> Any:
    spec = importlib.util.spec_from_file_location("ort_supervisor", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
