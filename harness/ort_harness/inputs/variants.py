"""Other kinds of generated input, which reach code that the timed kind does not.

Each is fed once while outputs are checked. A variant changes only the sizes and values that the user left open.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ort_common.devices import BY_PROVIDER
from ort_harness.plan import Generated, InputPlan, Plan, StagePlan


@dataclass(frozen=True)
class Variant:
    name: str = ""
    batch: int = 1
    sequence: int = 128
    cached_tokens: int = 0
    new_tokens: int | None = None
    """Of a decoder, where that is not the length of its other sequences."""
    is_padded: bool = False
    """Whether the batch's last sequence ends early, and has a second segment."""
    is_of_a_decoder: bool = False
    """Whether it is of a decoder's first call, which steps follow."""


TIMED = Variant()
# Each changes little, since a model that refuses one change would hide the others.
VARIANTS = (
    Variant("padding", is_padded=True),
    Variant("a batch of 2", batch=2, is_padded=True),
    Variant("a decoding step", cached_tokens=7, new_tokens=1),
    # Kernels work in blocks of a power of two, and have other code for what is left over.
    Variant("a sequence of 37", sequence=37, cached_tokens=7),
)


def of_a_decoder(tokens: int, *, takes_prompts: bool, has_encoder: bool) -> tuple[Variant, ...]:
    """The timed kind and the variants, for a prompt of so many tokens. Every item has steps, so no variant is one."""

    def suited(variant: Variant) -> Variant:
        length = tokens if variant.sequence == TIMED.sequence else variant.sequence
        # A generated cache would not fit what the encoder gave.
        cached = 0 if has_encoder else variant.cached_tokens
        variant = replace(variant, is_of_a_decoder=True, new_tokens=length, cached_tokens=cached)
        return variant if takes_prompts else replace(variant, cached_tokens=length, new_tokens=1, is_padded=False)

    return tuple(suited(each) for each in (TIMED, *VARIANTS) if not each.new_tokens)


def with_steady_shapes_where_needed(stages: list[StagePlan]) -> list[StagePlan]:
    """TensorRT would build its engines anew for another shape, and the timed processes share those engines."""
    devices = (BY_PROVIDER[name] for stage in stages for name in stage.providers if name in BY_PROVIDER)
    if not any(device.needs_tensorrt for device in devices):
        return stages
    reshaping = {
        name
        for stage in stages
        for each in stage.inputs
        for name, made in each.variants.items()
        if each.generated and made.shape != each.generated.shape
    }
    return _without(stages, reshaping)


def with_common_variants(one: Plan, other: Plan) -> list[Plan]:
    """Two workloads that are compared keep only the variants that feed both the same."""
    differing = {each.name for each in VARIANTS if _fed(one, each.name) != _fed(other, each.name)}
    return [replace(plan, stages=_without(plan.stages, differing)) for plan in (one, other)]


def _fed(plan: Plan, variant: str) -> list[Generated]:
    made = (each.variants[variant] for stage in plan.stages for each in stage.inputs if variant in each.variants)
    return sorted(made, key=lambda each: each.seed)


def _without(stages: Sequence[StagePlan], variants: set[str]) -> list[StagePlan]:
    def without(plan: InputPlan) -> InputPlan:
        return replace(plan, variants={name: made for name, made in plan.variants.items() if name not in variants})

    return [replace(stage, inputs=list(map(without, stage.inputs))) for stage in stages]


def without_variants(plan: Plan) -> Plan:
    stages = [replace(stage, inputs=[replace(each, variants={}) for each in stage.inputs]) for stage in plan.stages]
    return replace(plan, stages=stages)
