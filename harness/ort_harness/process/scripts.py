"""Runs a script that needs nothing of ours in a candidate's environment."""

import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from ort_common.children import run_child
from ort_harness.failure import Failure, describe_exit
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
    failure: Failure | None = None


def run_script(script: Path, runtime: Runtime, seconds: float) -> Printout:
    """It gets no variable of any workload, as with its reader. After `seconds` it counts as hung."""
    variables = process_variables(Plan(script.name), runtime) | {"PYTHONIOENCODING": "utf-8"}
    command = [str(runtime.python), "-s", "-u", str(script)]
    try:
        done = run_child(command, env=variables, cwd=script.parent, timeout=seconds, encoding="utf-8", errors="replace")
    except subprocess.TimeoutExpired:
        return Printout("", f"was stopped after {seconds:.0f} s", failure=Failure("hang"))
    if not done.returncode:
        return Printout(done.stdout)
    failure = Failure.of_exit(done.returncode, done.stderr)
    if "Traceback (most recent call last)" in done.stderr and done.returncode == 1:
        failure = replace(failure, kind="raised")
    return Printout(done.stdout, describe_exit(done.returncode, ""), " ".join(errors_in(done.stderr)), failure)
