"""Writes a plan back as a workload file."""

import zlib
from typing import Any

import tomli_w

from ort_bisect.share.redaction import HIDDEN
from ort_harness.plan import InputPlan, Plan, StagePlan


def workload_toml(plan: Plan) -> str:
    pool = plan.global_thread_pool
    table = {
        "command": plan.command,
        "packages": plan.packages,
        "seed": _seed(plan),
        "queue_depth": plan.queue_depth,
        "seconds": plan.seconds,
        "timeout": plan.timeout,
        "tolerance": plan.tolerance,
        "global_thread_pool": pool and dict(zip(("intra_op", "inter_op"), pool, strict=False)),
        "env": {name: value for name, value in plan.env.items() if value != HIDDEN},
        "stage": [_stage(stage) for stage in plan.stages],
    }
    return tomli_w.dumps(_filled(table))


def _seed(plan: Plan) -> int | None:
    """An input's seed is the workload's plus a checksum of its name."""
    inputs = (each for stage in plan.stages for each in stage.inputs)
    return next(
        ((each.generated.seed - zlib.crc32(each.name.encode())) % 2**32 for each in inputs if each.generated), None
    )


def _stage(stage: StagePlan) -> dict[str, Any]:
    if not stage.model:
        return _filled({"name": stage.name, "function": stage.function})
    return _filled(
        {
            "name": stage.name,
            "model": stage.model,
            "providers": stage.providers,
            "io_binding": stage.io_binding,
            "provider_options": stage.provider_options,
            "session_options": stage.session_options,
            "config": stage.config_entries,
            "inputs": _filled({each.name: _input(each) for each in stage.inputs}),
        }
    )


def _input(plan: InputPlan) -> dict[str, Any]:
    """An input that this leaves open is wired or generated as by default."""
    if plan.from_stage:
        return {"from": f"{plan.from_stage}.{plan.from_output}"} if plan.from_output else {}
    if plan.generated:
        return {"shape": plan.generated.shape, "range": [plan.generated.low, plan.generated.high]}
    return {"file": plan.file} if plan.file and plan.file != HIDDEN else {}


def _filled(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value not in (None, [], {})}
