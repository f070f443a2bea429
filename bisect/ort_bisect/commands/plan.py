"""`plan`: what a run would search and build. It builds and measures nothing."""

import math
from dataclasses import dataclass, field, replace

from ort_bisect.candidates.candidate import Candidate, Target
from ort_bisect.candidates.commit_path import commit_path
from ort_bisect.candidates.installer import open_installer
from ort_bisect.candidates.prebuilt import prebuilt_between
from ort_bisect.candidates.pythons import dotted
from ort_bisect.candidates.releases import release_line
from ort_bisect.change import Goal
from ort_bisect.measure.workload import open_workloads
from ort_bisect.narrow.weigher import given_evidence
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_bisect.search.probes import expected_builds
from ort_bisect.suspects import weigh
from ort_builds.errors import Unavailable
from ort_common.sentences import Sentence, reason, say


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
    """How many to expect for one step, all included."""
    hours: float | None = None
    notes: list[Sentence] = field(default_factory=list)


def plan(good: str, bad: str, *, options: Options | None = None, progress: Progress | None = None) -> SearchPlan:
    options, progress, notes = options or Options(), progress or Progress(), Notes()
    with (
        open_installer(options, progress, notes, [good, bad]) as installer,
        open_workloads(options, installer.sources) as workloads,
    ):
        sources = installer.sources
        # What a run would refuse is refused here too.
        Goal.of(options, workloads, sources.device)
        line, evidence = release_line(sources, good, bad, notes), given_evidence(options) or []
        pythons = list(dict.fromkeys(dotted(each.python) for each in line))
        releases = list(dict.fromkeys(each.candidate.name for each in line if each.candidate.kind == "release"))
        planned, path = SearchPlan(sources.device.name, pythons, releases, notes=notes.texts), None
        if options.releases_only:
            return planned
        try:
            path = commit_path(sources, line[0], line[-1])
        except Unavailable as error:
            notes.add(say("Commits cannot be listed: {error}.", error=reason(error)))
        planned = replace(planned, wheels=[each.name for each in prebuilt_between(sources, line[0], line[-1], path)])
        if not path:
            return planned

        suspects = weigh(path.repository, path.changes, sources.device.name, evidence) if path.changes else []
        # Releases and prebuilt wheels cut the range before anything is built.
        pieces = len({each.candidate.name for each in line}) - 1 + len(planned.wheels)
        weights, has_ends = [each.weight for each in suspects], bool(line[0].candidate.commit)
        builds = max(2, expected_builds(weights, with_ends=has_ends) - int(math.log2(max(pieces, 1))))
        first = Candidate.of_commit(path.commits[0]).built_to_suit([line[0].candidate, line[-1].candidate])
        target, seconds = Target(first, line[0].python, workloads[0].needs), None
        try:
            seconds = installer.builds.queue(target).builder.estimate_seconds(builds)
        except Unavailable as error:
            notes.add(say("Commits cannot be built here: {error}.", error=reason(error)))
        commits = [PlannedCommit(each.commit.id, each.weight, each.commit.subject, each.reason) for each in suspects]
        return replace(planned, commits=commits, builds=builds, hours=seconds and seconds / 3600)
