"""The outputs of a program's sessions, in an order that is the same in every process."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from ort_harness.effort import Quota
from ort_harness.errors import BadWorkload
from ort_harness.model.signature import read_signature
from ort_harness.outputs.collected import named_outputs
from ort_harness.outputs.comparing import Array, Outputs
from ort_harness.plan import Plan, StagePlan
from ort_harness.program.kept_calls import arrays_within, in_repeatable_order
from ort_harness.program.stages import ProgramStage


def session_outputs(stages: Mapping[str, ProgramStage], quota: Quota) -> Outputs:
    items_by_stage = {name: _items(stage, quota) for name, stage in stages.items()}
    coarse = [name for name, stage in stages.items() if stage.kept and stage.readable and _is_coarse(stage.readable)]
    return named_outputs(Plan("program", stages=list(map(StagePlan, stages))), items_by_stage, coarse)


def _items(stage: ProgramStage, quota: Quota) -> list[dict[str, Array]]:
    distinct: dict[tuple[object, ...], Array] = {}
    return [
        {
            name + part: distinct.setdefault((array.dtype, array.shape, array.tobytes()), array)
            for (name, part), array in arrays.items()
        }
        for arrays in arrays_within(in_repeatable_order(stage.kept), quota.stage_bytes)
    ]


@cache
def _is_coarse(model: Path) -> bool:
    try:
        return read_signature(model).is_coarse
    except BadWorkload:
        return False  # The program has deleted it.
