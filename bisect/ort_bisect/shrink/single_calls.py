"""Turns a workload that feeds a state back into workloads of single calls, since only those can be cut."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

from ort_bisect.change import Change
from ort_bisect.measure.new_lengths import TimeAtNewLengths
from ort_bisect.measure.phases import phase_of
from ort_bisect.measure.sampler import Sampler
from ort_harness.inputs.saved import SavedInputs
from ort_harness.model.signature import read_signature
from ort_harness.outputs.comparing import Array
from ort_harness.plan import Plan, StagePlan
from ort_harness.process.tensor_values import values_at
from ort_harness.runner.common.decoders import FIRST_TOKEN, NEXT_TOKEN

RECORDED_CALLS = 4
OF_A_LATER_CALL = "values that earlier calls computed"
"""The note of a recorded input that holds none of the user's data."""


def feeds_back(plan: Plan) -> bool:
    return any(stage.state or stage.decoder for stage in plan.stages)


def is_fed_own_data(plan: Plan) -> bool:
    """Whether the values that flow may come from the user's files or functions."""
    inputs = (each for stage in plan.stages for each in stage.inputs)
    return plan.runs_user_code or any(each.file and each.note != OF_A_LATER_CALL for each in inputs)


def as_single_calls(change: Change, sampler: Sampler, scratch: Path) -> Iterator[Plan]:
    """The first calls, and then later ones with the state that the good side gave. A phase has only one of the two."""
    if isinstance(change.goal.metric, TimeAtNewLengths):
        return
    plan, phase = change.good.workload.plan, phase_of(change.goal.metric)
    if phase != NEXT_TOKEN:
        yield replace(plan, stages=list(map(as_first_call, plan.stages)))
    later = [stage for stage in plan.stages if stage.state and not (stage.decoder and not stage.decoder.steps)]
    if phase != FIRST_TOKEN and later:
        sampler.progress.doing(f"recording the state that flows on {change.good}")
        stages = [stage for stage in later if stage.decoder or not phase]
        yield replace(plan, stages=[_later_calls(stage, change, sampler, scratch) for stage in stages])


def as_first_call(stage: StagePlan) -> StagePlan:
    """What was fed back stays on the GPU, as it did in the loop."""
    if not (stage.state or stage.decoder):
        return stage
    fed_back = (stage.decoder.cache if stage.decoder else stage.state.values()) if stage.binds_on_gpu else ()
    on_device = [name for name in stage.outputs if name in (*stage.device_outputs, *fed_back)]
    return replace(stage, state={}, decoder=None, single_calls=True, device_outputs=on_device)


def _later_calls(stage: StagePlan, change: Change, sampler: Sampler, scratch: Path) -> StagePlan:
    good, names = change.good, [each.name for each in stage.inputs]
    plan = good.workload.plan.making_only(NEXT_TOKEN)
    limits = sampler.patience.limits(good, change.goal.metric.least_patience)
    count = 1 if stage.decoder and change.goal.figure else RECORDED_CALLS
    with sampler.quiet_machine():
        calls = values_at(plan, stage.name, names, sampler.installer.runtime(good.target), limits, count)
    model = read_signature(Path(str(stage.model)))
    saved, note = SavedInputs(model, Path(mkdtemp(dir=scratch))), "" if is_fed_own_data(plan) else OF_A_LATER_CALL
    for call in calls:
        for name, array in call.items():
            saved.add(model.takes[name], array, note)
    recorded = saved.plans()
    inputs = [recorded.get(given.name, given) for given in stage.inputs]
    return replace(as_first_call(stage), inputs=inputs, device_inputs=resident_inputs(stage, calls[0] if calls else {}))


def resident_inputs(stage: StagePlan, call: Mapping[str, Array]) -> list[str]:
    """The inputs of a later call that lie on the GPU already: the state, and what a decoder's steps only read."""
    if not stage.binds_on_gpu:
        return []
    resident = {*stage.device_inputs, *stage.state}
    if stage.decoder:
        resident |= {name for name, array in call.items() if array.dtype.kind == "f"} - {stage.decoder.tokens}
    return [name for name, array in call.items() if name in resident and array.size]
