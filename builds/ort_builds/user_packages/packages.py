"""The packages of `--packages-from`: an environment is used where it is, and a list is installed once."""

import platform
import sys
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import unquote

from ort_builds.cache.entries import file_sha256, fingerprint
from ort_builds.errors import BadCandidate
from ort_builds.index.catalog import Catalog
from ort_builds.index.wheels import PythonVersion, Wheel
from ort_builds.installing.layers import OVERRIDES, Layer, cached_layer
from ort_builds.installing.pythons import Python
from ort_builds.installing.uv import InstallFailed, install, uv
from ort_builds.user_packages.environment import UsersEnvironment
from ort_builds.user_packages.lists import list_of, read_package_list
from ort_builds.user_packages.requirements import PackageList, Requirements
from ort_common.sentences import Sentence, private, say


@dataclass(frozen=True)
class Resolved:
    versions: Mapping[str, str]
    """By canonical name."""
    layer: Callable[[], Layer]
    """Installs them, if they are not installed yet."""


class UsersPackages:
    def __init__(
        self, path: Path, environment: UsersEnvironment | None, catalog: Catalog, note: Callable[[Sentence], None]
    ) -> None:
        """`environment` is the one at `path`, if that is no list."""
        self.path, self.environment, self._catalog, self._note = path, environment, catalog, note
        self._resolutions: dict[tuple[Requirements, PythonVersion], list[dict[str, Any]]] = {}

    def suited(self, pythons: set[PythonVersion]) -> set[PythonVersion]:
        """Of these, the newest for which the fewest packages must be compiled. Old pins lack wheels for new Pythons."""
        limit = self._list(platform.python_version()).pythons
        allowed = {each for each in pythons if f"3.{each[1]}.0" in limit or f"3.{each[1]}.99" in limit} or pythons
        if len(allowed) < 2:
            return allowed
        to_compile: dict[PythonVersion, int] = {}
        for python in sorted(allowed, reverse=True):
            with suppress(BadCandidate):
                _, packages = next(self._resolvable(self._list(f"3.{python[1]}.0").readings, python))
                to_compile[python] = sum(_lacks_wheel(each, python) for each in packages)
                if not to_compile[python]:
                    break
        return {min(to_compile, key=to_compile.__getitem__)} if to_compile else allowed

    def resolve(self, python: Python, *, prefers_numpy_1: bool) -> Resolved:
        if (own := self.environment) and own.python.version == python.version:
            versions = {name: each.version for name, each in own.packages.items()}
            return Resolved(versions, lambda: Layer(own.site_folders, own.scripts))
        limits = [("numpy<2",), ()] if prefers_numpy_1 else [()]
        readings = [
            replace(reading, constraints=(*reading.constraints, *limit))
            for reading in self._list(python.full_version).readings
            for limit in limits
        ]
        _, packages = next(self._resolvable(readings, python.version, python.path))
        versions = {each["name"]: each.get("version", "0") for each in packages}
        return Resolved(versions, lambda: self._install_any(readings, python))

    def _list(self, python: str) -> PackageList:
        return list_of(self.environment) if self.environment else read_package_list(self.path, self._catalog, python)

    def _resolvable(
        self, readings: list[Requirements], python: PythonVersion, interpreter: Path | None = None
    ) -> Iterator[tuple[Requirements, list[dict[str, Any]]]]:
        """The readings that uv can resolve, each with its packages. Raises `BadCandidate` after the last."""
        problem = None
        for reading in readings:
            if (key := (reading, python)) not in self._resolutions:
                # Given no interpreter, uv would try every one on PATH.
                version = f"--python-version={python[0]}.{python[1]}", f"--python={interpreter or sys.executable}"
                try:
                    with _arguments(reading) as (files, options):
                        command = ["pip", "compile", *files, *options, *version, "--format=pylock.toml", "--no-header"]
                        lock = tomllib.loads(uv(self._catalog, *command, use_index=True))
                except InstallFailed as error:
                    # The limit on numpy is ours, so it is no fault of the user's.
                    if not problem and "numpy<2" not in reading.constraints:
                        problem = error
                    continue
                self._resolutions[key] = lock.get("packages", [])
            yield reading, self._resolutions[key]
        raise self._refusal(python, problem)

    def _install_any(self, readings: list[Requirements], python: Python) -> Layer:
        problem = None
        with suppress(BadCandidate):
            for reading, packages in self._resolvable(readings, python.version, python.path):
                try:
                    layer = self._install(reading, packages, python)
                except InstallFailed as error:
                    problem = problem or error
                    continue
                if reading.caveat:
                    self._note(say("{path}: {caveat}", path=private(self.path), caveat=reading.caveat))
                return layer
        raise self._refusal(python.version, problem)

    def _install(self, reading: Requirements, packages: list[dict[str, Any]], python: Python) -> Layer:
        places = [each.get("directory") or each.get("archive") or {} for each in packages]
        local = [(reading.folder / each["path"]).resolve() for each in places if "path" in each]

        def fill(root: Path) -> None:
            with _arguments(reading) as (files, options):
                wanted = [word for file in files for word in ("-r", file)]
                install(self._catalog, root, "--python", root, *wanted, *options, use_index=True)
            # A copy of a folder would go stale in the cache.
            if folders := [word for path in local if path.is_dir() for word in ("-e", path.as_uri())]:
                install(self._catalog, root, "--python", root, "--no-deps", *folders, use_index=True)

        files = [each for path in local for each in (path, path / "pyproject.toml", path / "setup.py")]
        name = fingerprint(python, packages, local, [file_sha256(each) for each in files if each.is_file()])
        return cached_layer(self._catalog, python, name, fill)

    def _refusal(self, python: PythonVersion, problem: object) -> BadCandidate:
        advice = "Leave --python out" if self.environment else "Correct that, or give --packages-from your environment"
        return BadCandidate(
            f"the packages of {self.path} cannot be installed for Python {python[0]}.{python[1]}: "
            f"{str(problem).rstrip('.')}. {advice}."
        )


@contextmanager
def _arguments(reading: Requirements) -> Iterator[tuple[list[Path], list[object]]]:
    """The files of requirements, and uv's options for them."""
    with TemporaryDirectory(prefix="ort-bisect-") as scratch:
        wanted, limits, overrides = (Path(scratch, f"{name}.txt") for name in ("wanted", "limits", "overrides"))
        wanted.write_text("\n".join(reading.lines), "utf-8")
        limits.write_text("\n".join(reading.constraints), "utf-8")
        overrides.write_text("\n".join([OVERRIDES, *reading.overrides]), "utf-8")
        options: list[object] = ["--directory", reading.folder, "--overrides", overrides.as_uri()]
        options += ["--constraints", limits.as_uri()]
        if reading.is_complete:
            options.append("--no-deps")
        yield [reading.file, wanted] if reading.file else [wanted], options


def _lacks_wheel(package: dict[str, Any], python: PythonVersion) -> bool:
    names = (unquote((each.get("url") or each["path"]).rpartition("/")[2]) for each in package.get("wheels", []))
    return "sdist" in package and not any(python in wheel.pythons for wheel in filter(None, map(Wheel.named, names)))
