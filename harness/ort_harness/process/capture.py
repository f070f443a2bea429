"""Profiles a plan: with ONNX Runtime's profiler always, and on a GPU with Nsight Systems too."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from ort_harness.effort import QUOTA, Effort
from ort_harness.errors import ProcessFailed
from ort_harness.plan import Plan
from ort_harness.process.measure import Measurement, Runtime, measure
from ort_harness.process.watching import Limits

PROFILE_EFFORT = Effort(seconds=0.3, items=20, most_items=QUOTA.profiled_calls, gpu_readings=True)
ENOUGH_SLICES, FEWEST_ITEMS = 50_000, 8
"""A graph of thousands of nodes gets fewer items, since each slice is written, read and stored."""
CALLS_OF_A_DECODER = 24
"""Each has thousands of nodes, whose shapes are new at every step."""
NSIGHT_EXPORT_SECONDS = 300


@dataclass(frozen=True)
class Capture:
    measurement: Measurement
    nsight_export: Path | None = None
    nsight_problem: str = ""


def capture(
    plan: Plan, runtime: Runtime, limits: Limits, scratch: Path, nsys: Path | None, *, decodes: bool = False
) -> Capture:
    """The files stay under `scratch`. `decodes` tells of a program that has a decoder."""
    most_items = max(FEWEST_ITEMS, ENOUGH_SLICES // max(1, sum(stage.nodes for stage in plan.stages)))
    effort, problem = replace(PROFILE_EFFORT, most_items=min(PROFILE_EFFORT.most_items, most_items)), ""
    if decodes:
        effort = replace(effort, quota=replace(QUOTA, profiled_calls=CALLS_OF_A_DECODER))
    if nsys:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        patient = replace(limits, silence=limits.silence + NSIGHT_EXPORT_SECONDS)
        wrapper = _nsight_command(nsys, folder / "nsight", steady_state_only=not plan.command)
        try:
            measurement = measure(plan, runtime, effort, patient, profile_into=folder, wrapper=wrapper)
            if (folder / "nsight.sqlite").exists():
                return Capture(measurement, folder / "nsight.sqlite")
            return Capture(measurement, nsight_problem="it wrote no export; it needs libdw.so.1 and libelf.so.1")
        except ProcessFailed as failure:
            problem = str(failure)
    folder = Path(tempfile.mkdtemp(dir=scratch))
    effort = replace(effort, gpu_readings=plan.uses_gpu)
    return Capture(measure(plan, runtime, effort, limits, profile_into=folder), nsight_problem=problem)


def _nsight_command(nsys: Path, output: Path, *, steady_state_only: bool) -> list[str]:
    window = ["--capture-range=cudaProfilerApi", "--capture-range-end=stop"] if steady_state_only else []
    quiet = ["--sample=none", "--cpuctxsw=none"]
    return [str(nsys), "profile", "--trace=cuda,nvtx", *quiet, *window, "--export=sqlite", f"--output={output}"]
