"""What chosen files hold along a path of commits. A clone without blobs fetches all that it lacks in one request."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from ort_builds.errors import Unavailable
from ort_builds.history import clones
from ort_builds.history.commands import GitFailed
from ort_builds.history.repository import Commit, Repository

PATHS_PER_COMMAND = 500
_FILE_MODE = "100"
"""How the mode of a plain file starts. A submodule's id names no blob."""


@dataclass(frozen=True)
class Hunk:
    path: str
    heading: str
    """The nearest line above it that is not indented, as git finds it."""
    removed: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)


class Contents:
    """Its methods raise `Unavailable` if the blobs cannot be had."""

    def __init__(self, repository: Repository, commits: Sequence[Commit], is_wanted: Callable[[str], bool]) -> None:
        """Neighbours in `commits` are parent and child, in either order."""
        self._repository, self._commits, self._is_wanted = repository, commits, is_wanted
        self._may_lack_blobs = clones.is_partial(repository.git_dir)

    def at_ends(self) -> dict[str, str]:
        """The text of each wanted file. Where the first and the last commit differ in it, both texts."""
        with self._fetched():
            ids = list({blob for blobs in self._end_blobs.values() for blob in blobs})
            printed = self._repository.git("cat-file", "--batch", stdin=_lines(ids))
        parts = re.split(r"(?m)^([0-9a-f]{40,}) blob \d+\n", printed)
        texts = dict(zip(parts[1::2], parts[2::2], strict=True))
        return {path: "".join(texts.get(blob, "") for blob in blobs) for path, blobs in self._end_blobs.items()}

    def hunks(self, paths: Collection[str]) -> list[list[Hunk]]:
        """For each two neighbours, what turns the first into the second in these wanted files."""
        steps: dict[str, list[Hunk]] = {commit.id: [] for commit in self._commits[1:]}
        ordered = sorted(paths)
        for start in range(0, len(ordered), PATHS_PER_COMMAND):
            with self._fetched():
                patches = self._diff("--patch", "--unified=0", "--", *ordered[start : start + PATHS_PER_COMMAND])
            _read_patches(patches, steps)
        return list(steps.values())

    def _diff(self, *arguments: str) -> str:
        options = ["-c", "core.quotePath=false", "--literal-pathspecs", "diff-tree", "--stdin", "-r", "--no-renames"]
        pairs = [f"{later.id} {earlier.id}" for earlier, later in pairwise(self._commits)]
        return self._repository.git(*options, *arguments, stdin=_lines(pairs))

    @cached_property
    def _end_blobs(self) -> dict[str, list[str]]:
        blobs: dict[str, list[str]] = {}
        for end in (self._commits[0], self._commits[-1]):
            for entry in self._repository.git("ls-tree", "-r", "-z", end.id).split("\0")[:-1]:
                about, _, path = entry.partition("\t")
                mode, _, blob = about.split()
                if mode.startswith(_FILE_MODE) and self._is_wanted(path) and blob not in blobs.get(path, ()):
                    blobs.setdefault(path, []).append(blob)
        return blobs

    def _fetch(self) -> None:
        ids = {blob for blobs in self._end_blobs.values() for blob in blobs}
        for mode, blob, path in re.findall(r"(?m)^:\d+ (\d+) \w+ (\w+) \w+\t(.*)$", self._diff("--raw")):
            if mode.startswith(_FILE_MODE) and self._is_wanted(path):
                ids.add(blob)
        # Packing fetches all that is missing together, where a diff would make a request for each commit.
        self._repository.git("pack-objects", "--stdout", "--quiet", "--window=0", stdin=_lines(sorted(ids)))

    @contextmanager
    def _fetched(self) -> Iterator[None]:
        try:
            if self._may_lack_blobs:
                self._fetch()
                self._may_lack_blobs = False
            yield
        except GitFailed as error:
            raise Unavailable(f"the files' contents cannot be read: {error}") from None


def _lines(texts: Sequence[str]) -> str:
    return "".join(f"{text}\n" for text in texts)


def _read_patches(patches: str, steps: dict[str, list[Hunk]]) -> None:
    hunks: list[Hunk] = []
    path, hunk = "", None
    for line in patches.split("\n"):
        if hunk and line.startswith(("+", "-")):
            (hunk.added if line[0] == "+" else hunk.removed).append(line[1:].rstrip())
        elif line.startswith("@@ "):
            hunks.append(hunk := Hunk(path, line.partition(" @@")[2].strip()))
        elif line.startswith("diff --git "):
            path, hunk = line.rpartition(" b/")[2], None
        elif line in steps:
            hunks = steps[line]
