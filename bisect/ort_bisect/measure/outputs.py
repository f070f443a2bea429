"""Compares two trials' outputs, with the tolerance that their workloads call for."""

from ort_bisect.measure.trial import Trial, TrialLog
from ort_bisect.progress import Notes
from ort_harness.measure import Measurement
from ort_harness.outputs import HALF_PRECISION_TOLERANCE, TF32_TOLERANCE, OutputChange, Outputs, output_changes
from ort_harness.plan import CPU
from ort_profiles.records import Finding

Side = tuple[Trial, Measurement]
MOST_FINDINGS = 5


def changed_outputs(before: Side, after: Side) -> list[OutputChange]:
    return [change for change in _differences(before, after) if change.beyond_rounding]


def output_findings(good: Trial, bad: Trial, log: TrialLog, notes: Notes, *, were_asked_about: bool) -> list[Finding]:
    """Differences within rounding become a note, where outputs are what was asked about."""
    if not ({good, bad} <= log.first.keys() and (were_asked_about or good.workload.has_steady_outputs)):
        return []
    before, after, unstable = (good, log.first[good]), (bad, log.first[bad]), log.unstable_outputs
    if unstable:
        notes.add(f"These outputs change from run to run, and were not compared: {', '.join(sorted(unstable))}.")
    differences = [change for change in _differences(before, after) if change.name not in unstable]
    for change in differences[:MOST_FINDINGS] if were_asked_about else ():
        if not change.beyond_rounding:
            notes.add(f"Within rounding, output '{change.name}' of {bad} {change.text}.")
    advice = "Check which side is right." if were_asked_about else "Bisect it with --metric output."
    if on_gpu(before[1]) != on_gpu(after[1]):
        advice = "GPUs round float32 products to TF32 by default: try the provider option use_tf32=0."
    changes = [change for change in differences if change.beyond_rounding][:MOST_FINDINGS]
    return [
        Finding("output-changed", c.name, f"Output '{c.name}' {c.text}.", advice, figures=c.figures) for c in changes
    ]


def _differences(before: Side, after: Side) -> list[OutputChange]:
    plans = [trial.workload.plan for trial, _ in (before, after)]
    tolerance = max((plan.tolerance for plan in plans if plan.tolerance is not None), default=None)
    floor = 0.0
    if all(plan.coarse_arithmetic for plan in plans):
        floor = HALF_PRECISION_TOLERANCE
    elif plans[0] is plans[1] and on_gpu(before[1]) and on_gpu(after[1]):
        # Each process picks its convolution algorithms anew, and they round differently.
        floor = TF32_TOLERANCE
    old, new = before[1].outputs or {}, after[1].outputs or {}
    return output_changes(old, new if plans[0] is plans[1] else _named_like(old, new), tolerance, floor)


def on_gpu(measurement: Measurement) -> bool:
    return any(providers[0] != CPU for providers in measurement.providers.values())


def _named_like(old: Outputs, new: Outputs) -> Outputs:
    """Two workloads may name the same outputs differently."""
    return dict(zip(old, new.values(), strict=True)) if len(old) == len(new) and old.keys() != new.keys() else new
