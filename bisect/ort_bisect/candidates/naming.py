"""Reads what the user named as a release, a wheel file or a commit."""

import bisect
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import InvalidVersion, Version

from ort_builds.catalog import Catalog
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.history import Commit, Repository
from ort_builds.wheels import PythonVersion, Wheel

RELEASE_NUMBER = re.compile(r"[vV]?(\d+\.\d+(\.\d+)?)")


@dataclass(frozen=True)
class Candidate:
    name: str
    """A release without the `v`, a wheel's file name, or a full commit id."""
    kind: str
    version: Version | None = field(default=None, compare=False)
    wheels: tuple[Wheel, ...] = ()
    commit: Commit | None = None
    python: PythonVersion = (0, 0)
    workload: int = 0
    """Which of the command's workloads it runs."""
    suffix: str = ""
    """Tells apart candidates that have the same name."""

    @classmethod
    def of_release(cls, version: Version, catalog: Catalog) -> "Candidate":
        return cls(str(version), "release", version, tuple(catalog.releases[version]))

    @classmethod
    def of_wheel(cls, wheel: Wheel) -> "Candidate":
        return cls(wheel.filename, "wheel", wheel.version, (wheel,))

    @classmethod
    def of_commit(cls, commit: Commit, version: Version | None = None) -> "Candidate":
        return cls(commit.id, "commit", version, commit=commit)

    @property
    def label(self) -> str:
        """Its name in the store."""
        return self.name + self.suffix

    def __str__(self) -> str:
        return (self.name[:10] if self.commit else self.name) + self.suffix


def resolve(text: str, catalog: Catalog, repository: Callable[[], Repository], *, own_repo: bool) -> Candidate:
    """The repository is opened only for what is neither a release nor a wheel."""
    text = text.strip()
    if text.endswith(".whl"):
        return Candidate.of_wheel(Wheel.at(Path(text).expanduser()))
    if number := RELEASE_NUMBER.fullmatch(text):
        version = Version(number[1])
        for release in catalog.releases:
            if release == version:
                return Candidate.of_release(release, catalog)
        if own_repo:
            with suppress(BadCandidate):
                return _commit(text, repository())
        raise _no_such_release(version, catalog)
    return _commit(text, repository())


def _commit(revision: str, repository: Repository) -> Candidate:
    commit = repository.resolve(revision)
    try:
        return Candidate.of_commit(commit, Version(repository.version_at(commit) or ""))
    except InvalidVersion:
        return Candidate.of_commit(commit)


def _no_such_release(version: Version, catalog: Catalog) -> Exception:
    if catalog.offline:
        return Unavailable(
            f"{catalog.package} {version} is not in the cache, and the package index cannot be used "
            f"({catalog.offline}). Mend that, or put the wheel in a folder and name that with --wheels."
        )
    releases = list(catalog.releases)
    at = bisect.bisect(releases, version)
    nearest = " or ".join(map(str, releases[max(0, at - 1) : at + 1])) or "--wheels"
    return BadCandidate(f"the index has no release {version} of {catalog.package} for this machine. Try {nearest}.")
