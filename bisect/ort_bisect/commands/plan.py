"""`plan`: what a run would search and build. It builds and measures nothing."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path

from ort_bisect.candidates.candidate import Candidate, Target
from ort_bisect.candidates.commit_path import commit_path
from ort_bisect.candidates.installer import open_installer
from ort_bisect.candidates.prebuilt import prebuilt_between
from ort_bisect.candidates.pythons import dotted
from ort_bisect.candidates.releases import release_line
from ort_bisect.change import Goal
from ort_bisect.measure.workload import open_workloads
from ort_bisect.narrow.known_evidence import given_evidence, stored_evidence, with_attributes
from ort_bisect.narrow.weigher import UNREAD
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_bisect.search.probes import expected_builds
from ort_bisect.suspects import Evidence, rank
from ort_builds.errors import Unavailable
from ort_common.devices import Device
from ort_common.sentences import Sentence, Template, named, private, reason, say
from ort_profiles.records import RunSetup

OTHER_STEP = Template("That run also found a step from {good} to {bad}. For its commits, give `plan` those two.")


@dataclass(frozen=True)
class PlannedCommit:
    commit: str
    weight: float
    subject: str
    reason: str
    lines: list[str]
    """A place in the source, then the few changed lines there that make it a suspect."""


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
        line, given = release_line(sources, good, bad, notes), given_evidence(options)
        pythons = list(dict.fromkeys(dotted(each.python) for each in line))
        releases = list(dict.fromkeys(each.candidate.name for each in line if each.candidate.kind == "release"))
        planned, path = SearchPlan(sources.device.name, pythons, releases, notes=notes.texts), None
        if options.releases_only:
            return planned
        line, evidence = _as_in_earlier_run(options, sources.device, line, given, notes)
        try:
            path = commit_path(sources, line[0], line[-1])
        except Unavailable as error:
            notes.add(say("Commits cannot be listed: {error}.", error=reason(error)))
        planned = replace(planned, wheels=[each.name for each in prebuilt_between(sources, line[0], line[-1], path)])
        if not path:
            return planned

        ranking = rank(path, sources.device, with_attributes(evidence, workloads[0].plan))
        if ranking.problem:
            notes.add(UNREAD(problem=private(ranking.problem)))
        # Releases and prebuilt wheels cut the range before anything is built.
        pieces = len({each.candidate.name for each in line}) - 1 + len(planned.wheels)
        weights, has_ends = [each.weight for each in ranking.suspects], bool(line[0].candidate.commit)
        builds = max(2, expected_builds(weights, with_ends=has_ends) - int(math.log2(max(pieces, 1))))
        first = Candidate.of_commit(path.commits[0]).built_to_suit([line[0].candidate, line[-1].candidate])
        target, seconds = Target(first, line[0].python, workloads[0].needs), None
        try:
            seconds = installer.builds.queue(target).builder.estimate_seconds(builds)
        except Unavailable as error:
            notes.add(say("Commits cannot be built here: {error}.", error=reason(error)))
        commits = [
            PlannedCommit(each.commit.id, each.weight, each.commit.subject, each.fit.reason, each.fit.lines)
            for each in ranking.suspects
        ]
        return replace(planned, commits=commits, builds=builds, hours=seconds and seconds / 3600)


def _as_in_earlier_run(
    options: Options, device: Device, line: list[Target], given: Evidence | None, notes: Notes
) -> tuple[list[Target], Evidence]:
    """The part of the line that holds the step of the latest run with the same question, and that step's evidence."""
    names = [each.candidate.name for each in line]
    for run_id, setup, steps in stored_evidence(options.db):
        on_line = [step for step in steps if step.good in names and step.bad in names[names.index(step.good) + 1 :]]
        if not on_line and (setup.good, setup.bad) == (names[0], names[-1]):
            # Prebuilt wheels had narrowed it.
            on_line = [replace(steps[0], good=names[0], bad=names[-1])]
        if given:
            on_line = [step for step in on_line if step.evidence == given]
        if on_line and setup.device == device.name and (given or _asks_the_same(options, setup)):
            step = on_line[0]
            note = say(
                "These are the commits from {good} to {bad}, ranked by what run {run} found in {workload}.",
                good=named(step.good),
                bad=named(step.bad),
                run=run_id,
                workload=named(setup.settings["workload"]),
            )
            notes.add(note)
            for other in (each for each in on_line if (each.good, each.bad) != (step.good, step.bad)):
                notes.add(OTHER_STEP(good=named(other.good), bad=named(other.bad)))
            last = names.index(step.bad, names.index(step.good) + 1)
            return line[names.index(step.good) : last + 1], step.evidence
    return line, given or Evidence()


def _asks_the_same(options: Options, setup: RunSetup) -> bool:
    """What the plan's options leave unsaid may be anything."""
    asked = setup.question["options"]
    own_file, its_file = (file and Path(file).resolve() for file in (options.workload, asked["workload"]))
    is_same = own_file == its_file and options.command == asked["command"]
    is_other_workload = bool(own_file or options.command) and not is_same
    is_other_metric = options.metric not in (Options.metric, setup.metric)
    return not (is_other_workload or is_other_metric or (options.find_fix and not asked["find_fix"]))
