"""Measures each output's tolerance: how far it moves when only the last bits of the models' weights change.

A long model can spread rounding far beyond the default tolerance, and one that quantises turns a last bit into a whole
step. One candidate runs both the models and their nudged copies, so a fault of its own cannot excuse itself.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_bisect.measure.differences import Process, differences
from ort_harness.outputs.comparing import MOST_ROUNDING, Outputs, Tolerance, measured_tolerance, output_changes
from ort_harness.outputs.nudged_weights import save_nudged
from ort_harness.plan import Plan
from ort_harness.process.measure import Measurement
from ort_harness.program import stand_ins

RunPlan = Callable[[Plan], Measurement | None]

WIDEST_TOLERANCE = 0.15
"""Of the mean difference. A wider one would excuse a layer that is off by half."""


def is_in_doubt(one: Process, other: Process) -> bool:
    """Whether an output is beyond the default tolerance, and a measured one could still excuse it."""
    workload = one.trial.workload
    if workload.plan.tolerance is not None or not (one.measurement.outputs and other.measurement.outputs):
        return False
    return any(change.may_be_rounding and change.name not in workload.tolerances for change in differences(one, other))


def hidden_by_rounding(one: Process, other: Process) -> list[str]:
    """The outputs whose difference only a tolerance excused that is too wide to earn a pass."""
    tolerances = other.trial.workload.tolerances | one.trial.workload.tolerances
    widths = {name: min(each["mean"], each.get("overall", math.inf)) for name, each in tolerances.items() if each}
    wide = {name for name, width in widths.items() if width > WIDEST_TOLERANCE}
    return [
        change.name
        for change in (differences(one, other, among=wide) if wide else ())
        if not change.beyond_rounding and change.figures["max"] > MOST_ROUNDING
    ]


def measure_rounding(process: Process, run: RunPlan, plan: Plan | None = None) -> None:
    """Gives the process's outputs their tolerances, once for each workload. Give `plan` if it ran another one."""
    workload, outputs = process.trial.workload, process.measurement.outputs or {}
    unmeasured = outputs.keys() - workload.tolerances.keys()
    if unmeasured and workload.plan.tolerance is None:
        workload.tolerances.update({name: {} for name in unmeasured})
        found = tolerances_of(plan or workload.plan, process.measurement, run)
        workload.tolerances.update({name: found[name] for name in unmeasured & found.keys()})


def tolerances_of(plan: Plan, measurement: Measurement, run: RunPlan) -> dict[str, Tolerance]:
    """By output. `run` collects a plan's outputs on the candidate that gave the measurement."""
    with TemporaryDirectory(prefix="ort-bisect-") as scratch:
        folder, baseline = Path(scratch), measurement.outputs or {}
        plan = replace(plan, env=plan.env | {stand_ins.VARIABLE: scratch})
        # Another process saves the models that are in memory. It also vouches for outputs whose tolerance has no limit.
        if measurement.has_models_in_memory or any(output.coarse for output in baseline.values()):
            baseline = _repeated(baseline, run(plan))
        copies = {Path(model): stand_ins.place_for(model, folder) for model in measurement.models.values()}
        copies |= stand_ins.places_for_saved(folder)
        copies = {model: copy for model, copy in copies.items() if baseline and save_nudged(model, copy)}
        nudged = run(_with_models(plan, copies)) if copies else None
    moved = (nudged and nudged.outputs) or {}
    return {name: measured_tolerance(baseline[name], moved[name]) for name in baseline.keys() & moved.keys()}


def _repeated(first: Outputs, repeat: Measurement | None) -> Outputs:
    """The outputs that came out the same again. The others would move without any nudge."""
    again = (repeat and repeat.outputs) or {}
    unstable = {change.name for change in output_changes(first, again) if change.beyond_rounding}
    return {name: output for name, output in again.items() if name not in unstable}


def _with_models(plan: Plan, copies: Mapping[Path, Path]) -> Plan:
    """A program has no stages in its plan, and finds the copies as stand-ins."""
    stages = [
        replace(stage, model=str(copies[Path(stage.model)])) if stage.model and Path(stage.model) in copies else stage
        for stage in plan.stages
    ]
    return replace(plan, stages=stages)
