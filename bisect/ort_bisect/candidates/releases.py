"""Lays out the releases between two ends."""

from packaging.version import Version

from ort_bisect.candidates.built_here import source_of
from ort_bisect.candidates.candidate import Candidate, Target
from ort_bisect.candidates.commit_path import CommitPath
from ort_bisect.candidates.sources import Sources
from ort_bisect.errors import BadRequest
from ort_bisect.progress import Notes
from ort_builds.user_packages.installed_ort import is_installed_copy
from ort_common.sentences import listed, public, say


def release_line(sources: Sources, good_text: str, bad_text: str, notes: Notes) -> list[Target]:
    """The two ends with the releases between them, each with its Python."""
    ends = sources.candidate(good_text), sources.candidate(bad_text)
    good, bad = sources.built_alike(ends, ends)
    if good == bad:
        raise BadRequest(f"both ends are {good}. Give two candidates, or use `compare` to measure one against itself.")
    if _is_reversed(sources, good, bad):
        raise BadRequest(
            f"{good} is newer than {bad}. Give the older first; to find where it got better, add --find-fix."
        )
    catalog, between = sources.catalog, []
    if good.version and bad.version and not (good.commit and bad.commit):
        # A commit or a local build bears the number of the release that it leads up to.
        own_number = Version(good.version.public) if good.commit or good.version.local else None
        later = [version for version in catalog.releases if version > good.version or version == own_number]
        between = [Candidate.of_release(version, catalog) for version in later if version < bad.version]
        if catalog.offline:
            notes.add(
                say("The package index was not used, so only cached releases and those of --wheels were searched.")
            )
    line = sources.pythons.for_searching(good, between, bad)
    if skipped := [each.name for each in between if all(target.candidate != each for target in line)]:
        notes.add(say("Left out for want of a wheel for this Python: {names}.", names=listed(map(public, skipped))))
    if bool(good.commit) == bool(bad.commit):
        return line
    if bad.commit:
        return _with_stand_in(sources, line, notes)
    return list(reversed(_with_stand_in(sources, list(reversed(line)), notes)))


def _with_stand_in(sources: Sources, line: list[Target], notes: Notes) -> list[Target]:
    """A line that ends in a commit, with the commit of its last wheel put before that end.

    The wheel itself stays only if the wheel before it has the same Python, and so is compared with it.
    """
    *others, nearest, commit = line
    pair = source_of(sources, nearest, notes), commit.candidate
    if pair[0].name == pair[1].name:
        raise BadRequest(f"{commit.candidate} is the commit of {nearest.candidate}. Give that release in its place.")
    kept = [nearest] if others and others[-1].python == nearest.python else []
    ends = sorted(pair, key=lambda each: (bool(each.version), each.version))
    return [*others, *kept, *(Target(each, commit.python) for each in sources.built_alike(pair, ends))]


def _is_reversed(sources: Sources, good: Candidate, bad: Candidate) -> bool:
    if good.commit and bad.commit:
        path = CommitPath(sources.repository, sources.repository.path(good.commit, bad.commit))
        return path.undone == path.changes
    is_numbered = all(each.kind == "release" or is_installed_copy(each.name) for each in (good, bad))
    return bool(is_numbered and good.version and bad.version and good.version.release > bad.version.release)
