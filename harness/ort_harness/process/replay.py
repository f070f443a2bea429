"""Records one stage of a program on a candidate, as a workload that replays it."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_harness.effort import QUOTA, Effort
from ort_harness.plan import Plan
from ort_harness.process.measure import Runtime, measure
from ort_harness.process.watching import Limits
from ort_harness.program.recording import RecordingWriter
from ort_harness.program.watching import reported_stages


def record_stage(plan: Plan, runtime: Runtime, limits: Limits, name: str, out: Path, calls: int) -> bool:
    """Writes its first `calls` into the folder `out`. Returns whether any were seen."""
    with TemporaryDirectory(prefix="ort-bisect-") as scratch:
        effort = Effort(quota=replace(QUOTA, first_calls=calls))
        measure(plan, runtime, effort, limits, record_into=Path(scratch))
        stage = reported_stages(plan, Path(scratch)).get(name)
        if not (stage and stage.kept and stage.sessions[0].copy):
            return False
        RecordingWriter(out).write({name: stage})
        return True
