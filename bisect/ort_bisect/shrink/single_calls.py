"""Turns a workload that feeds a state back into workloads of single calls, since only those can be cut."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from ort_bisect.change import Change
from ort_bisect.measure.phases import phase_of
from ort_bisect.measure.sampler import Sampler
from ort_harness.plan import InputPlan, Plan, StagePlan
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
    plan, phase = change.good.workload.plan, phase_of(change.goal.metric)
    if phase != NEXT_TOKEN:
        yield replace(plan, stages=list(map(_single, plan.stages)))
    later = [stage for stage in plan.stages if stage.state and not (stage.decoder and not stage.decoder.steps)]
    if phase != FIRST_TOKEN and later:
        sampler.progress.doing(f"recording the state that flows on {change.good}")
        stages = [stage for stage in later if stage.decoder or not phase]
        yield replace(plan, stages=[_later_calls(stage, change, sampler, scratch) for stage in stages])


def _single(stage: StagePlan) -> StagePlan:
    return replace(stage, state={}, decoder=None, single_calls=True) if stage.state or stage.decoder else stage


def _later_calls(stage: StagePlan, change: Change, sampler: Sampler, scratch: Path) -> StagePlan:
    good, names = change.good, [each.name for each in stage.inputs]
    plan = good.workload.plan.making_only(NEXT_TOKEN)
    limits = sampler.patience.limits(good, change.goal.metric.least_patience)
    count = 1 if stage.decoder and change.goal.figure else RECORDED_CALLS
    with sampler.quiet_machine():
        calls = values_at(plan, stage.name, names, sampler.installer.runtime(good.target), limits, count)
    folder, inputs = Path(mkdtemp(dir=scratch)), []
    for place, given in enumerate(stage.inputs):
        files = [str(folder / f"{place}-{number}.npy") for number, call in enumerate(calls) if given.name in call]
        for file, call in zip(files, calls, strict=False):
            np.save(file, call[given.name])
        note = "" if is_fed_own_data(plan) else OF_A_LATER_CALL
        inputs.append(InputPlan(given.name, file=files[0], more_files=files[1:], note=note) if files else given)
    on_device = stage.state if stage.io_binding and stage.uses_gpu else {}
    return replace(_single(stage), inputs=inputs, device_inputs=[*on_device], device_outputs=[*on_device.values()])
