"""Compares the outputs of two processes, with the tolerance that their workloads call for."""

import re
from collections.abc import Collection
from typing import NamedTuple

from ort_bisect.measure.trial import Trial
from ort_common.devices import CPU
from ort_harness.outputs.comparing import TF32_TOLERANCE, OutputChange, Outputs, output_changes
from ort_harness.process.measure import Measurement

_CELL = re.compile(r"(\[[^\[\]]*\])+$")


class Process(NamedTuple):
    """What one process of a trial gave."""

    trial: Trial
    measurement: Measurement


def changed_outputs(before: Process, after: Process) -> frozenset[str]:
    return frozenset(change.name for change in differences(before, after) if change.beyond_rounding)


def differences(before: Process, after: Process, *, among: Collection[str] = ()) -> list[OutputChange]:
    """Of all outputs, or of those `among` and their cells."""
    plans = [trial.workload.plan for trial, _ in (before, after)]
    tolerance = max((plan.tolerance for plan in plans if plan.tolerance is not None), default=None)
    floor = 0.0
    if plans[0] is plans[1] and on_gpu(before.measurement) and on_gpu(after.measurement):
        # Each process picks its convolution algorithms anew, and they round differently.
        floor = TF32_TOLERANCE
    old, new = (
        {name: output for name, output in side.items() if not among or whole_output(name, among) in among}
        for side in paired_outputs(before, after)
    )
    measured = after.trial.workload.tolerances | before.trial.workload.tolerances
    return [] if before.measurement is after.measurement else output_changes(old, new, tolerance, floor, measured)


def whole_output(name: str, declared: Collection[str]) -> str:
    """The output that this is a cell of, as `scores[3]` is of a sequence."""
    return name if name in declared else _CELL.sub("", name) or name


def paired_outputs(before: Process, after: Process) -> tuple[Outputs, Outputs]:
    """Two workloads may name the same outputs differently."""
    old, new = before.measurement.outputs or {}, after.measurement.outputs or {}
    if before.trial.workload is after.trial.workload or len(old) != len(new):
        return old, new
    old_names = (name for name in old if name not in new)
    return old, {name if name in old else next(old_names): output for name, output in new.items()}


def on_gpu(measurement: Measurement) -> bool:
    return any(providers[0] != CPU.provider for providers in measurement.providers.values())


def repeats_exactly(one: Measurement, other: Measurement) -> bool:
    """Whether the items that both checked are the same, bit for bit. A slow process checks fewer."""
    first, second = one.outputs or {}, other.outputs or {}
    pairs = (pair for name in first for pair in zip(first[name].items, second[name].items, strict=False))
    return first.keys() == second.keys() and all(
        a is b or (a is not None and b is not None and a.shape == b.shape and a.tobytes() == b.tobytes())
        for a, b in pairs
    )
