"""The commits between two candidates: back along the old release's branch, along main, and out along the new one."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from ort_bisect.candidates.candidate import Target
from ort_bisect.candidates.sources import Sources
from ort_bisect.suspects.undoing import undoing_steps
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.history import Commit, Repository
from ort_builds.index.wheels import built_from
from ort_common.devices import Device


@dataclass(frozen=True)
class CommitPath:
    repository: Repository
    commits: list[Commit]
    """In order, with both ends."""

    @property
    def changes(self) -> list[Commit]:
        """The commit that lies between each two neighbours: the later, or on the way back from a tag the earlier."""
        return [later if earlier.id in later.parents else earlier for earlier, later in pairwise(self.commits)]

    @cached_property
    def changed_paths(self) -> list[list[str]]:
        """The paths that each of `changes` touches."""
        by_commit = self.repository.changed_paths(self.commits)
        return [by_commit[commit.id] for commit in self.changes]

    @property
    def undone(self) -> list[Commit]:
        """The commits that the way back leaves behind, such as fixes on the old release's branch."""
        return [earlier for earlier, later in pairwise(self.commits) if earlier.id not in later.parents]

    def between(self, first: Commit | None, last: Commit | None) -> "CommitPath":
        """The part from `first` to `last`. An end that is not on the path leaves that side as it is."""
        start = self.commits.index(first) if first and first in self.commits else 0
        end = self.commits.index(last) if last and last in self.commits else len(self.commits) - 1
        return CommitPath(self.repository, self.commits[start : end + 1]) if start <= end else self

    def returns_of(self, part: "CommitPath", device: Device) -> list[int]:
        """The places beyond `part` at which a fix that it undoes arrives again, or its one commit is taken back."""
        start, is_one = self.commits.index(part.commits[0]), len(part.changes) == 1
        steps = [at for at, commit in enumerate(part.changes, start) if is_one or commit in part.undone]
        by_lines = {step + 1 for step in undoing_steps(self, steps, device) if step >= start + len(part.changes)}
        return sorted(by_lines.union(self._returns_by_messages(part)[-1:]))

    def _returns_by_messages(self, part: "CommitPath") -> list[int]:
        """These need no blobs."""
        beyond = self.commits.index(part.commits[-1]) + 1
        return [
            place
            for place, (earlier, later) in enumerate(pairwise(self.commits[beyond - 1 :]), beyond)
            if earlier.id in later.parents
            and (any(self._brings_back(later, fix) for fix in part.undone) or _reverts(later, part))
        ]

    def _brings_back(self, commit: Commit, fix: Commit) -> bool:
        numbers = tuple(f"(#{number})" for number in self.repository.squashed_prs(fix))
        return commit.id in fix.body or _title(commit) == _title(fix) or commit.subject.endswith(numbers)


def _reverts(commit: Commit, part: CommitPath) -> bool:
    if len(part.changes) != 1 or part.undone:
        return False
    (change,) = part.changes
    titles = tuple(f'Revert "{title}"' for title in (change.subject, _title(change)))
    return f"reverts commit {change.id}" in commit.body or commit.subject.startswith(titles)


def _title(commit: Commit) -> str:
    return re.sub(r"\s*\(#\d+\)$", "", commit.subject)


def commit_path(sources: Sources, good: Target, bad: Target, repository: Repository | None = None) -> CommitPath:
    repository = repository or sources.repository
    return CommitPath(repository, repository.path(*(commit_of(sources, end, repository) for end in (good, bad))))


def commit_of(sources: Sources, target: Target, repository: Repository | None = None) -> Commit:
    """The commit that the target was built from. Raises `Unavailable` if that is not known."""
    candidate, wheel, repository = target.candidate, target.wheel, repository or sources.repository
    if candidate.commit:
        return candidate.commit
    if candidate.kind == "release":
        with suppress(Unavailable):
            return repository.release_commit(candidate.name, None)
    carried = built_from(sources.catalog.fetch(wheel)) if wheel else None
    if candidate.kind == "wheel" and carried:
        with suppress(BadCandidate):
            return repository.resolve(carried)
        raise Unavailable(f"the repository has no commit {carried}, from which {candidate} was built. Fetch it.")
    if candidate.kind == "wheel" and wheel and not wheel.has_release_number:
        raise Unavailable(f"{candidate} does not say which commit it was built from. Give that commit in its place.")
    return repository.release_commit(str(candidate.version), carried)
