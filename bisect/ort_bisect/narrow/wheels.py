"""Narrows a change over the prebuilt wheels that lie inside it."""

from contextlib import suppress
from dataclasses import replace

from ort_bisect.candidates.commit_path import commit_of
from ort_bisect.candidates.prebuilt import prebuilt_between
from ort_bisect.candidates.sources import Sources
from ort_bisect.change import Change
from ort_bisect.measure.trial import Trial
from ort_bisect.narrow.searcher import Searcher
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.history import Commit


def over_wheels(searcher: Searcher, sources: Sources, change: Change) -> list[Change]:
    good, bad, path = change.good, change.bad, change.path
    if not (change.is_open and (wheels := prebuilt_between(sources, good.target, bad.target, path))):
        return [change]
    names = [candidate.name for candidate in (good.candidate, bad.candidate, *wheels)]
    between = [good.with_candidate(w, f" ({n})" if names.count(w.name) > 1 else "") for n, w in enumerate(wheels, 1)]
    steps = []
    for step in searcher.search(change, [good, *between, bad]):
        if step.is_step:
            part = path and path.between(_commit(sources, step.good), _commit(sources, step.bad))
            steps.append(replace(step, path=part, problem=change.problem))
    return steps or [change]


def _commit(sources: Sources, trial: Trial) -> Commit | None:
    with suppress(Unavailable, BadCandidate):
        return commit_of(sources, trial.target)
    return None
