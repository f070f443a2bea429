"""Plans what is fed back to a stage's model: a decoder's cache, or a recurrent state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ort_harness.errors import BadWorkload
from ort_harness.inputs.open_inputs import OpenInputs
from ort_harness.inputs.variants import of_a_decoder
from ort_harness.model.decoder import Decoder, with_head_sizes
from ort_harness.model.signature import Signature
from ort_harness.model.state import StatePairs, cache_pairs, named_pairs, recurrent_pairs
from ort_harness.plan import DecoderPlan, InputPlan, StagePlan
from ort_harness.runner.pipeline.nvidia import replays_cuda_graph
from ort_harness.workload.file_keys import StageKeys

STEPS = 8
PROMPT_TOKENS, PROMPT_TOKENS_AFTER_AN_ENCODER = 64, 4


@dataclass(frozen=True)
class Feedback:
    """What a stage's keys and its model say. The inputs are planned in between its two methods."""

    keys: StageKeys
    state: StatePairs
    decoder: Decoder | None

    @classmethod
    def of(cls, keys: StageKeys, model: Signature) -> "Feedback":
        # A CUDA graph replays only one shape.
        is_replayed = any(map(replays_cuda_graph, keys.provider_options.values()))
        if isinstance(keys.state, dict):
            state = named_pairs(model, keys.state)
            decoder = Decoder.of(model, state) if state and not is_replayed else None
        else:
            decoder = Decoder.of(model, cache_pairs(model)) if keys.state and not is_replayed else None
            state = decoder.state if decoder else recurrent_pairs(model) if keys.state else {}
        feedback = cls(keys, state, decoder)
        if keys.steps and not feedback.takes_steps:
            raise BadWorkload(
                "'steps' is for a decoder, which takes tokens, a cache that grows and a 2-D mask, and no CUDA graph. "
                "Name the cache's pairs with 'state', or remove 'steps'."
            )
        return feedback

    @property
    def takes_steps(self) -> bool:
        return bool(self.decoder and self.state)

    def suited(self, inputs: OpenInputs) -> OpenInputs:
        """The generator of inputs, such that it makes a decoder's first call."""
        if not (decoder := self.decoder):
            return replace(inputs, model=with_head_sizes(inputs.model))
        model, dims = decoder.with_usual_dims(inputs.dims)
        tokens = PROMPT_TOKENS_AFTER_AN_ENCODER if decoder.has_encoder else PROMPT_TOKENS
        variants = of_a_decoder(tokens, takes_prompts=decoder.takes_prompts, has_encoder=decoder.has_encoder)
        return replace(
            inputs, model=with_head_sizes(model), dims=dims, variants=variants, fitted=_following_the_tokens(decoder)
        )

    def applied_to(self, stage: StagePlan) -> StagePlan:
        if not self.keys.state:
            return replace(stage, single_calls=True)
        fed_back = [each for each in stage.inputs if each.name in self.state]
        is_asked_for = isinstance(self.keys.state, dict) or self.keys.steps is not None
        if self.decoder:
            # Data that holds a full cache is of single calls.
            is_of_calls = any(each.file and any(map(all, _shapes(each))) for each in fed_back)
            return self._as_decoder(stage, self.decoder) if is_asked_for or not is_of_calls else stage
        is_in_order = stage.callers == 1 and not any(each.draws_sizes for each in fed_back)
        if is_asked_for and self.state and not is_in_order:
            raise BadWorkload("'state' passes from each item to the next. Give it one caller, and one shape.")
        if not is_asked_for and not (is_in_order and all(each.generated and not each.from_stage for each in fed_back)):
            return stage
        inputs = [_from_zero(each) if each in fed_back else each for each in stage.inputs]
        return replace(stage, state=self.state, inputs=inputs)

    def _as_decoder(self, stage: StagePlan, decoder: Decoder) -> StagePlan:
        inputs = {each.name: each for each in stage.inputs}
        has_prompt = decoder.takes_prompts and not self._starts_with_a_step(inputs, decoder)
        steps = 0 if not self.state else STEPS if self.keys.steps is None else self.keys.steps
        if not (has_prompt or steps):
            raise BadWorkload("this decoder reads no prompt, so with no steps it has nothing to do. Raise 'steps'.")
        if any(0 in shape[:2] for shape in _shapes(inputs[decoder.tokens.name])):
            raise BadWorkload(f"a prompt in '{decoder.tokens.name}' is empty. Give each at least one token.")
        _require_positions([inputs[name] for name in decoder.positions], steps if has_prompt else steps - 1)
        is_given = bool(inputs[decoder.tokens.name].file or inputs[decoder.tokens.name].from_stage)
        following = [inputs[name] for name in (_following_the_tokens(decoder) if is_given else decoder.counters)]
        plan = DecoderPlan(
            tokens=decoder.tokens.name,
            steps=steps,
            has_prompt=has_prompt,
            cache_inputs=decoder.cache_inputs,
            cache=decoder.cache_outputs,
            of_the_encoder=decoder.of_the_encoder,
            length_at=decoder.length_at,
            logits=decoder.logits,
            mask=decoder.mask,
            positions=decoder.positions,
            with_each_token=decoder.with_each_token,
            counters=decoder.counters,
            branch=decoder.branch,
            fitted=[each.name for each in following if each.generated and "values" in each.guessed],
        )
        # On a CPU, binding dozens of tensors for each step costs more than it saves.
        binds = stage.io_binding and (stage.uses_gpu or "io_binding" in self.keys.model_fields_set)
        # A variant's cache or mask would not fit a prompt that stays as it is.
        fed = [replace(each, variants={}) for each in stage.inputs] if is_given else stage.inputs
        return replace(stage, inputs=fed, state=self.state, decoder=plan, io_binding=binds)

    def _starts_with_a_step(self, inputs: dict[str, InputPlan], decoder: Decoder) -> bool:
        """Whether an earlier stage fills the cache, or the given shapes are those of one token after a full one."""
        if not decoder.length_at:
            return False
        tokens, cache = inputs[decoder.tokens.name], inputs[decoder.length_at[0]]
        has_one_token = {shape[1] for shape in _shapes(tokens)} == {1}
        return bool(cache.from_output) or (has_one_token and all(map(all, _shapes(cache))))


def with_caches_handed_on(stages: list[StagePlan]) -> list[StagePlan]:
    read = {(each.from_stage, each.from_output) for stage in stages for each in stage.inputs}
    return [
        replace(stage, decoder=replace(stage.decoder, hands_cache_on=True))
        if stage.decoder and read.intersection((stage.name, name) for name in stage.decoder.cache)
        else stage
        for stage in stages
    ]


def _require_positions(positions: Sequence[InputPlan], further: int) -> None:
    for made in (each.generated for each in positions if each.generated and each.generated.order == "counting"):
        if (needed := made.low + made.shape[-1] + further) > made.high + 1:
            raise BadWorkload(
                f"the model has {made.high + 1:.0f} positions, and its prompt and steps need {needed:.0f}. "
                "Give it a shorter prompt with --shape, or fewer 'steps' in a workload file."
            )


def _from_zero(state: InputPlan) -> InputPlan:
    if not (state.generated and "values" in state.guessed) or state.onnx_type:
        return state
    return replace(state, generated=replace(state.generated, low=0, high=0))


def _following_the_tokens(decoder: Decoder) -> list[str]:
    return [name for name in (decoder.mask, *decoder.positions, *decoder.counters) if name]


def _shapes(plan: InputPlan) -> list[Sequence[int]]:
    """Those of its files, or else the largest that is generated."""
    saved = [np.load(file, mmap_mode="r").shape for file in plan.files if Path(file).suffix == ".npy"]
    return saved or ([plan.generated.shape] if plan.generated else [])
