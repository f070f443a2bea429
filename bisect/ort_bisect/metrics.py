"""What can be bisected. A new metric is one more entry."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from ort_bisect.errors import BadRequest
from ort_harness.measure import Effort
from ort_harness.plan import Plan

BRIEF = Effort(seconds=0, most_items=5)


@dataclass(frozen=True)
class Metric:
    name: str
    noun: str
    """Follows a candidate's name and "'s"."""
    unit: str
    effort: Effort
    read: Callable[[Mapping[str, float]], float] | None = None
    """From a process's figures. None where a process passes or fails."""
    higher_is_better: bool = False
    is_speed: bool = False
    """Whether slower operators and kernels can explain it."""


METRICS = {
    metric.name: metric
    for metric in (
        Metric("time", "time per item", "ns", Effort(alone=True), lambda figures: figures["time"], is_speed=True),
        Metric(
            "p99",
            "99th percentile latency",
            "ns",
            Effort(seconds=0.5, items=500, most_seconds=15),
            lambda figures: figures["p99"],
            is_speed=True,
        ),
        Metric("load", "load time", "ns", BRIEF, lambda figures: figures["load"]),
        Metric(
            "memory",
            "peak memory",
            "bytes",
            replace(BRIEF, gpu_readings=True),
            lambda figures: figures["memory"] + figures.get("gpu_memory", 0),
        ),
        Metric(
            "gpu-memory",
            "peak GPU memory",
            "bytes",
            replace(BRIEF, gpu_readings=True),
            lambda figures: figures.get("gpu_memory", 0),
        ),
        Metric("output", "output", "", BRIEF),
        Metric("crash", "outcome", "", replace(BRIEF, most_items=20)),
    )
}


def choose_metric(name: str, plan: Plan, *, on_gpu: bool) -> Metric:
    if name not in METRICS:
        raise BadRequest(f"there is no metric '{name}'. Choose from: {', '.join(METRICS)}.")
    metric = METRICS[name]
    if plan.figure and name in ("time", "p99", "load"):
        return replace(
            metric,
            noun="printed figure",
            unit="",
            read=lambda figures: figures["printed"],
            higher_is_better=plan.higher_is_better,
        )
    if name == "gpu-memory" and not on_gpu:
        raise BadRequest("--metric gpu-memory needs a workload that runs on a GPU. Use --metric memory.")
    if plan.command and name in ("p99", "load"):
        raise BadRequest(f"only the program can know its {name}. Have it print that, and read it with --figure.")
    metric = replace(metric, effort=replace(metric.effort, gpu_readings=metric.effort.gpu_readings and on_gpu))
    return replace(metric, noun="run time") if plan.command and name == "time" else metric
