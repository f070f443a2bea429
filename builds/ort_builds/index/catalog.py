"""The wheels that can be had without building: from the user's index, from `--wheels`, and from the cache."""

import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
from packaging.specifiers import SpecifierSet
from packaging.version import Version
from unearth import Link, PackageFinder

from ort_builds.cache.entries import Cache
from ort_builds.credentials import without_credentials
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.index.build_record import read_record
from ort_builds.index.downloads import describe_error, download, is_whole, open_client
from ort_builds.index.settings import IndexConfig
from ort_builds.index.wheels import PythonVersion, Wheel
from ort_common.devices import CPU, Device

_UNREADABLE = (httpx2.HTTPError, httpx2.InvalidURL, ValueError)

# unearth logs each page that is not there, with the token in its query.
logging.getLogger("unearth").setLevel(logging.ERROR)


class Catalog:
    def __init__(self, cache: Cache, device: Device = CPU, *, more_wheels: Sequence[str] = ()) -> None:
        self.cache = cache
        self.config = IndexConfig.read()
        self.package, self._nightly_package = device.package, device.nightly_package
        self.offline: str | None = "it is switched off" if self.config.offline else None
        """Why the index cannot be used, once that is known."""
        self._feeds = [source for source in more_wheels if "://" in source]
        self.folders = [Path(source).expanduser().absolute() for source in more_wheels if "://" not in source]
        for folder in self.folders:
            if not folder.is_dir():
                raise BadCandidate(f"there is no folder {folder}. Give --wheels a folder of wheels or an index's URL.")
        for url in (self.config.index, *self.config.extra_indexes, *self._feeds):
            _check_url(url)
        self.client = open_client(self.config, self._feeds)

    @cached_property
    def releases(self) -> dict[Version, list[Wheel]]:
        """What a search visits: oldest first, each with its wheels for this machine."""
        return {
            version: wheels for version, wheels in self.nameable_releases.items() if not all(w.yanked for w in wheels)
        }

    @cached_property
    def nameable_releases(self) -> dict[Version, list[Wheel]]:
        """`releases` and the yanked ones, which pip too installs when they are named outright."""
        indexed = self._indexed(self.package)
        if self.offline:
            indexed += self._downloaded(self.package)
        published = {wheel.version for wheel in indexed}
        # A commit's wheel bears a release's number too, so a given wheel stands in only for what the index lacks.
        given = [wheel for wheel in self._given if wheel.package == self.package and wheel.version not in published]
        releases: dict[Version, list[Wheel]] = {}
        for wheel in [*indexed, *given]:
            if wheel.has_release_number and wheel.pythons:
                releases.setdefault(wheel.version, []).append(wheel)
        return dict(sorted(releases.items()))

    def prebuilt(self, python: PythonVersion) -> list[Wheel]:
        """The wheels of `--wheels` that are not releases, in the order of their versions."""

        def is_release(wheel: Wheel) -> bool:
            wheels = self.nameable_releases.get(wheel.version, [])
            if wheel not in wheels:
                return any(wheel.filename == published.filename for published in wheels)
            chosen = wheel_for(wheels, python)
            # In a copy of the index, the release's wheel for other systems lies beside the one that pip takes.
            return wheel == chosen or (wheel.is_portable and chosen is not None and _lie_together(wheel, chosen))

        others = [wheel for wheel in self._given if python in wheel.pythons and not is_release(wheel)]
        return sorted(others, key=lambda wheel: wheel.version)

    def newest(self, package: str, allowed: SpecifierSet, python: PythonVersion) -> Wheel:
        """The newest wheel of a helper such as numpy. One at hand wins, so that environments stay as they are."""
        for source in (self._in_folders, self._downloaded, self._indexed):
            if wheel := wheel_for([w for w in source(package) if allowed.contains(w.version, False)], python):
                return wheel
        reason = f"the index cannot be used ({self.offline})" if self.offline else "the index has none"
        raise Unavailable(
            f"no wheel of {package}{allowed} for Python {python[0]}.{python[1]}: {reason}. "
            "Put one in a folder and name that with --wheels."
        )

    def fetch(self, wheel: Wheel, cancelled: threading.Event | None = None) -> Path:
        """A cached copy is checked, and fetched again if it is damaged."""
        if wheel.path:
            return self.mended(wheel.path)
        assert wheel.url
        # Only what came from the user's index may later pass for a release.
        section = "prebuilt" if wheel in self._given else "downloads"
        return download(self.client, self.cache, wheel.url, sha256=wheel.sha256, section=section, cancelled=cancelled)

    def mended(self, path: Path) -> Path:
        """The wheel at `path`, fetched again if it is a download that has been damaged."""
        section, wheel = path.parent.parent, Wheel.named(path.name)
        if not wheel or section not in (self.cache.root / "downloads", self.cache.root / "prebuilt") or is_whole(path):
            return path
        for source in self._given if section.name == "prebuilt" else self._indexed(wheel.package):
            if source.filename == path.name and source.url:
                return self.fetch(source)
        reason = f"the index cannot be used ({self.offline})" if self.offline else "the index no longer has it"
        raise Unavailable(f"the cached {path.name} is damaged, and {reason}. Mend that, or remove {path.parent}.")

    @contextmanager
    def fetching_ahead(self, wheels: Sequence[Wheel]) -> Iterator[None]:
        """Download in the background until the block ends. Whatever fails is fetched again when it is needed."""
        cancelled = threading.Event()

        def fetch_quietly() -> None:
            with suppress(Unavailable, OSError):
                for wheel in wheels:
                    self.fetch(wheel, cancelled)

        threading.Thread(target=fetch_quietly, daemon=True).start()
        try:
            yield
        finally:
            cancelled.set()

    @cached_property
    def _given(self) -> list[Wheel]:
        packages = (self.package, self._nightly_package)
        found = [wheel for package in packages for wheel in self._in_folders(package)]
        # Those that ort-bisect built stand for their commits.
        found = [wheel for wheel in found if not (wheel.path and read_record(wheel.path))]
        for feed in self._feeds:
            try:
                listed = [wheel for package in packages for wheel in self._listed(_page_of(feed, package), package)]
                found += listed or [wheel for package in packages for wheel in self._listed(feed, package)]
            except _UNREADABLE as error:
                raise Unavailable(f"cannot list {_problem(feed, error)}. Check the URL of --wheels.") from None
        return found

    def _in_folders(self, package: str) -> list[Wheel]:
        return _wheel_files((path for folder in self.folders for path in folder.rglob("*.whl")), package)

    def _downloaded(self, package: str) -> list[Wheel]:
        return _wheel_files(self.cache.root.glob("downloads/*/*.whl"), package)

    def _indexed(self, package: str) -> list[Wheel]:
        found = []
        indexes = [] if self.offline else [self.config.index, *self.config.extra_indexes]
        for index in indexes:
            try:
                found += self._listed(_page_of(index, package), package)
            except _UNREADABLE as error:
                if index == self.config.index:
                    self.offline = _problem(index, error)
        for place in self.config.find_links:
            if "://" not in place or place.startswith("file:") or not self.offline:
                with suppress(*_UNREADABLE):
                    found += self._listed(place, package)
        return found

    def _listed(self, place: str, package: str) -> list[Wheel]:
        """The wheels of a page or folder, for every Python."""
        finder = PackageFinder(self.client, find_links=[place], ignore_compatibility=True)  # type: ignore[arg-type]
        wheels = (_linked_wheel(found.link) for found in finder.find_all_packages(package, allow_yanked=True))
        return [wheel for wheel in wheels if wheel]


def wheel_for(wheels: Sequence[Wheel], python: PythonVersion) -> Wheel | None:
    """The one that pip would install on this machine. One release's wheels can come from different compilers."""
    return max((w for w in wheels if python in w.pythons), key=lambda wheel: wheel.preference(python), default=None)


def _linked_wheel(link: Link) -> Wheel | None:
    if link.is_file:
        return Wheel.named(link.filename, path=link.file_path, yanked=link.is_yanked)
    sha256 = (link.hash_option or {}).get("sha256", [None])[0]
    return Wheel.named(link.filename, url=link.url_without_fragment, sha256=sha256, yanked=link.is_yanked)


def _wheel_files(paths: Iterable[Path], package: str) -> list[Wheel]:
    wheels = (Wheel.named(path.name, path=path) for path in sorted(paths))
    return [wheel for wheel in wheels if wheel and wheel.package == package]


def _lie_together(one: Wheel, other: Wheel) -> bool:
    return one.build == other.build and (one.path and one.path.parent) == (other.path and other.path.parent)


def _page_of(index: str, package: str) -> str:
    url = urlsplit(index if "://" in index else Path(index).absolute().as_uri())
    return url._replace(path=f"{url.path.rstrip('/')}/{package}/", fragment="").geturl()


def _problem(url: str, error: Exception) -> str:
    return f"{without_credentials(url)}: {describe_error(error)}"


def _check_url(url: str) -> None:
    """Refuse a URL that cannot be parsed. A library's error would quote its port, which may be half a password."""
    try:
        _ = urlsplit(url).port
    except ValueError:
        raise BadCandidate(
            f"{without_credentials(url)} is not a valid URL. In a password, write / as %2F, ? as %3F and # as %23."
        ) from None
