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
from ort_harness.plan import TENSORRT, Plan
from ort_harness.workload import Overrides, load_plan


@dataclass(frozen=True, eq=False)
class Workload:
    plan: Plan
    needs: Needs
    unknown_figures: tuple[str, ...] = ()
    figure_nouns: Mapping[str, str] = field(default_factory=dict)
    has_own_profiles: bool = True
    """Whether it yields ONNX Runtime's profiles, and keeps its warm-up out of Nsight's."""
    has_steady_outputs: bool = True
    """Whether its outputs are worth comparing when nobody asked. A timed program mostly prints its timings."""


def _stages(plan: Plan, *, times_loading: bool) -> Workload:
    runs_user_code = any(stage.function for stage in plan.stages)
    tensorrt = any(TENSORRT in stage.providers for stage in plan.stages)
    models = tuple(stage.model for stage in plan.stages if stage.model)
    needs = Needs(tuple(plan.packages), runs_user_code, tensorrt, models=models, times_loading=times_loading)
    return Workload(plan, needs)


def _program(plan: Plan) -> Workload:
    needs = Needs(tuple(plan.packages), runs_user_code=True, offers_library=True)
    return Workload(
        plan, needs, ("p99", "load"), {"time": "run time"}, has_own_profiles=False, has_steady_outputs=False
    )


@contextmanager
def open_workloads(options: Options, sources: Sources) -> Iterator[list[Workload]]:
    """That of `-w`, and that of `--bad-workload` if given. Their input files last until the block ends."""
    given = {each.name: getattr(options, each.name) for each in fields(Overrides) if hasattr(options, each.name)}
    overrides = replace(Overrides(**given), device=sources.device)
    models = sources.catalog.cache.entry("workloads", "cpu" if sources.device == "cpu" else "gpu")
    with TemporaryDirectory(prefix="ort-bisect-") as scratch:
        load = partial(load_plan, overrides=overrides, builtin_folder=models, scratch=Path(scratch))
        plans = [load(options.workload)]
        plans += [load(options.bad_workload, like=plans[0])] if options.bad_workload else []
        if len({(bool(plan.stages), bool(plan.figure), plan.higher_is_better) for plan in plans}) > 1:
            raise BadRequest("the two workloads give different kinds of figure. Make both stages, or both commands.")
        times_loading = load_metric(options.metric).times_loading
        yield [_program(plan) if plan.command else _stages(plan, times_loading=times_loading) for plan in plans]
