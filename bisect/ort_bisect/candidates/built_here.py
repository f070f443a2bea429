"""A wheel that was built elsewhere is never judged against a local build: its own commit is built to stand in."""

from ort_bisect.candidates.candidate import Candidate, Target
from ort_bisect.candidates.commit_path import commit_of
from ort_bisect.candidates.sources import Sources
from ort_bisect.progress import Notes
from ort_builds.errors import Unavailable
from ort_common.sentences import named, say


def source_of(sources: Sources, target: Target, notes: Notes) -> Candidate:
    if target.candidate.commit:
        return target.candidate
    try:
        commit = sources.commit(commit_of(sources, target).id)
    except Unavailable as error:
        raise Unavailable(
            f"to be compared with a commit, {target.candidate} must be built alike, but {error}"
        ) from None
    notes.add(
        say(
            "Against commits, {release} is represented by {commit}, its own commit, built in the same way.",
            release=named(target.candidate),
            commit=named(commit),
        )
    )
    return commit
