"""A program's calls and their outputs, from its sessions' reports."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from ort_harness.effort import Quota
from ort_harness.errors import BadWorkload
from ort_harness.model.signature import read_signature
from ort_harness.outputs.calls import Array, Call, OutputSource, ProgramCalls, StageCalls
from ort_harness.outputs.comparing import Output, Outputs
from ort_harness.outputs.tokens import are_of_words
from ort_harness.plan import Plan, StagePlan, recorded_name
from ort_harness.program.kept_calls import KeptArrays, within_quota
from ort_harness.program.stages import ProgramStage
from ort_harness.runner.common.decoders import LOGITS, OF_THE_PROMPT


def calls_by_stage(
    stages: Mapping[str, ProgramStage], load_errors: Mapping[str, str], quota: Quota
) -> dict[str, StageCalls]:
    """`load_errors` are by stage too."""
    calls = {name: _calls_of(stage, quota) for name, stage in stages.items()}
    return calls | {name: replace(calls.get(name, StageCalls()), load_error=text) for name, text in load_errors.items()}


def session_outputs(program: ProgramCalls) -> Outputs:
    plan = Plan("program", stages=list(map(StagePlan, program.stages)))
    return {
        recorded_name(plan, stage, name): Output(
            items := [call.outputs.get(name) for call in calls.kept],
            coarse=calls.is_coarse,
            is_logits=calls.is_decoder and LOGITS in name and are_of_words(items),
            source=OutputSource(program, stage, name),
        )
        for stage, calls in program.stages.items()
        for name in dict.fromkeys(name for call in calls.kept for name in call.outputs)
    }


def _calls_of(stage: ProgramStage, quota: Quota) -> StageCalls:
    distinct: dict[tuple[object, ...], Array] = {}
    kept = []
    for call in within_quota(stage.kept, quota):
        outputs = {
            name + part: distinct.setdefault((array.dtype, array.shape, array.tobytes()), array)
            for (name, part), array in (_by_token(call.arrays()) if stage.is_decoder else call.arrays()).items()
        }
        sketch = call.arrays("sketch")
        kept.append(Call(call.inputs, [sketch[key] for key in sorted(sketch)], outputs))
    return StageCalls(
        count=len(stage.calls),
        kept=kept,
        content=stage.sessions[0].content,
        raised={digest: error for session in stage.sessions for digest, error in session.raised},
        unread=sorted({name for call in stage.kept for name in call.unread}),
        noted=[call for session in stage.sessions for call in session.noted],
        is_decoder=stage.is_decoder,
        is_coarse=bool(kept and stage.readable and _is_coarse(stage.readable)),
    )


def _by_token(arrays: KeptArrays) -> KeptArrays:
    """A decoder's outputs, with the logits that choose a token apart from the prompt's others."""
    parted = dict(arrays)
    for (name, part), array in arrays.items():
        if LOGITS in name and not part and array.ndim == 3 and array.shape[1] > 1:
            parted[name, ""], parted[name, OF_THE_PROMPT] = array[:, -1:], array[:, :-1]
    return parted


@cache
def _is_coarse(model: Path) -> bool:
    try:
        return read_signature(model).is_coarse
    except BadWorkload:
        return False  # The program has deleted it.
