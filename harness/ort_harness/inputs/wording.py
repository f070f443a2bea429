"""Tells the user what was fed, and what to give when a guess did not run."""

import re
from collections.abc import Iterator

from ort_harness.effort import QUOTA
from ort_harness.plan import Drawn, Generated, InputPlan, Plan, StagePlan
from ort_harness.runner.common.decoders import CACHE, STATE

MOST_VALUES_SHOWN = 8
_UNKNOWN_OPERATOR = "is not a registered function/op"
_BUILT_IN_DOMAIN = re.compile(r"com\.microsoft[.\w]*:|ai\.onnx\.(ml|preview)")
_FAILED_RUN = re.compile(r"while running|INVALID_ARGUMENT|RUNTIME_EXCEPTION|SIG(FPE|SEGV)")


def describe_inputs(plan: Plan) -> list[str]:
    """Where each input comes from, for the user to check."""
    lines = [line for stage in plan.stages for line in _of_stage(stage)]
    variants = _variants(plan)
    return [*lines, f"variants, whose outputs are checked too: {variants}"] if variants else lines


def _of_stage(stage: StagePlan) -> Iterator[str]:
    """A cache or a state of several tensors is one input."""
    decoder = stage.decoder
    joined = [each for each in stage.inputs if each.name in (decoder.cache_inputs if decoder else stage.state)]
    for each in (each for each in stage.inputs if each not in joined):
        is_fitted = decoder and each.name in decoder.fitted and not each.from_stage
        yield f"{stage.name}.{each.name}: {'made to fit the tokens' if is_fitted else _origin(each)}"
    if decoder and decoder.length_at:
        name, axis = decoder.length_at
        first = next(each for each in joined if each.name == name)
        start = f"from {first.from_stage}" if first.from_stage else _origin(first)
        if (made := first.generated) and not first.from_stage:
            start = f"{length} tokens at first" if (length := (made.sizes or made.shape)[axis]) else "empty"
        fed_back = f", then fed back for {decoder.steps:,} steps of one token" if decoder.steps else ""
        tensors = f"{len(joined)} tensors" if joined[1:] else "1 tensor"
        yield f"{stage.name}.{CACHE}: {tensors}, {start}{fed_back}"
    elif len(joined) > 1:
        yield f"{stage.name}.{STATE}: {len(joined)} tensors, fed back from each item to the next"
    elif joined:
        yield f"{stage.name}.{joined[0].name}: {_origin(joined[0])}, then fed back from {stage.state[joined[0].name]}"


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
