"""Profiles a plan: with ONNX Runtime's profiler always, and on a GPU with Nsight Systems too."""

import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ort_harness.effort import QUOTA, Effort
from ort_harness.errors import BadWorkload, ProcessFailed
from ort_harness.model.files import read_model
from ort_harness.plan import Plan
from ort_harness.process.measure import Measurement, Runtime, measure
from ort_harness.process.watching import Limits
from ort_harness.runner.common.decoders import NEXT_TOKEN

PROFILE_EFFORT = Effort(seconds=0.3, items=20, most_items=QUOTA.profiled_calls, gpu_readings=True)
ENOUGH_SLICES, FEWEST_ITEMS = 50_000, 8
"""A graph of thousands of nodes gets fewer items, since each slice is written, read and stored."""
FEWEST_CALLS = 12
"""A program's first calls are its warm-up."""
CALLS_OF_A_DECODER = 24
"""Each has thousands of nodes, whose shapes are new at every step."""
NSIGHT_EXPORT_SECONDS = 300


@dataclass(frozen=True)
class Capture:
    measurement: Measurement
    nsight_export: Path | None = None
    nsight_problem: str = ""


def capture(
    plan: Plan, runtime: Runtime, limits: Limits, scratch: Path, nsys: Path | None, *, seen: Measurement | None = None
) -> Capture:
    """The files stay under `scratch`. `seen` is an earlier process of the plan, which tells of a program's models."""
    effort, problem = replace(PROFILE_EFFORT, most_items=_enough_items(sum(stage.nodes for stage in plan.stages))), ""
    if seen and NEXT_TOKEN in seen.figures:
        effort = replace(effort, quota=replace(QUOTA, profiled_calls=CALLS_OF_A_DECODER))
    elif seen and plan.command:
        largest = max(map(_node_count, seen.models.values()), default=0)
        effort = replace(effort, quota=replace(QUOTA, profiled_calls=_enough_items(largest, FEWEST_CALLS)))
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


def _enough_items(nodes: int, fewest: int = FEWEST_ITEMS) -> int:
    return min(QUOTA.profiled_calls, max(fewest, ENOUGH_SLICES // max(1, nodes)))


@cache
def _node_count(model: str) -> int:
    """Zero for a file that the program has removed."""
    try:
        return len(read_model(Path(model)).graph.node)
    except BadWorkload:
        return 0


def _nsight_command(nsys: Path, output: Path, *, steady_state_only: bool) -> list[str]:
    window = ["--capture-range=cudaProfilerApi", "--capture-range-end=stop"] if steady_state_only else []
    quiet = ["--sample=none", "--cpuctxsw=none"]
    return [str(nsys), "profile", "--trace=cuda,nvtx", *quiet, *window, "--export=sqlite", f"--output={output}"]
