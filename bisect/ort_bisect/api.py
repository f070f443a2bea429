"""ort-bisect from Python. Each function does what the command of its name does, and raises where that exits."""

from ort_bisect.errors import BAD_INPUT, CANNOT_RUN, BadRequest
from ort_bisect.flows import comparing, planning, running
from ort_bisect.flows.planning import SearchPlan
from ort_bisect.job import Job
from ort_bisect.options import Options
from ort_bisect.progress import Progress
from ort_bisect.results.outcome import Outcome
from ort_profiles.query import run_query
from ort_profiles.runs import load_run
from ort_profiles.store import Store

__all__ = [
    "BAD_INPUT",
    "CANNOT_RUN",
    "Options",
    "Outcome",
    "Progress",
    "SearchPlan",
    "Store",
    "compare",
    "load_run",
    "plan",
    "run",
    "run_query",
]


def run(good: str, bad: str, *, options: Options | None = None, progress: Progress | None = None) -> Outcome:
    if options and options.bad_workload:
        raise BadRequest("a search has one workload. Use `compare` for two.")
    with Job.start(options or Options(), progress or Progress()) as job:
        return running.run(job, good, bad)


def compare(*candidates: str, options: Options | None = None, progress: Progress | None = None) -> Outcome:
    if options and options.find_fix:
        raise BadRequest("`compare` reports an improvement as it is. Leave out --find-fix.")
    with Job.start(options or Options(), progress or Progress()) as job:
        return comparing.compare(job, candidates)


def plan(good: str, bad: str, *, options: Options | None = None, progress: Progress | None = None) -> SearchPlan:
    with Job.start(options or Options(), progress or Progress()) as job:
        return planning.plan(job, good, bad)
