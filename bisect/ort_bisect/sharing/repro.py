"""Generates `repro.py`, which shows a maintainer how sessions and bindings were set up."""

from collections.abc import Sequence
from dataclasses import asdict
from importlib.resources import files
from pprint import pformat

from ort_bisect.sharing.redaction import HIDDEN
from ort_harness.plan import Plan


def repro_script(plans: Sequence[Plan]) -> str | None:
    """None where a workload has no model, as when it is a command."""
    if not (plans and all(any(stage.model for stage in plan.stages) for plan in plans)):
        return None
    workloads = [
        {
            "env": {name: value for name, value in plan.env.items() if value != HIDDEN},
            "queue_depth": plan.queue_depth,
            "global_thread_pool": plan.global_thread_pool,
            "stages": [asdict(stage) for stage in plan.stages],
        }
        for plan in plans
    ]
    # Names reach the script only as Python literals.
    literal = pformat(workloads, width=110, sort_dicts=False, compact=True).replace("\n", "\n" + " " * 12)
    return files(__package__).joinpath("repro.py.txt").read_text(encoding="utf-8").replace("__WORKLOADS__", literal)
