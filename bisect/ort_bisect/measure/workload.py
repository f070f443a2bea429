"""A workload is a pipeline of stages or the user's own program. What sets the two apart stands here."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ort_bisect.candidates.candidate import Needs
from ort_bisect.candidates.sources import Sources
from ort_bisect.errors import BadRequest
from ort_bisect.measure.metrics import load_metric
from ort_bisect.options import Options
from ort_common.devices import BY_PROVIDER, Device
from ort_common.percentiles import fewest_for
from ort_harness.inputs.variants import with_common_variants
from ort_harness.outputs.comparing import Tolerance
from ort_harness.plan import Plan
from ort_harness.process.measure import Measurement
from ort_harness.service.figures import CALLS_UNDER_LOAD
from ort_harness.workload.loading import Overrides, load_plan

SESSION_FIGURES = ("p99", "load", "first", "leak")
PROGRAM_NOUNS = {"time": "run time", "cpu": "CPU time"}
SERVICE_NOUNS = {"time": "time per request", "p99": "p99 latency of requests", "cpu": "CPU time per request"}


@dataclass(frozen=True, eq=False)
class Workload:
    plan: Plan
    needs: Needs
    figure_nouns: Mapping[str, str] = field(default_factory=dict)
    """By key, for figures that are of a whole process and not of an item."""
    essential_providers: tuple[str, ...] | None = None
    """Those that a stage must get if it asks for them. None stands for each stage's first choice."""
    tolerances: dict[str, Tolerance] = field(default_factory=dict)
    """By output, as far as they have been measured."""
    is_steady: dict[str, bool] = field(default_factory=dict)
    """By each fact about a program that has differed between two processes: whether it repeats on each candidate."""

    def without_printed_figure(self) -> "Workload":
        """A printed figure stands in for the metric that was asked, and for no other."""
        return replace(self, plan=replace(self.plan, figure=None))

    def lost_providers(self, measurement: Measurement) -> Iterator[tuple[str, str, bool]]:
        """A stage, a provider that it did not get, and whether its figures then say nothing about the candidate.

        Libraries ask for every provider that might be there, so a program can do without all but the device's.
        """
        for stage, asked in measurement.asked.items():
            for provider in asked[: 1 if self.essential_providers is None else None]:
                if provider not in measurement.providers[stage]:
                    yield stage, provider, self.essential_providers is None or provider in self.essential_providers

    def require_figure(self, key: str, measurement: Measurement) -> None:
        if self.plan.command and key in SESSION_FIGURES and key not in measurement.figures:
            few = f"made under {fewest_for(99)} warm calls" if key == "p99" else "made too few calls"
            seen = few if measurement.stages else "made no session that could be seen"
            raise BadRequest(
                f"the command {seen}, so its {key} is unknown. Give it more to do, or have it print that figure and "
                "read it with --figure."
            )

    def require_calls_under_load(self, key: str, measurement: Measurement) -> None:
        """Requests that never reach a session take as long on every candidate, and would earn any of them a pass."""
        if key in SERVICE_NOUNS and measurement.figures.get(CALLS_UNDER_LOAD) == 0:
            raise BadRequest(
                "the server answered the timed requests without running a model, so their times say nothing of ONNX "
                "Runtime. Give --request the URL that runs it, and turn off any cache of responses."
            )


def figure_nouns(plan: Plan) -> Mapping[str, str]:
    if plan.requests:
        return SERVICE_NOUNS
    return PROGRAM_NOUNS if plan.command else {}


def _stages(plan: Plan, models: tuple[str, ...], *, times_loading: bool) -> Workload:
    devices = frozenset(BY_PROVIDER[name] for stage in plan.stages for name in stage.providers if name in BY_PROVIDER)
    needs = Needs(
        tuple(plan.packages), plan.runs_user_code, devices=devices, models=models, times_loading=times_loading
    )
    return Workload(plan, needs)


def _program(plan: Plan, device: Device) -> Workload:
    needs = Needs(tuple(plan.packages), runs_user_code=True, offers_library=True, times_loading=True)
    essential = tuple(device.providers[:-1])
    return Workload(plan, needs, figure_nouns(plan), essential_providers=essential)


def load_plans(options: Options, device: str, builtin_folder: Path, scratch: Path) -> list[Plan]:
    """That of `-w`, and that of `--bad-workload` if given."""
    given = {each.name: getattr(options, each.name) for each in fields(Overrides) if hasattr(options, each.name)}
    overrides = replace(Overrides(**given), device=device)
    load = partial(load_plan, overrides=overrides, builtin_folder=builtin_folder, scratch=scratch)
    first = load(options.workload)
    return with_common_variants(first, load(options.bad_workload, like=first)) if options.bad_workload else [first]


@contextmanager
def open_workloads(options: Options, sources: Sources) -> Iterator[list[Workload]]:
    """Their input files last until the block ends."""
    builtin = sources.catalog.cache.entry("workloads", "gpu" if sources.device.is_gpu else "cpu")
    with TemporaryDirectory(prefix="ort-bisect-") as scratch:
        plans = load_plans(options, sources.device.name, builtin, Path(scratch))
        if (
            len({(bool(plan.stages), bool(plan.requests), bool(plan.figure), plan.higher_is_better) for plan in plans})
            > 1
        ):
            raise BadRequest("the two workloads give different kinds of figure. Make both stages, commands or servers.")
        if len({tuple(plan.phases) for plan in plans}) > 1:
            raise BadRequest(
                "the two workloads do not have the same phases of a decoder, so their times cannot be compared. "
                "To time single calls, give both state = false."
            )
        times_loading = load_metric(options.metric).times_loading
        # Two workloads share their builds, which hold the kernels of both.
        models = tuple(stage.model for plan in plans for stage in plan.stages if stage.model)
        yield [
            _program(plan, sources.device) if plan.command else _stages(plan, models, times_loading=times_loading)
            for plan in plans
        ]
