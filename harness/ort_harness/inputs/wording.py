"""Tells the user what was fed, and what to give when a guess did not run."""

import re

from ort_harness.effort import QUOTA
from ort_harness.plan import Drawn, Generated, InputPlan, Plan

MOST_VALUES_SHOWN = 8
_UNKNOWN_OPERATOR = "is not a registered function/op"
_BUILT_IN_DOMAIN = re.compile(r"com\.microsoft[.\w]*:|ai\.onnx\.(ml|preview)")
_FAILED_RUN = re.compile(r"while running|INVALID_ARGUMENT|RUNTIME_EXCEPTION|SIG(FPE|SEGV)")


def describe_inputs(plan: Plan) -> list[str]:
    """Where each input comes from, for the user to check."""
    lines = [f"{stage.name}.{each.name}: {_origin(each)}" for stage in plan.stages for each in stage.inputs]
    variants = _variants(plan)
    return [*lines, f"variants, whose outputs are checked too: {variants}"] if variants else lines


def _variants(plan: Plan) -> str:
    """Each with its item's number. The runner feeds them by name, after every set of inputs."""
    names = sorted({name for stage in plan.stages for each in stage.inputs for name in each.variants})
    first = 1 + max([QUOTA.fewest_items, *(stage.pass_length for stage in plan.stages)])
    return ", ".join(f"{name} (item {number})" for number, name in enumerate(names, first))


def advice_on_failure(plan: Plan, error: str) -> str | None:
    """What the user should add, if a guess or a missing library may have caused this error."""
    stage = next((stage for stage in plan.stages if stage.model and f"stage '{stage.name}'" in error), None)
    if not stage:
        return None
    if _UNKNOWN_OPERATOR in error and not _BUILT_IN_DOMAIN.search(error):
        return 'Name the library of its custom operators in a workload file, as in custom_ops = "./libops.so"'
    if not _FAILED_RUN.search(error) or "Load model" in error:
        return None
    inputs = [each for each in stage.inputs if not each.from_stage]
    for each in inputs:
        if {"shape", "some sizes"} & set(each.guessed) and each.generated:
            shape = f"{each.name}={_shape(each.generated)}"
            return f"The shape {shape} was a guess: give the right one with --shape, or real inputs with --data"
    return "Its inputs were generated: give real ones with --data" if any(each.guessed for each in inputs) else None


def _origin(plan: InputPlan) -> str:
    if plan.from_stage:
        return f"from {plan.from_stage}" + (f".{plan.from_output}" if plan.from_output else "")
    if made := plan.generated:
        kind = f"{plan.container} of {made.dtype}" if plan.container else made.dtype
        return f"{kind} {_shape(made)}{_values(made)}" + (f" ({plan.note})" if plan.note else "")
    if plan.more_files:
        return f"from {plan.note or 'files'}, {len(plan.files)} items in turn"
    return f"from {plan.note or 'a file'}"


def _shape(made: Generated) -> str:
    return "x".join(map(str, made.sizes or made.shape)) or "scalar"


def _values(made: Generated) -> str:
    if made.values:
        shown = [str(each) if isinstance(each, Drawn) else f"{each:g}" for each in made.values[:MOST_VALUES_SHOWN]]
        return f" = {','.join(shown)}{'...' if len(made.values) > len(shown) else ''}"
    if made.order != "random":
        return f" from {made.low:g} up" if made.order == "counting" else ""
    return f" = {made.low:g}" if made.low == made.high else f" in [{made.low:g}, {made.high:g}]"
