"""Opens a run in the store, and closes it with its result."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ort_bisect.candidates.naming import Candidate
from ort_bisect.candidates.runtimes import Runtimes
from ort_bisect.errors import ExitStatus
from ort_bisect.job import Job
from ort_bisect.measuring.lab import Lab
from ort_bisect.results.tables import Row, candidate_levels, side_by_side
from ort_harness.machine import describe_machine
from ort_harness.workload import describe_inputs
from ort_profiles import runs
from ort_profiles.records import Result, RunSetup
from ort_profiles.store import Store
from ort_profiles.units import duration


@dataclass(frozen=True)
class Comparison:
    good: str
    bad: str
    rows: list[Row]


@dataclass(frozen=True, kw_only=True)
class Outcome(Result):
    """A result, with what it takes to show it. `dataclasses.asdict` of this is what `--json` prints."""

    run: int
    """Its id in the store."""
    metric: str
    device: str
    machine: dict[str, str]
    settings: dict[str, str]
    comparisons: list[Comparison] = field(default_factory=list)

    @property
    def exit_status(self) -> ExitStatus:
        statuses = {"regression": ExitStatus.REGRESSION, "inconclusive": ExitStatus.INCONCLUSIVE}
        return statuses.get(self.verdict, ExitStatus.ANSWERED)


def open_run(job: Job, command: str, candidates: Sequence[Candidate]) -> Lab:
    store = job.cleanup.enter_context(Store.open(job.options.db))
    runtimes = Runtimes(job)
    environments = [runtimes.environments(candidate) for candidate in candidates]
    settings = {
        "workload": " and ".join(plan.name for plan in job.plans),
        "package": job.catalog.package,
        "python": ", ".join(dict.fromkeys(each.python.full_version for each in environments)),
        "numpy": ", ".join(dict.fromkeys(str(each.numpy.version) for each in environments)),
        "threads": "default" if job.options.threads is None else str(job.options.threads),
        "min_effect": f"{job.options.min_effect:g}",
    }
    job.progress.say(
        f"Device: {job.device}. Workload: {settings['workload']}. "
        f"Python {settings['python']}, numpy {settings['numpy']}."
    )
    for line in dict.fromkeys(line for plan in job.plans if not plan.builtin for line in describe_inputs(plan)):
        job.progress.say(f"  input {line}")
    named = [candidates[0], candidates[-1]] if command == "run" else candidates
    setup = RunSetup(
        command=command,
        good=candidates[0].label,
        bad=named[1].label,
        metric=job.metric.name,
        unit=job.metric.unit,
        device=job.device,
        arguments=list(job.options.arguments) or [command, *(each.name for each in named)],
        machine=describe_machine(),
        settings=settings,
        workloads=[plan.as_json() for plan in job.plans],
    )
    return Lab(job, store, runs.start_run(store, setup), runtimes, named, allow_fallback=command == "compare")


def close_run(
    lab: Lab, result: Result, tried: Sequence[Candidate], pairs: Sequence[tuple[Candidate, Candidate]]
) -> Outcome:
    """`pairs` are shown side by side. The first is the one that the result describes."""
    job = lab.job
    comparisons = [
        Comparison(str(good), str(bad), side_by_side(lab.samples, job.metric.name, good, bad)) for good, bad in pairs
    ]
    steps = list(result.steps)
    if steps and (alone := _about_stages_alone(comparisons[0].rows)):
        steps[0] = replace(steps[0], note=f"{alone} {steps[0].note}".strip())
    result = replace(
        result,
        steps=steps,
        builds=job.budget.builds,
        processes=len(lab.samples),
        notes=job.notes,
        candidates=candidate_levels(lab, tried),
        sides=(pairs[0][0].label, pairs[0][1].label),
    )
    runs.finish_run(lab.store, lab.run_id, result)
    setup = runs.load_run(lab.store, lab.run_id).setup
    return Outcome(
        **vars(result),
        run=lab.run_id,
        metric=setup.metric,
        device=setup.device,
        machine=setup.machine,
        settings=setup.settings,
        comparisons=comparisons,
    )


def _about_stages_alone(rows: list[Row]) -> str:
    """Said only when the stages alone, at the top of their intervals, come to less than half of the slowdown."""
    rises = [max(0, row.good * (row.interval[1] - 1)) for row in rows if row.alone and row.interval]
    if not rises or sum(rises) >= (rows[0].bad - rows[0].good) / 2:
        return ""
    return f"No stage is slower when run alone, to within {duration(max(rises))}: time is lost when they run together."
