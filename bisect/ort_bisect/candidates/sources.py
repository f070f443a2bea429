"""Where candidates come from: the package index, the repository and this machine's Pythons."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from packaging.version import InvalidVersion, Version

from ort_bisect.candidates.candidate import CHEAPEST, Candidate
from ort_bisect.candidates.node_project import installed_for_node
from ort_bisect.candidates.pythons import PythonChoice, dotted
from ort_bisect.candidates.spelling import (
    INSTALLED,
    LATEST,
    OLDEST_RELEASE,
    RELEASE_NUMBER,
    is_meant_as_release,
    no_such_release,
    refuse_a_workload,
    too_old,
)
from ort_bisect.errors import BadRequest
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_builds.cache.entries import Cache
from ort_builds.environments.environment import Environment
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.history import UPSTREAM, Commit, Repository
from ort_builds.index.catalog import Catalog, wheel_for
from ort_builds.index.compilation import Compilation, read_compilation
from ort_builds.index.wheels import PythonVersion, Wheel, built_from
from ort_builds.source.carried import unpack
from ort_builds.user_packages.environment import environment_at, environment_on_path, is_environment
from ort_builds.user_packages.installed_ort import InstalledOrt
from ort_builds.user_packages.node_modules import NodeOrt
from ort_builds.user_packages.packages import UsersPackages
from ort_common.devices import CPU, DEVICES, Device, default_device
from ort_common.sentences import private, public, say
from ort_common.system.layout import ORT_EXTENSION
from ort_harness.process import gpu


class Sources:
    def __init__(
        self, options: Options, cache: Cache, progress: Progress, notes: Notes, named: Sequence[str] = ()
    ) -> None:
        """`named` are the command's candidates. They are checked before any of them can start a clone."""
        for text in named:
            refuse_a_workload(text)
        if options.device not in (None, *DEVICES):
            raise BadRequest(f"there is no device '{options.device}'. Choose from: {', '.join(DEVICES)}.")
        if options.repo and ":" not in options.repo and not Path(options.repo).expanduser().is_dir():
            progress.say(f"There is no folder {options.repo}, so no commit can be built. Check --repo.")
        self._repo, self._progress, self.notes = options.repo, progress, notes
        path = options.packages_from and options.packages_from.expanduser()
        self._environment = environment_at(path) if path and is_environment(path) else None
        names_installed = INSTALLED in (text.strip() for text in named)
        self._node_ort = installed_for_node(options) if names_installed else None
        names_installed = names_installed and not self._node_ort
        self.device = DEVICES[options.device] if options.device else self._default_device(names_installed)
        self.catalog = Catalog(cache, self.device, more_wheels=options.wheels)
        self.users = UsersPackages(path, self._environment, self.catalog, notes.add) if path else None
        self.oldest: Version | None = None
        """Of the candidates that were asked for."""
        self.environments: dict[tuple[Candidate, PythonVersion], Environment] = {}
        """Of the candidates that have been installed."""
        self.has_prebuilt = bool(options.wheels)
        self._given = [path for folder in self.catalog.folders for path in folder.rglob("*")]
        self.carried = unpack(self._given, self.device)
        """By kind, the builds in `--wheels` and among the wheels that were named."""
        preferred = {python for each in self.carried.values() for python in each.pythons}
        preferred = preferred or ({self._installed_ort.python} if names_installed else set())
        self.pythons = PythonChoice(self.catalog, options.python, preferred, self.users)
        for text in filter(is_meant_as_release, named):
            self.candidate(text)

    @cached_property
    def repository(self) -> Repository:
        self._progress.doing("opening the repository")
        repository = Repository.open(self._repo or UPSTREAM, self.catalog.cache)
        if repository.stale:
            self.notes.add(say("The cached clone may be out of date: {error}.", error=private(repository.stale)))
        return repository

    def repository_at_hand(self) -> Repository | None:
        """The repository, if it can be had with no clone or fetch."""
        location = self._repo or UPSTREAM
        if "repository" in vars(self) or Path(location).expanduser().is_dir():
            return self.repository
        return Repository.cached(location, self.catalog.cache)

    def candidate(self, text: str) -> Candidate:
        """What `text` names. The repository is opened only for what is neither a release nor a wheel."""
        candidate = self._candidate(text.strip())
        version = candidate.version
        if version and candidate.commit:
            # A commit bears the number of the release that it leads up to.
            version = Version(f"{version.base_version}.dev0")
        self.oldest = min(filter(None, [self.oldest, version]), default=None)
        return candidate

    def commit(self, text: str) -> Candidate:
        """The commit that `text` names. A release stands for the one that it was built from."""
        text = text.strip()
        if text in (INSTALLED, LATEST):
            named = self._candidate(text)
            carried = built_from(self.catalog.fetch(named.wheels[0])) if named.kind == "wheel" else named.name
            if not carried:
                raise BadRequest(f"{named} does not say which commit it was built from. Give that commit in its place.")
            text = carried
        if is_meant_as_release(text) and not self.repository_at_hand():
            self._candidate(text)
        number = RELEASE_NUMBER.fullmatch(text)
        return self._commit(f"v{number[1]}" if number else text)

    def compilation(self, candidate: Candidate, python: PythonVersion) -> Compilation | None:
        """How its wheel was compiled. None if it does not say, or has not been installed."""
        environment = self.environments.get((candidate, python))
        extensions = environment.binaries(ORT_EXTENSION) if environment else []
        return read_compilation(extensions[0]) if extensions else None

    def carried_kind(self, commits: Collection[str], python: PythonVersion | None = None) -> str | None:
        """The kind of build in `--wheels` that has the most of these commits."""
        usable = {kind: each for kind, each in self.carried.items() if not python or python in each.pythons}
        counts = {kind: len(each.outcomes.keys() & commits) for kind, each in usable.items()}
        return max((kind for kind in counts if counts[kind]), key=counts.__getitem__, default=None)

    def carried_like(self, commit: Commit, like: Candidate, python: PythonVersion) -> str | None:
        """The kind of build in `--wheels` that has the commit, and was asked to be compiled as `like` is."""
        option = ("--gcc", str(self.compilation(like, python)))
        for kind, builds in self.carried.items():
            if commit.id in builds.outcomes and python in builds.pythons and option in pairwise(builds.record.options):
                return kind
        return None

    def built_alike(self, candidates: Sequence[Candidate], ends: Sequence[Candidate]) -> list[Candidate]:
        """The candidates, with commits set to be built alike: from `--wheels` if it has them all."""
        commits = {each.name for each in candidates if each.commit}
        kind = self.carried_kind(commits)
        way = kind if kind and commits <= self.carried[kind].outcomes.keys() else CHEAPEST
        return [each.built_to_suit(ends, way) for each in candidates]

    def _default_device(self, names_installed: bool) -> Device:
        device = default_device(has_nvidia_gpu=bool(gpu.describe()))
        return CPU if names_installed and not self._installed_ort.runs_on(device) else device

    def _candidate(self, text: str) -> Candidate:
        if text in (INSTALLED, LATEST):
            return self._installed if text == INSTALLED else self._latest
        if text.endswith(".whl"):
            wheel = Wheel.at(path := Path(text).expanduser().absolute())
            self._given.append(path)
            self.carried = unpack(self._given, self.device)
            return Candidate.of_wheel(wheel)
        if (number := RELEASE_NUMBER.fullmatch(text)) and (release := self._release(Version(number[1]))):
            return release
        if not is_meant_as_release(text):
            return self._commit(text)
        if self._repo and self._is_revision(text):
            return self._commit(text)
        raise no_such_release(text, self.catalog)

    def _is_revision(self, text: str) -> bool:
        """False too where git is missing, since a release was meant."""
        with suppress(Unavailable):
            repository = self.repository_at_hand()
            with suppress(BadCandidate):
                return bool(repository and repository.resolve(text))
        return False

    def _release(self, version: Version) -> Candidate | None:
        release = next((each for each in self.catalog.nameable_releases if each == version), None)
        if release and release < OLDEST_RELEASE:
            raise too_old(release)
        return Candidate.of_release(release, self.catalog) if release else None

    @cached_property
    def _latest(self) -> Candidate:
        """What `pip install --upgrade` would take, where the Python is settled."""
        releases, python = self.catalog.releases, self.pythons.settled
        usable = [version for version, wheels in releases.items() if not python or wheel_for(wheels, python)]
        if self.catalog.offline and not self.has_prebuilt:
            raise Unavailable(
                f"`latest` needs the package index, which cannot be used ({self.catalog.offline}). Name a release."
            )
        if not usable:
            raise BadRequest(f"no release of {self.catalog.package} runs with this Python. Choose one with --python.")
        self._progress.say(f"`latest` is {usable[-1]}.")
        if python and usable[-1] != max(releases):
            self.notes.add(
                say(
                    "{latest} is the latest for Python {python}. Later Pythons have {newest}.",
                    latest=public(usable[-1]),
                    python=public(dotted(python)),
                    newest=public(max(releases)),
                )
            )
        return Candidate.of_release(usable[-1], self.catalog)

    @cached_property
    def _installed_ort(self) -> InstalledOrt:
        return InstalledOrt.of(self._environment or environment_on_path())

    @cached_property
    def _installed(self) -> Candidate:
        if self._node_ort:
            return self._installed_for_node(self._node_ort)
        ort, catalog = self._installed_ort, self.catalog
        if not ort.runs_on(self.device):
            raise BadRequest(
                f"`installed` is {ort.package} {ort.version}, which lacks {self.device.provider}. Give --device cpu."
            )
        self._progress.say(f"`installed` is {ort.package} {ort.version}, in {ort.folder.parent}.")
        release = self._release(ort.version) if ort.package == catalog.package else None
        if release and (wheel := wheel_for(release.wheels, ort.python)) and ort.is_that_of(catalog.fetch(wheel)):
            return release
        candidate = Candidate.of_wheel(ort.packed(catalog.cache))
        self.notes.add(
            say(
                "`installed` is no release of {package} from the index, so a copy of it was measured.",
                package=public(catalog.package),
            )
        )
        return candidate

    def _installed_for_node(self, ort: NodeOrt) -> Candidate:
        """The release of that number, whose library stands in for the package's own."""
        self._progress.say(f"`installed` is {ort.folder.name} {ort.version}, in {ort.folder.parent}.")
        if not (release := ort.release and self._release(ort.release)):
            raise BadRequest(
                f"{self.catalog.package} has no release {ort.version}. Give the nearest one in place of `installed`."
            )
        return release

    def _commit(self, revision: str) -> Candidate:
        commit = self.repository.resolve(revision)
        try:
            return Candidate.of_commit(commit, Version(self.repository.version_at(commit) or ""))
        except InvalidVersion:
            return Candidate.of_commit(commit)
