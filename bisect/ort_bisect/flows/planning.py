"""`plan`: what a run would search and build. It builds and measures nothing."""

import math
from dataclasses import dataclass, field, replace

from ort_bisect.candidates import route
from ort_bisect.candidates.building import Building, expected_builds
from ort_bisect.candidates.python_choice import dotted
from ort_bisect.job import Job
from ort_bisect.measuring.explain import read_evidence
from ort_bisect.suspects import weigh
from ort_builds.errors import Unavailable


@dataclass(frozen=True)
class PlannedCommit:
    commit: str
    weight: float
    subject: str
    reason: str


@dataclass(frozen=True)
class SearchPlan:
    """`dataclasses.asdict` of this is what `plan --json` prints. Lists are oldest first."""

    device: str
    python: list[str]
    releases: list[str]
    wheels: list[str] = field(default_factory=list)
    commits: list[PlannedCommit] = field(default_factory=list)
    builds: int = 0
    """How many to expect for one step, the two ends included."""
    hours: float | None = None
    notes: list[str] = field(default_factory=list)


def plan(job: Job, good_text: str, bad_text: str) -> SearchPlan:
    line = route.release_line(job, good_text, bad_text)
    good, bad = line[0], line[-1]
    releases = list(dict.fromkeys(each.name for each in line if each.kind == "release"))
    planned = SearchPlan(
        job.device, list(dict.fromkeys(dotted(each.python) for each in line)), releases, notes=job.notes
    )
    evidence = read_evidence(job)
    if job.options.releases_only:
        return planned
    try:
        path = route.commit_path(job, good, bad)
    except Unavailable as error:
        job.note(f"Commits cannot be listed: {str(error).rstrip('.')}.")
        return replace(planned, wheels=[each.name for each in route.prebuilt_between(job, good, bad, None)])
    wheels = route.prebuilt_between(job, good, bad, path)
    suspects = weigh(job.repository, route.changes(path), job.device, evidence) if len(path) > 1 else []
    # Releases and prebuilt wheels cut the range before anything is built.
    pieces = len({each.name for each in line}) - 1 + len(wheels)
    builds = max(2, expected_builds([each.weight for each in suspects]) - int(math.log2(max(pieces, 1))))
    seconds = None
    try:
        with Building(job, [good, bad]).builder as builder:
            seconds = builder.estimate_seconds(builds)
    except Unavailable as error:
        job.note(f"Commits cannot be built here: {str(error).rstrip('.')}.")
    return replace(
        planned,
        wheels=[each.name for each in wheels],
        commits=[PlannedCommit(each.commit.id, each.weight, each.commit.subject, each.reason) for each in suspects],
        builds=builds,
        hours=seconds and seconds / 3600,
    )
