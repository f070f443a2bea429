"""Where candidates come from: the package index, the repository and this machine's Pythons."""

import bisect
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from packaging.version import InvalidVersion, Version

from ort_bisect.candidates.candidate import CHEAPEST, Candidate
from ort_bisect.candidates.pythons import PythonChoice
from ort_bisect.errors import BadRequest
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_builds.cache import Cache
from ort_builds.catalog import Catalog
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.history import UPSTREAM, Repository
from ort_builds.source.carried import unpack
from ort_builds.wheels import PythonVersion, Wheel
from ort_harness import gpu
from ort_harness.session_settings import DEVICE_PROVIDERS

RELEASE_NUMBER = re.compile(r"[vV]?(\d+\.\d+(\.\d+)?)")
OLDEST_RELEASE = Version("1.12.0")


class Sources:
    def __init__(self, options: Options, cache: Cache, progress: Progress, notes: Notes) -> None:
        if options.device not in (None, *DEVICE_PROVIDERS):
            raise BadRequest(f"there is no device '{options.device}'. Choose from: {', '.join(DEVICE_PROVIDERS)}.")
        if options.repo and ":" not in options.repo and not Path(options.repo).expanduser().is_dir():
            progress.say(f"There is no folder {options.repo}, so no commit can be built. Check --repo.")
        self.device = options.device or ("cuda" if gpu.describe() else "cpu")
        self.catalog = Catalog(cache, gpu=self.device != "cpu", more_wheels=options.wheels)
        self.has_prebuilt = bool(options.wheels)
        self._given = [path for folder in self.catalog.folders for path in folder.rglob("*")]
        self.carried = unpack(self._given, self.device)
        """By kind, the builds in `--wheels` and among the wheels that were named."""
        preferred = {python for each in self.carried.values() for python in each.pythons}
        self.pythons = PythonChoice(self.catalog, options.python, preferred)
        self._repo, self._progress, self._notes = options.repo, progress, notes

    @cached_property
    def repository(self) -> Repository:
        self._progress.doing("opening the repository")
        repository = Repository.open(self._repo or UPSTREAM, self.catalog.cache)
        if repository.stale:
            self._notes.add(f"The cached clone may be out of date: {repository.stale}.")
        return repository

    def candidate(self, text: str) -> Candidate:
        """The repository is opened only for what is neither a release nor a wheel."""
        text = text.strip()
        if text.endswith(".whl"):
            wheel = Wheel.at(path := Path(text).expanduser().absolute())
            self._given.append(path)
            self.carried = unpack(self._given, self.device)
            return Candidate.of_wheel(wheel)
        if number := RELEASE_NUMBER.fullmatch(text):
            version = Version(number[1])
            release = next((each for each in self.catalog.nameable_releases if each == version), None)
            if release and release < OLDEST_RELEASE:
                raise _too_old(release)
            if release:
                return Candidate.of_release(release, self.catalog)
            if self._repo:
                with suppress(BadCandidate):
                    return self._commit(text)
            raise _no_such_release(version, self.catalog)
        return self._commit(text)

    def commit(self, text: str) -> Candidate:
        """A release stands for the commit that it was built from."""
        number = RELEASE_NUMBER.fullmatch(text.strip())
        return self._commit(f"v{number[1]}" if number else text.strip())

    def carried_kind(self, commits: Collection[str], python: PythonVersion | None = None) -> str | None:
        """The kind of build in `--wheels` that has the most of these commits."""
        usable = {kind: each for kind, each in self.carried.items() if not python or python in each.pythons}
        counts = {kind: len(each.outcomes.keys() & commits) for kind, each in usable.items()}
        return max((kind for kind in counts if counts[kind]), key=counts.__getitem__, default=None)

    def built_alike(self, candidates: Sequence[Candidate], ends: Sequence[Candidate]) -> list[Candidate]:
        """The commits among them come from `--wheels` if it has them all."""
        commits = {each.name for each in candidates if each.commit}
        kind = self.carried_kind(commits)
        way = kind if kind and commits <= self.carried[kind].outcomes.keys() else CHEAPEST
        return [each.built_to_suit(ends, way) for each in candidates]

    def _commit(self, revision: str) -> Candidate:
        commit = self.repository.resolve(revision)
        try:
            return Candidate.of_commit(commit, Version(self.repository.version_at(commit) or ""))
        except InvalidVersion:
            return Candidate.of_commit(commit)


def _too_old(version: Version) -> Exception:
    return BadCandidate(f"{version} is too old: ort-bisect supports {OLDEST_RELEASE} and newer. Start from there.")


def _no_such_release(version: Version, catalog: Catalog) -> Exception:
    if catalog.offline:
        return Unavailable(
            f"{catalog.package} {version} is not in the cache, and the package index cannot be used "
            f"({catalog.offline}). Mend that, or put the wheel in a folder and name that with --wheels."
        )
    if version < OLDEST_RELEASE:
        return _too_old(version)
    releases = list(catalog.releases)
    at = bisect.bisect(releases, version)
    nearest = " or ".join(map(str, releases[max(0, at - 1) : at + 1])) or "--wheels"
    return BadCandidate(f"the index has no release {version} of {catalog.package} for this machine. Try {nearest}.")
