"""Finds out whether a small difference in outputs is only rounding, which a long model can spread far."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_bisect.measure.differences import Process, differences
from ort_harness.outputs.comparing import MOST_ROUNDING, measured_rounding
from ort_harness.outputs.nudged_weights import with_nudged_weights
from ort_harness.plan import Plan
from ort_harness.process.measure import Measurement


def is_in_doubt(one: Process, other: Process) -> bool:
    """Whether outputs differ by more than the usual bar, and by no more than a measured one can be."""
    if not (one[0].workload.rounding.errors is None and one[1].outputs and other[1].outputs):
        return False
    changes = (change for change in differences(one, other) if change.beyond_rounding)
    return any(0 < change.figures.get("max", 0) <= MOST_ROUNDING for change in changes)


def measure_rounding(side: Process, run: Callable[[Plan], Measurement | None]) -> None:
    """Once for each workload. One candidate runs both models, so no fault of its own can excuse itself."""
    workload, measurement = side[0].workload, side[1]
    if workload.rounding.errors is not None:
        return
    workload.rounding.errors = {}
    if workload.plan.tolerance is not None:
        return
    with TemporaryDirectory(prefix="ort-bisect-") as scratch:
        plan = with_nudged_weights(workload.plan, set(measurement.models.values()), Path(scratch))
        nudged = plan and run(plan)
    if nudged and (moved := nudged.outputs):
        outputs = (measurement.outputs or {}).items()
        workload.rounding.errors = {name: measured_rounding(own, moved[name]) for name, own in outputs if name in moved}
