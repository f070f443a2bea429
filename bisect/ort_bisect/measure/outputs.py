"""Compares two trials' outputs, with the tolerance that their workloads call for."""

from ort_bisect.measure.metric import Metric
from ort_bisect.measure.trial import Sides, Trial, TrialLog
from ort_bisect.progress import Notes
from ort_harness.errors import BadWorkload
from ort_harness.measure import Measurement
from ort_harness.outputs import (
    HALF_PRECISION_TOLERANCE,
    TF32_TOLERANCE,
    OutputChange,
    Outputs,
    output_changes,
    require_comparable,
)
from ort_harness.plan import CPU
from ort_profiles.records import Finding

Side = tuple[Trial, Measurement]
MOST_FINDINGS = 5
UNSTABLE = "Look for a race or for memory that is read before it is written: try one thread."


def changed_outputs(before: Side, after: Side) -> frozenset[str]:
    return frozenset(change.name for change in _differences(before, after) if change.beyond_rounding)


def differing_outputs(one: Trial, other: Trial, log: TrialLog) -> frozenset[str]:
    """Those too that are unstable on one side alone, whatever its first process gave."""
    unstable = log.unstable_outputs
    changed = changed_outputs((one, log.first[one]), (other, log.first[other]))
    return (changed | unstable[one] | unstable[other]) - (unstable[one] & unstable[other])


def outputs_to_follow(sides: Sides, among: frozenset[str] | None, log: TrialLog) -> frozenset[str]:
    differing = differing_outputs(*sides, log) - log.unstable_outputs[sides.well]
    return differing if among is None else differing & among


def output_findings(good: Trial, bad: Trial, metric: Metric, log: TrialLog, notes: Notes) -> list[Finding]:
    """Where outputs are what was asked about, differences within rounding become a note."""
    were_asked_about = metric.is_about_outputs
    if not ({good, bad} <= log.first.keys() and (were_asked_about or good.workload.has_steady_outputs)):
        return []
    before, after, unstable = (good, log.first[good]), (bad, log.first[bad]), log.unstable_outputs
    left_out = unstable[good] & unstable[bad] if were_asked_about else unstable[good] | unstable[bad]
    if left_out:
        notes.add(f"These outputs change from run to run, and were not compared: {', '.join(sorted(left_out))}.")
    by_name = {change.name: change for change in _differences(before, after)}
    for name in sorted(unstable[good] ^ unstable[bad]):
        side = good if name in unstable[good] else bad
        figures = by_name[name].figures if name in by_name else {}
        by_name[name] = OutputChange(name, f"is unstable on {side}: it differs from run to run", figures, unstable=True)
    differences = [by_name[name] for name in by_name if name in (metric.outputs or by_name) and name not in left_out]
    for change in differences[:MOST_FINDINGS] if were_asked_about else ():
        if not change.beyond_rounding:
            notes.add(f"Within rounding, output '{change.name}' of {bad} {change.text}.")
    advice = "Check which side is right." if were_asked_about else "Bisect it with --metric output."
    if on_gpu(before[1]) != on_gpu(after[1]):
        advice = "GPUs round float32 products to TF32 by default: try the provider option use_tf32=0."
    return [
        Finding(
            "output-changed",
            c.name,
            f"Output '{c.name}' {c.text}.",
            UNSTABLE if c.unstable else advice,
            None,
            c.figures,
        )
        for c in [change for change in differences if change.beyond_rounding][:MOST_FINDINGS]
    ]


def were_compared(good: Trial, bad: Trial, log: TrialLog) -> bool:
    """Whether at least one output of the two could have shown a difference."""
    if not ({good, bad} <= log.first.keys() and good.workload.has_steady_outputs):
        return False
    unstable = log.unstable_outputs[good] | log.unstable_outputs[bad]
    sides = _outputs((good, log.first[good]), (bad, log.first[bad]))
    try:
        require_comparable(*({name: side[name] for name in side.keys() - unstable} for side in sides))
    except BadWorkload:
        return False
    return True


def require_comparable_outputs(good: Trial, bad: Trial, log: TrialLog) -> None:
    require_comparable(*_outputs((good, log.first[good]), (bad, log.first[bad])))


def _differences(before: Side, after: Side) -> list[OutputChange]:
    plans = [trial.workload.plan for trial, _ in (before, after)]
    tolerance = max((plan.tolerance for plan in plans if plan.tolerance is not None), default=None)
    floor = 0.0
    if all(plan.coarse_arithmetic for plan in plans):
        floor = HALF_PRECISION_TOLERANCE
    elif plans[0] is plans[1] and on_gpu(before[1]) and on_gpu(after[1]):
        # Each process picks its convolution algorithms anew, and they round differently.
        floor = TF32_TOLERANCE
    return [] if before[1] is after[1] else output_changes(*_outputs(before, after), tolerance, floor)


def _outputs(before: Side, after: Side) -> tuple[Outputs, Outputs]:
    """Two workloads may name the same outputs differently."""
    old, new = before[1].outputs or {}, after[1].outputs or {}
    is_renamed = before[0].workload is not after[0].workload and len(old) == len(new) and old.keys() != new.keys()
    return old, dict(zip(old, new.values(), strict=True)) if is_renamed else new


def on_gpu(measurement: Measurement) -> bool:
    return any(providers[0] != CPU for providers in measurement.providers.values())
