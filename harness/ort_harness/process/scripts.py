"""Runs a script that needs nothing of ours in a candidate's environment."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from ort_common.children import run_child
from ort_harness.failure import describe_exit
from ort_harness.failure.messages import errors_in
from ort_harness.plan import Plan
from ort_harness.process.measure import Runtime, process_variables


@dataclass(frozen=True)
class Printout:
    text: str
    ending: str = ""
    """How it ended, if that was not well."""
    error: str = ""
    """What it raised, or printed as it died. It may hold local paths."""


def run_script(script: Path, plan: Plan, runtime: Runtime, seconds: float) -> Printout:
    """`plan` is the workload that it stands for. After `seconds` it counts as hung."""
    variables = process_variables(plan, runtime) | {"PYTHONIOENCODING": "utf-8"}
    command = [str(runtime.python), "-s", "-u", str(script)]
    try:
        done = run_child(command, env=variables, cwd=script.parent, timeout=seconds, encoding="utf-8", errors="replace")
    except subprocess.TimeoutExpired:
        return Printout("", f"was stopped after {seconds:.0f} s")
    if not done.returncode:
        return Printout(done.stdout)
    return Printout(done.stdout, describe_exit(done.returncode, ""), " ".join(errors_in(done.stderr)))
