"""The wheels that can be had without building: from the user's index, from `--wheels`, and from the cache."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import httpx2
from packaging.specifiers import SpecifierSet
from packaging.version import Version
from unearth import Link
from unearth.collector import LinkCollectError, fetch_page, parse_html_page, parse_json_response

from ort_builds.cache import Cache
from ort_builds.downloads import download, open_client
from ort_builds.errors import BadCandidate, Unavailable
from ort_builds.index_config import IndexConfig
from ort_builds.wheels import PythonVersion, Wheel

# Nightlies had names of their own until October 2024.
PACKAGES = {"cpu": ("onnxruntime", "ort-nightly"), "gpu": ("onnxruntime-gpu", "ort-nightly-gpu")}


class Catalog:
    def __init__(self, cache: Cache, *, gpu: bool, more_wheels: Sequence[str] = ()) -> None:
        self.cache = cache
        self.config = IndexConfig.read()
        self.package, self._nightly_package = PACKAGES["gpu" if gpu else "cpu"]
        self.offline: str | None = "it is switched off" if self.config.offline else None
        """Why the index cannot be used, once that is known."""
        self._feeds = [source for source in more_wheels if "://" in source]
        self.folders = [Path(source).expanduser().absolute() for source in more_wheels if "://" not in source]
        for folder in self.folders:
            if not folder.is_dir():
                raise BadCandidate(f"there is no folder {folder}. Give --wheels a folder of wheels or an index's URL.")
        self.client = open_client(self.config, self._feeds)

    @cached_property
    def releases(self) -> dict[Version, list[Wheel]]:
        """Oldest first, each with its wheels for this machine."""
        indexed = self._indexed(self.package)
        indexed += self._downloaded(self.package) if self.offline else []
        published = {wheel.version for wheel in indexed}
        # A commit's wheel bears a release's number too, so a given wheel stands in only for what the index lacks.
        given = [wheel for wheel in self._given if wheel.package == self.package and wheel.version not in published]
        given.sort(key=lambda wheel: "manylinux" not in wheel.filename)
        releases: dict[Version, list[Wheel]] = {}
        for wheel in [*indexed, *given]:
            if wheel.has_release_number and wheel.pythons:
                releases.setdefault(wheel.version, []).append(wheel)
        return dict(sorted(releases.items()))

    def prebuilt(self, python: PythonVersion) -> list[Wheel]:
        """The wheels of `--wheels` that are not releases, in the order of their versions."""
        released = {wheel_for(wheels, python) for wheels in self.releases.values()}
        names = {wheel.filename for wheel in released if wheel and wheel not in self._given}
        others = [wheel for wheel in self._given if wheel not in released and wheel.filename not in names]
        return sorted((wheel for wheel in others if python in wheel.pythons), key=lambda wheel: wheel.version)

    def newest(self, package: str, allowed: SpecifierSet, python: PythonVersion) -> Wheel:
        """A helper such as numpy. One that is already here wins, so that environments stay as they are."""
        for source in (self._in_folders, self._downloaded, self._indexed):
            usable = [w for w in source(package) if allowed.contains(w.version, False) and python in w.pythons]
            if usable:
                return max(usable, key=lambda wheel: wheel.version)
        reason = f"the index cannot be used ({self.offline})" if self.offline else "the index has none"
        raise Unavailable(
            f"no wheel of {package}{allowed} for Python {python[0]}.{python[1]}: {reason}. "
            "Put one in a folder and name that with --wheels."
        )

    def fetch(self, wheel: Wheel, cancelled: threading.Event | None = None) -> Path:
        if wheel.path:
            return wheel.path
        assert wheel.url
        # Only what came from the user's index may later pass for a release.
        section = "prebuilt" if wheel in self._given else "downloads"
        return download(self.client, self.cache, wheel.url, sha256=wheel.sha256, section=section, cancelled=cancelled)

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
        for feed in self._feeds:
            try:
                pages = [self._page(f"{feed.rstrip('/')}/{package}/") for package in packages]
                listed = [wheel for page in pages for wheel in page] or self._page(feed)
            except (httpx2.HTTPError, LinkCollectError) as error:
                raise Unavailable(f"cannot list {Link(feed).redacted}: {error}. Check the URL of --wheels.") from None
            found += [wheel for wheel in listed if wheel.package in packages]
        return found

    def _in_folders(self, package: str) -> list[Wheel]:
        return _wheel_files([path for folder in self.folders for path in folder.rglob("*.whl")], package)

    def _downloaded(self, package: str) -> list[Wheel]:
        return _wheel_files(list(self.cache.root.glob("downloads/*/*.whl")), package)

    def _indexed(self, package: str) -> list[Wheel]:
        found = []
        for index in () if self.offline else (self.config.index, *self.config.extra_indexes):
            url = index if "://" in index else Path(index).absolute().as_uri()
            try:
                found += self._page(f"{url.rstrip('/')}/{package}/")
            except (httpx2.HTTPError, LinkCollectError) as error:
                if index == self.config.index:
                    self.offline = f"{Link(url).redacted}: {error}"
        folders = [Path(place.removeprefix("file://")) for place in self.config.find_links]
        found += _wheel_files([path for folder in folders for path in folder.glob("*.whl")], package)
        return [wheel for wheel in found if wheel.package == package]

    def _page(self, url: str) -> list[Wheel]:
        link = Link(url)
        if link.is_file and link.file_path.is_dir():
            if not (link.file_path / "index.html").exists():
                return _wheel_files(list(link.file_path.glob("*.whl")), None)
            link = Link.from_path(link.file_path / "index.html")
        try:
            page = fetch_page(self.client, link)  # type: ignore[arg-type]  # unearth's own client
        except LinkCollectError as error:
            if "(404)" in str(error):
                return []
            raise
        links = parse_json_response(page) if "json" in page.content_type else parse_html_page(page)
        wheels = (
            Wheel.named(
                each.filename, url=each.url_without_fragment, sha256=(each.hash_option or {}).get("sha256", [None])[0]
            )
            for each in links
        )
        return [wheel for wheel in wheels if wheel]


def wheel_for(wheels: Sequence[Wheel], python: PythonVersion) -> Wheel | None:
    return next((wheel for wheel in wheels if python in wheel.pythons), None)


def _wheel_files(paths: list[Path], package: str | None) -> list[Wheel]:
    wheels = (Wheel.named(path.name, path=path) for path in sorted(paths))
    return [wheel for wheel in wheels if wheel and package in (None, wheel.package)]
