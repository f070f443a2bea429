"""Tells the hook and the shim what to collect from a program, and turns their reports into a measurement's fields."""

import json
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from ort_common.system import IS_LINUX
from ort_common.system.layout import SITE_PACKAGES
from ort_harness.effort import QUOTA, Quota
from ort_harness.outputs.calls import ProgramCalls
from ort_harness.plan import Plan
from ort_harness.program import stand_ins
from ort_harness.program.figures import session_figures, stage_times, steady_calls
from ort_harness.program.libraries import processes_with_ort
from ort_harness.program.outputs import calls_by_stage, session_outputs
from ort_harness.program.printed import as_outputs
from ort_harness.program.session_reports import CHECKED_BYTES, read_load_errors, read_sessions, read_troubles
from ort_harness.program.settings import as_shim_lines
from ort_harness.program.stages import ProgramStage, as_stages, name_of_unmade, with_alike_joined
from ort_harness.runner.common.decoders import PHASE_NUMBERS

Keep = Literal["inputs", "outputs", "growth"]

HOOK_SITE = Path(__file__).parent.parent / "runner" / "hook" / "site"
REPORTS = "reports"
WARMUP_CALLS = 2
TURN_NS = 25_000_000
VARIABLES_FILE = "hook-variables"
"""For a child that is given none of its parent's variables. `ort_bisect_hook.py` reads it."""
# Unlike PYTHONPATH, which scripts often set for themselves, this also reaches `python -I`.
_START_LINE = (
    'import os, sys; hook = os.environ.get("ORT_BISECT_HOOK", {site!a}); os.path.isdir(hook) and '
    '(sys.path.append(hook), __import__("ort_bisect_hook"), sys.path.pop())\n'
)
_repairing = threading.Lock()
"""Processes that start side by side may share an environment."""


def hook_environment(root: Path) -> None:
    """Writes or repairs the file that starts the hook. That does nothing outside a program that we have started."""
    line = _START_LINE.format(site=str(HOOK_SITE)).encode()
    for site in root.glob(SITE_PACKAGES):
        path = site / "ort-bisect-hook.pth"
        with _repairing:
            if not (path.exists() and path.read_bytes() == line):
                part = path.with_suffix(f".{os.getpid()}")
                part.write_bytes(line)
                part.replace(path)


def hook_variables(
    plan: Plan,
    folder: Path,
    *,
    profile: bool = False,
    keep: Keep | None = None,
    quota: Quota = QUOTA,
    seat: str | None = None,
    without_waits: bool = False,
) -> dict[str, str]:
    """All that the hook and the shim are told. `folder` is made ready for their reports."""
    (folder / REPORTS).mkdir()
    if keep == "inputs":
        quota = replace(quota, most_calls=0)
    told = {"hook": HOOK_SITE, "reports": folder / REPORTS, "checked_bytes": CHECKED_BYTES, **asdict(quota)}
    if profile:
        told["profile"] = 1
    if keep:
        told["keep"] = keep
    if seat:
        told |= {"seat": seat, "turn_ns": TURN_NS}
    if without_waits:
        told["without_waits"] = 1
    if plan.session_changes:
        told["session_changes"] = json.dumps(asdict(plan.session_changes))
        told["native_changes"] = as_shim_lines(plan.session_changes)
    variables = {f"ORT_BISECT_{name.upper()}": str(value) for name, value in told.items()}
    if stand_ins.VARIABLE in plan.env:
        variables[stand_ins.VARIABLE] = plan.env[stand_ins.VARIABLE]
    (folder / VARIABLES_FILE).write_bytes(b"\0".join(os.fsencode(f"{name}={text}") for name, text in variables.items()))
    # Linux's loader lists the ONNX Runtime of any process. Elsewhere only the hook does, so every Python gets it.
    return variables if IS_LINUX else variables | for_any_python(plan)


def for_any_python(plan: Plan) -> dict[str, str]:
    """The variable that starts the hook in an environment that is not ours."""
    own = plan.env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(HOOK_SITE), own]))}


def reported_stages(plan: Plan, folder: Path, pauses: Sequence[tuple[int, int]] = ()) -> dict[str, ProgramStage]:
    return as_stages(read_sessions(folder / REPORTS, pauses), plan.command, Path(plan.folder or "").absolute())


def measured(stages: Mapping[str, ProgramStage], figures: Mapping[str, float], quota: Quota) -> dict[str, Any]:
    """`figures` are those of the program as a whole."""
    times = stage_times(stages)
    # A worker that lost its provider speaks for its stage.
    sessions = {name: min(stage.sessions, key=lambda each: len(each.got)) for name, stage in stages.items()}
    return {
        "figures": {**figures, **session_figures(stages.values(), times.values(), figures["time"])},
        "stages": times,
        "timed_calls": steady_calls(stages, figures["time"]),
        "models": {name: str(stage.model) for name, stage in stages.items() if stage.model and stage.model.is_file()},
        "asked": {name: session.asked for name, session in sessions.items() if session.got},
        "providers": {name: session.got for name, session in sessions.items() if session.got},
        "settings": {f"{name}.{key}": v for name, session in sessions.items() for key, v in session.settings.items()},
        "lacking": list(dict.fromkeys(option for session in sessions.values() for option in session.lacking)),
        "profiles": {name: files for name, stage in stages.items() if (files := _profiles(stage, quota))},
        "outputs": {},
        "has_models_in_memory": any(not session.path for session in sessions.values()),
    }


def kept_outputs(stages: Mapping[str, ProgramStage], folder: Path, stdout: str | None, quota: Quota) -> dict[str, Any]:
    """The further fields of a measurement whose program kept its outputs. That distorts the times of its calls."""
    load_errors = {name_of_unmade(model): error for model, error in read_load_errors(folder / REPORTS).items()}
    troubles = read_troubles(folder / REPORTS)
    calls = ProgramCalls(
        calls_by_stage(with_alike_joined(stages.values()), load_errors, quota),
        has_unwatched_process=bool(processes_with_ort(folder) - troubles.keys()),
        trouble=next(filter(None, troubles.values()), ""),
    )
    printed = {} if stdout is None else as_outputs(stdout)
    return {"outputs": session_outputs(calls) | printed, "calls": calls, "timed_calls": []}


def _profiles(stage: ProgramStage, quota: Quota) -> list[dict[str, Any]]:
    phases = {number: phase for phase, number in PHASE_NUMBERS.items()}
    return [
        {
            "path": path,
            "origin_ns": session.origin_ns,
            "warmup_runs": min(WARMUP_CALLS, len(session.calls) // 2),
            "phases": [phases.get(number) for number in session.call_phases[: quota.profiled_calls].tolist()],
        }
        for session in stage.sessions
        for path in dict.fromkeys(session.profile)
        if _is_whole(Path(path))
    ]


def _is_whole(profile: Path) -> bool:
    """A process may be killed before it has written it."""
    if not profile.is_file():
        return False
    with profile.open("rb") as file:
        file.seek(max(0, profile.stat().st_size - 16))
        return file.read().rstrip().endswith(b"]")
