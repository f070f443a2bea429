"""The files with which a maintainer runs the workload: `repro.py`, its jobs, and the harness's own runner."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.resources import files

from ort_bisect.share.redaction import HIDDEN
from ort_harness.measure import LAUNCHER, Effort
from ort_harness.plan import Plan


def repro_files(plans: Sequence[Plan]) -> dict[str, str]:
    """Nothing where a workload has no model, as when it is a command."""
    if not (plans and all(any(stage.model for stage in plan.stages) for plan in plans)):
        return {}
    shown = [replace(plan, env={name: value for name, value in plan.env.items() if value != HIDDEN}) for plan in plans]
    return {
        "repro.py": files(__package__).joinpath("repro.py.txt").read_text(encoding="utf-8"),
        "repro.json": json.dumps([{"plan": plan.as_json(), "effort": asdict(Effort())} for plan in shown], indent=1),
        **{f"runner/{path.name}": path.read_text(encoding="utf-8") for path in sorted(LAUNCHER.parent.glob("*.py"))},
    }
