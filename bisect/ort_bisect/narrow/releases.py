"""Narrows a change to neighbouring releases, and finds the commits between those."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from ort_bisect.candidates.candidate import Target
from ort_bisect.candidates.commit_path import commit_path
from ort_bisect.candidates.installer import Installer
from ort_bisect.candidates.pythons import dotted
from ort_bisect.change import Change, Stop
from ort_bisect.measure.essential import EndFails, require_one_to_run
from ort_bisect.measure.trial import Trial
from ort_bisect.measure.workload import Workload
from ort_bisect.narrow.first_to_run import first_to_run, naming_a_release_that_runs
from ort_bisect.narrow.new_warnings import note_new_warnings, trace_new_warnings
from ort_bisect.narrow.searcher import Searcher
from ort_builds.errors import BadCandidate, Unavailable
from ort_common.sentences import named, public, reason, say
from ort_harness.errors import OutOfTime


def as_trials(line: Sequence[Target], workload: Workload) -> list[Trial]:
    trials = [Trial(line[0].candidate, line[0].python, workload)]
    for target in line[1:]:
        suffix = " (bad)" if target.candidate.name == line[0].candidate.name else ""
        if target.candidate == trials[-1].candidate:
            suffix = f" (Python {dotted(target.python)})"
        trials.append(Trial(target.candidate, target.python, workload, suffix))
    return trials


def over_releases(searcher: Searcher, whole: Change, line: Sequence[Trial], *, is_last: bool) -> list[Change]:
    """The steps between neighbouring releases. Two commits have none, and are left for the search of commits."""
    if whole.is_between_commits and not is_last:
        return [whole]
    with naming_a_release_that_runs(searcher.sampler, line):
        try:
            found = searcher.search(whole, line, needs_ends=True)
        except EndFails:
            if not (runnable := _from_first_to_run(searcher, whole, line)):
                raise
            found = searcher.search(replace(whole, good=runnable[0], bad=runnable[-1]), runnable, needs_ends=True)
    if whole.goal.is_about_outputs and not found[0].is_step:
        trace_new_warnings(searcher.sampler, found[0].goal.metric, line)
    note_new_warnings(searcher.sampler, line[0], line[-1], line[1:-1])
    return [_with_stop(each, is_last) for each in found]


def _from_first_to_run(searcher: Searcher, whole: Change, line: Sequence[Trial]) -> Sequence[Trial]:
    """The line from the first release that runs, if the end that should not fail has another failure."""
    (well, ill), log = whole.sides, searcher.log
    if not log.failures(ill) or whole.goal.metric.value_of_failure(ill, log) is None:
        return []
    onward = list(reversed(line[:-1])) if whole.goal.find_fix else line[1:]
    first = first_to_run(searcher.sampler, well, onward)
    if not first or first == ill:
        require_one_to_run([line[0], line[-1]], log)
        return []
    searcher.sampler.rule_out(well, log.failures(well)[-1])
    note = say(
        "The {which} release that runs the workload is {release}, so it stands in for {end}.",
        which=public("last" if whole.goal.find_fix else "first"),
        release=named(first),
        end=named(well),
    )
    searcher.sampler.notes.add(note)
    return line[: line.index(first) + 1] if whole.goal.find_fix else line[line.index(first) :]


def with_commits(installer: Installer, change: Change) -> Change:
    if not change.is_open:
        return change
    try:
        # Cloning takes minutes, and a step between releases is an answer without it.
        with installer.budget.interrupting() if change.is_step else nullcontext():
            return replace(change, path=commit_path(installer.sources, change.good.target, change.bad.target))
    except OutOfTime:
        return replace(change, problem=say("the time ran out. Raise --max-time"))
    except (Unavailable, BadCandidate) as error:
        return replace(change, problem=reason(error))


def _with_stop(change: Change, is_last: bool) -> Change:
    if not change.is_open:
        return change
    if change.good.python != change.bad.python:
        return replace(change, stop=Stop.PYTHON)
    if bool(change.good.candidate.commit) != bool(change.bad.candidate.commit):
        return replace(change, stop=Stop.SAME_COMMIT)
    return replace(change, stop=Stop.RELEASES_ONLY) if is_last else change
