"""Writes a plan back as a workload file."""

from collections.abc import Sequence
from typing import Any

import tomli_w

from ort_common.sentences import HIDDEN
from ort_harness.inputs.sizes import OPEN
from ort_harness.model.state import present_for
from ort_harness.plan import Drawn, Generated, InputPlan, Plan, StagePlan


def workload_toml(plan: Plan) -> str:
    pool = plan.global_thread_pool
    table = {
        "command": plan.command,
        "request": plan.requests and _filled({"url": plan.requests.url, "clients": plan.requests.clients}),
        "packages": plan.packages,
        "queue_depth": plan.queue_depth,
        "rate": plan.rate,
        "seconds": plan.seconds,
        "timeout": plan.timeout,
        "tolerance": plan.tolerance,
        "global_thread_pool": pool and dict(zip(("intra_op", "inter_op"), pool, strict=False)),
        "env": plan.env,
        "stage": [_stage(stage, plan) for stage in plan.stages],
    }
    return tomli_w.dumps(_filled(table))


def _stage(stage: StagePlan, plan: Plan) -> dict[str, Any]:
    callers = stage.callers if stage.callers > 1 else None
    if not stage.model:
        return _filled({"name": stage.name, "function": stage.function, "callers": callers})
    handed_on = {each.from_output for later in plan.stages for each in later.inputs if each.from_stage == stage.name}
    return _filled(
        {
            "name": stage.name,
            "model": stage.model,
            "providers": stage.providers,
            "io_binding": stage.io_binding,
            "on_device": [*stage.device_inputs, *(name for name in stage.device_outputs if name not in handed_on)],
            "provider_options": stage.provider_options,
            "session_options": stage.session_options,
            "config": stage.config_entries,
            "disabled_optimizers": stage.disabled_optimizers,
            "custom_ops": [name for name in stage.custom_ops if name != HIDDEN],
            "callers": callers,
            "reload_every": stage.reload_every,
            "state": False if stage.single_calls else _state(stage),
            "steps": stage.decoder and stage.decoder.steps,
            "inputs": _filled({each.name: _input(each) for each in stage.inputs if not _is_left_open(each, stage)}),
        }
    )


def _state(stage: StagePlan) -> dict[str, str]:
    """The pairs, unless their names tell them."""
    are_named_alike = all(present_for(name, stage.outputs) == output for name, output in stage.state.items())
    return {} if stage.decoder and are_named_alike else stage.state


def _is_left_open(plan: InputPlan, stage: StagePlan) -> bool:
    """What the runner fits to each prompt must not be tied to the size of one."""
    return _is_open_cache(plan, stage) or bool(stage.decoder and plan.name in stage.decoder.fitted)


def _is_open_cache(plan: InputPlan, stage: StagePlan) -> bool:
    """Whether it is a tensor of a decoder's cache that holds nothing, or that is wired by its name."""
    is_of_the_cache = stage.decoder and plan.name in stage.decoder.cache_inputs
    is_empty = plan.generated and "shape" in plan.guessed and 0 in plan.generated.shape
    return bool(is_of_the_cache and (is_empty or present_for(plan.name, [plan.from_output or ""])))


def _input(plan: InputPlan) -> dict[str, Any]:
    """An input's table. What it leaves open is wired or generated as by default."""
    if plan.from_stage:
        return {"from": f"{plan.from_stage}.{plan.from_output}"} if plan.from_output else {}
    if made := plan.generated:
        # Only what is left open gets its variants again.
        left_open = plan.guessed if plan.variants else []
        has_shape = plan.container not in ("text map", "number map") and "shape" not in left_open
        variants = list(plan.variants.values()) if "some sizes" in left_open else []
        shape = {"shape": _shape(made, variants)} if has_shape else {}
        values = {"value": _written(made.values)} if made.values else {"range": [made.low, made.high]}
        return shape | (values if made.order == "random" and "values" not in left_open else {}) | {"seed": made.seed}
    files = [file for file in plan.files if file != HIDDEN]
    return {"file": files if files[1:] else files[0]} if files else {}


def _shape(timed: Generated, variants: Sequence[Generated]) -> list[float | str]:
    """A size that any of the variants changes is left open."""
    shapes = [_written(each.sizes or each.shape) for each in (timed, *variants)]
    return [sizes[0] if len(set(sizes)) == 1 else OPEN for sizes in zip(*shapes, strict=True)]


def _written(numbers: Sequence[float | Drawn]) -> list[float | str]:
    return [f"{each}#{each.draw}" if isinstance(each, Drawn) else each for each in numbers]


def _filled(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value not in (None, [], {})}
