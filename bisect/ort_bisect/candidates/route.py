"""Lays out the candidates between two ends: releases, then prebuilt wheels, then commits."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from packaging.version import Version

from ort_bisect.candidates.naming import Candidate
from ort_bisect.errors import BadRequest
from ort_bisect.job import Job
from ort_builds.catalog import wheel_for
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.history import Commit
from ort_builds.wheels import built_from

MOST_DOWNLOADS_TO_PLACE = 24


def release_line(job: Job, good_text: str, bad_text: str) -> list[Candidate]:
    """The two ends with the releases between them, each with its Python."""
    good, bad = job.candidate(good_text), job.candidate(bad_text)
    if good == bad:
        raise BadRequest(f"both ends are {good}. Give two candidates, or use `compare` to measure one against itself.")
    if good.name == bad.name:
        bad = replace(bad, suffix=" (bad)")
    if _is_reversed(job, good, bad):
        raise BadRequest(
            f"{good} is newer than {bad}. Give the older first; to find where it got better, add --find-fix."
        )
    between = []
    if good.version and bad.version and not (good.commit and bad.commit):
        # A commit bears the number of the release that it leads up to.
        versions = [
            v
            for v in job.catalog.releases
            if good.version < v < bad.version or (good.commit and good.version == v < bad.version)
        ]
        between = [Candidate.of_release(version, job.catalog) for version in versions]
        if job.catalog.offline:
            job.note("The package index was not used, so only cached releases and those of --wheels were searched.")
    line = job.pythons.for_searching(good, between, bad)
    if skipped := [each.name for each in between if each.name not in {candidate.name for candidate in line}]:
        job.note(f"Left out for want of a wheel for this Python: {', '.join(skipped)}.")
    return line


def _is_reversed(job: Job, good: Candidate, bad: Candidate) -> bool:
    if good.commit and bad.commit:
        return all(
            later.id in earlier.parents for earlier, later in pairwise(job.repository.path(good.commit, bad.commit))
        )
    return bool(good.kind == bad.kind == "release" and good.version and bad.version and good.version > bad.version)


def commit_of(job: Job, candidate: Candidate) -> Commit:
    """Raises `Unavailable` if it cannot be told."""
    if candidate.commit:
        return candidate.commit
    if candidate.kind == "release":
        with suppress(Unavailable):
            return job.repository.release_commit(candidate.name, None)
    repository, wheel = job.repository, wheel_for(candidate.wheels, candidate.python)
    carried = built_from(job.catalog.fetch(wheel)) if wheel else None
    if candidate.kind == "wheel" and not carried and wheel and not wheel.has_release_number:
        raise Unavailable(f"{candidate} does not say which commit it was built from. Give that commit in its place.")
    if candidate.kind == "wheel" and carried:
        return _carried_commit(job, candidate, carried)
    return repository.release_commit(str(candidate.version), carried)


def _carried_commit(job: Job, wheel: Candidate, carried: str) -> Commit:
    try:
        return job.repository.resolve(carried)
    except BadCandidate:
        raise Unavailable(f"the repository has no commit {carried}, from which {wheel} was built. Fetch it.") from None


def commit_path(job: Job, good: Candidate, bad: Candidate) -> list[Commit]:
    return job.repository.path(commit_of(job, good), commit_of(job, bad))


def changes(path: Sequence[Commit]) -> list[Commit]:
    """The commit that lies between each two neighbours: the later, or on the way back from a tag the earlier."""
    return [later if earlier.id in later.parents else earlier for earlier, later in pairwise(path)]


def counterpart(job: Job, undone: Commit, path: Sequence[Commit]) -> int | None:
    """The last place on the way forward where what a release branch's commit brought arrives again."""
    numbers = job.repository.squashed_prs(undone)
    title = re.sub(r"\s*\(#\d+\)$", "", undone.subject)
    places = [
        index
        for index, (earlier, later) in enumerate(pairwise(path), 1)
        if earlier.id in later.parents
        and (
            later.id in undone.body
            or re.sub(r"\s*\(#\d+\)$", "", later.subject) == title
            or any(later.subject.endswith(f"(#{number})") for number in numbers)
        )
    ]
    return max(places, default=None)


def prebuilt_between(job: Job, good: Candidate, bad: Candidate, path: Sequence[Commit] | None) -> list[Candidate]:
    """The wheels of `--wheels` between two candidates: by their commits where these are known, else by version."""
    wheels = job.catalog.prebuilt(good.python) if job.options.wheels else []
    in_range = [wheel for wheel in wheels if _may_lie_between(wheel.version, good, bad)]
    # A wheel's commit is inside it. A whole feed of nightlies is too much to download for that, and has dates.
    readable = [w for w in wheels if w.path or (w in in_range and len(in_range) <= MOST_DOWNLOADS_TO_PLACE)]
    carried = {wheel: built_from(job.catalog.fetch(wheel)) for wheel in readable} if path else {}
    placed = [
        next((wheel for wheel, start in carried.items() if start and commit.id.startswith(start)), None)
        for commit in (path or [])[1:-1]
    ]
    dated = [wheel for wheel in in_range if wheel.version.is_prerelease and not carried.get(wheel)]
    found = [replace(Candidate.of_wheel(wheel), python=good.python) for wheel in list(filter(None, placed)) or dated]
    names = [candidate.name for candidate in (good, bad, *found)]
    return [replace(c, suffix=f" ({n})") if names.count(c.name) > 1 else c for n, c in enumerate(found, 1)]


def _may_lie_between(version: Version, good: Candidate, bad: Candidate) -> bool:
    """A commit bears the number of the release that it leads up to, and so do that release's nightlies."""
    if not good.version or not bad.version:
        return False
    is_later = version.release >= good.version.release if good.commit else version > good.version
    return is_later and (version < bad.version or (bool(version.local) and version.release == bad.version.release))
