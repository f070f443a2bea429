"""Puts the hook in a program's way, and turns what its sessions report into the fields of a measurement."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ort_harness.plan import Plan
from ort_harness.program import native_reports
from ort_harness.program.figures import session_figures, stage_times
from ort_harness.program.outputs import session_outputs
from ort_harness.program.session_reports import read_sessions
from ort_harness.program.stages import Stage, as_stages

HOOK_SITE = Path(__file__).parent.parent / "runner" / "hook" / "site"
REPORTS = "reports"
WARMUP_CALLS = 2
# Unlike PYTHONPATH, which scripts often set for themselves, this also reaches `python -I`.
_START_LINE = (
    'import os, sys; "ORT_BISECT_HOOK" in os.environ and '
    '(sys.path.append(os.environ["ORT_BISECT_HOOK"]), __import__("ort_bisect_hook"), sys.path.pop())\n'
)


def hook_environment(root: Path) -> None:
    """The file does nothing in a process that lacks `hook_variables`."""
    for site in root.glob("lib/python*/site-packages"):
        if not (path := site / "ort-bisect-hook.pth").exists():
            part = path.with_suffix(f".{os.getpid()}")
            part.write_text(_START_LINE)
            part.replace(path)


def hook_variables(plan: Plan, folder: Path, *, profile: bool = False, keep: str = "") -> dict[str, str]:
    """`keep` is `inputs`, `outputs` or `growth`. `folder` is made ready for the reports."""
    (folder / REPORTS).mkdir()
    variables = {
        "ORT_BISECT_HOOK": str(HOOK_SITE),
        "ORT_BISECT_REPORTS": str(folder / REPORTS),
        "ORT_BISECT_PROFILE": "1" if profile else "",
        "ORT_BISECT_KEEP": keep,
        "ORT_BISECT_SESSION_CHANGES": json.dumps(asdict(plan.session_changes)) if plan.session_changes else "",
        "ORT_BISECT_NATIVE_CHANGES": native_reports.change_lines(plan.session_changes),
    }
    return {name: value for name, value in variables.items() if value}


def reported_stages(plan: Plan, folder: Path) -> dict[str, Stage]:
    native_reports.translate(folder / REPORTS)
    return as_stages(read_sessions(folder / REPORTS), plan.command, Path(plan.folder or "").absolute())


def measured(stages: Mapping[str, Stage], figures: Mapping[str, float]) -> dict[str, Any]:
    """`figures` are those of the program as a whole."""
    times = stage_times(stages)
    # A worker that lost its provider speaks for its stage.
    sessions = {name: min(stage.sessions, key=lambda each: len(each.got)) for name, stage in stages.items()}
    return {
        "figures": {**figures, **session_figures(stages.values(), times.values(), figures["time"])},
        "stages": times,
        "models": {name: str(stage.model) for name, stage in stages.items() if stage.model and stage.model.is_file()},
        "asked": {name: session.asked for name, session in sessions.items() if session.got},
        "providers": {name: session.got for name, session in sessions.items() if session.got},
        "settings": {f"{name}.{key}": v for name, session in sessions.items() for key, v in session.settings.items()},
        "lacking": list(dict.fromkeys(option for session in sessions.values() for option in session.lacking)),
        "profiles": {name: files for name, stage in stages.items() if (files := _profiles(stage))},
        "outputs": session_outputs(stages),
    }


def _profiles(stage: Stage) -> list[dict[str, Any]]:
    return [
        {"path": path, "origin_ns": session.origin_ns, "warmup_runs": min(WARMUP_CALLS, len(session.calls) // 2)}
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
