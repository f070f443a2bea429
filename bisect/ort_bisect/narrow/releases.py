"""Narrows a change to neighbouring releases, and finds the commits between those."""

from collections.abc import Sequence
from dataclasses import replace

from ort_bisect.candidates.candidate import Target
from ort_bisect.candidates.commit_path import commit_path
from ort_bisect.candidates.pythons import dotted
from ort_bisect.candidates.sources import Sources
from ort_bisect.measure.change import Change, Stop
from ort_bisect.measure.searcher import Searcher
from ort_bisect.measure.trial import Trial
from ort_bisect.measure.workload import Workload
from ort_builds.errors import BadCandidate, Unavailable


def as_trials(line: Sequence[Target], workload: Workload) -> list[Trial]:
    trials = [Trial(line[0].candidate, line[0].python, workload)]
    for target in line[1:]:
        suffix = " (bad)" if target.candidate.name == line[0].candidate.name else ""
        if target.candidate == trials[-1].candidate:
            suffix = f" (Python {dotted(target.python)})"
        trials.append(Trial(target.candidate, target.python, workload, suffix))
    return trials


def over_releases(searcher: Searcher, whole: Change, line: Sequence[Trial], *, is_last: bool) -> list[Change]:
    """Two commits have no releases between them, and are left for the search of commits to measure."""
    if whole.is_between_commits:
        return [whole]
    return [_with_stop(each, is_last) for each in searcher.search(whole, line, needs_ends=True)]


def with_commits(sources: Sources, change: Change) -> Change:
    if not change.is_open:
        return change
    try:
        return replace(change, path=commit_path(sources, change.good.target, change.bad.target))
    except (Unavailable, BadCandidate) as error:
        return replace(change, problem=str(error))


def _with_stop(change: Change, is_last: bool) -> Change:
    if change.is_open and change.good.python != change.bad.python:
        return replace(change, stop=Stop.PYTHON)
    return replace(change, stop=Stop.RELEASES_ONLY) if change.is_open and is_last else change
