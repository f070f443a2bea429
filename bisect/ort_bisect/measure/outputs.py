"""Compares two trials' outputs, with the tolerance that their workloads call for."""

import re
from collections.abc import Collection

from ort_bisect.measure.trial import Sides, Trial, TrialLog
from ort_harness.errors import BadWorkload
from ort_harness.outputs.comparing import TF32_TOLERANCE, OutputChange, Outputs, output_changes, require_comparable
from ort_harness.plan import CPU
from ort_harness.process.measure import Measurement

Side = tuple[Trial, Measurement]
_CELL = re.compile(r"(\[[^\[\]]*\])+$")


def changed_outputs(before: Side, after: Side) -> frozenset[str]:
    return frozenset(change.name for change in differences(before, after) if change.beyond_rounding)


def differing_outputs(one: Trial, other: Trial, log: TrialLog) -> frozenset[str]:
    """Those too that are unstable on one side alone, whatever its first process gave."""
    unstable = log.unstable_outputs
    changed = changed_outputs((one, log.first[one]), (other, log.first[other]))
    return (changed | unstable[one] | unstable[other]) - (unstable[one] & unstable[other])


def outputs_to_follow(sides: Sides, among: frozenset[str] | None, log: TrialLog) -> frozenset[str]:
    differing = differing_outputs(*sides, log) - log.unstable_outputs[sides.well]
    differing = differing if among is None else differing & among
    # A program may print the version, which differs at every step.
    printed = {name for side in sides for name, output in (log.first[side].outputs or {}).items() if output.lines}
    return differing - printed or differing


def were_compared(good: Trial, bad: Trial, log: TrialLog) -> bool:
    """Whether at least one output of the two could have shown a difference."""
    if not all(side in log.first and log.first[side].outputs for side in (good, bad)):
        return False
    unstable = log.unstable_outputs[good] | log.unstable_outputs[bad]
    sides = paired_outputs((good, log.first[good]), (bad, log.first[bad]))
    try:
        require_comparable(*({name: side[name] for name in side.keys() - unstable} for side in sides))
    except BadWorkload:
        return False
    return True


def require_comparable_outputs(good: Trial, bad: Trial, log: TrialLog) -> None:
    require_comparable(*paired_outputs((good, log.first[good]), (bad, log.first[bad])))


def differences(before: Side, after: Side, *, among: Collection[str] = ()) -> list[OutputChange]:
    """Of all outputs, or of those `among` and their cells."""
    plans = [trial.workload.plan for trial, _ in (before, after)]
    tolerance = max((plan.tolerance for plan in plans if plan.tolerance is not None), default=None)
    floor = 0.0
    if plans[0] is plans[1] and on_gpu(before[1]) and on_gpu(after[1]):
        # Each process picks its convolution algorithms anew, and they round differently.
        floor = TF32_TOLERANCE
    old, new = (
        {name: output for name, output in side.items() if not among or whole_output(name, among) in among}
        for side in paired_outputs(before, after)
    )
    rounding = before[0].workload.rounding.errors or after[0].workload.rounding.errors
    return [] if before[1] is after[1] else output_changes(old, new, tolerance, floor, rounding)


def whole_output(name: str, declared: Collection[str]) -> str:
    """The output that this is a cell of, as `scores[3]` is of a sequence."""
    return name if name in declared else _CELL.sub("", name) or name


def paired_outputs(before: Side, after: Side) -> tuple[Outputs, Outputs]:
    """Two workloads may name the same outputs differently."""
    old, new = before[1].outputs or {}, after[1].outputs or {}
    if before[0].workload is after[0].workload or len(old) != len(new):
        return old, new
    old_names = (name for name in old if name not in new)
    return old, {name if name in old else next(old_names): output for name, output in new.items()}


def on_gpu(measurement: Measurement) -> bool:
    return any(providers[0] != CPU for providers in measurement.providers.values())
