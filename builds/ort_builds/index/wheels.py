"""What a wheel's name and contents tell, without installing it."""

import platform
import re
import zipfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from packaging import tags
from packaging.utils import BuildTag, InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version

from ort_builds.errors import BadCandidate
from ort_builds.index.build_record import read_record
from ort_common.system import IS_LINUX

PythonVersion = tuple[int, int]
PYTHON_VERSIONS = [(3, minor) for minor in range(8, 25)]


@dataclass(frozen=True)
class Wheel:
    filename: str
    package: str
    version: Version
    tags: frozenset[tags.Tag]
    path: Path | None = None
    url: str | None = field(default=None, repr=False)
    sha256: str | None = None
    build: BuildTag = ()
    yanked: bool = False

    @classmethod
    def named(
        cls,
        filename: str,
        *,
        path: Path | None = None,
        url: str | None = None,
        sha256: str | None = None,
        yanked: bool = False,
    ) -> "Wheel | None":
        try:
            package, version, build, wheel_tags = parse_wheel_filename(filename)
        except InvalidWheelFilename:
            return None
        return cls(filename, package, version, wheel_tags, path, url, sha256, build, yanked)

    @classmethod
    def at(cls, path: Path) -> "Wheel":
        if not path.is_file():
            raise BadCandidate(f"there is no wheel file {path}. Check its path.")
        wheel = cls.named(path.name, path=path.absolute())
        if not wheel:
            raise BadCandidate(f"{path.name} is not a wheel's name. Give it back the name that it was built with.")
        if not zipfile.is_zipfile(path):
            raise BadCandidate(f"{path} is not a wheel, or is cut off. Download or build it again.")
        return wheel

    @property
    def pythons(self) -> set[PythonVersion]:
        """The Pythons with which it runs on this machine."""
        return set(_pythons(self.tags))

    @property
    def is_portable(self) -> bool:
        """A wheel for plain `linux` was built by the user: no index takes one."""
        return not any(tag.platform.startswith("linux_") for tag in self.tags)

    def preference(self, python: PythonVersion) -> tuple[bool, Version, bool, int, BuildTag]:
        """Of the wheels that run with `python`, pip installs the one for which this is greatest."""
        ranks = _tag_ranks(python)
        best_tag = min(ranks[tag] for tag in self.tags if tag in ranks)
        return not self.yanked, self.version, self.is_portable, -best_tag, self.build

    @property
    def has_release_number(self) -> bool:
        return not (self.version.is_prerelease or self.version.local)


@cache
def _pythons(wheel_tags: frozenset[tags.Tag]) -> frozenset[PythonVersion]:
    return frozenset(python for python in PYTHON_VERSIONS if any(tag in _tag_ranks(python) for tag in wheel_tags))


@cache
def _tag_ranks(python: PythonVersion) -> dict[tags.Tag, int]:
    """The tags that this machine supports, the most specific first."""
    interpreter = f"cp{python[0]}{python[1]}"
    supported = [*tags.cpython_tags(python, abis=[interpreter]), *tags.compatible_tags(python, interpreter)]
    return {tag: rank for rank, tag in enumerate(dict.fromkeys(supported))}


def local_platform() -> str:
    """The platform tag of a wheel that was built on this machine."""
    return f"linux_{platform.machine()}" if IS_LINUX else next(tags.platform_tags())


def built_from(path: Path) -> str | None:
    """The commit id in a wheel that ort-bisect built, or the abbreviated one that others carry from 1.17 on."""
    if record := read_record(path):
        return record.commit
    try:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                is_extension = name.startswith("onnxruntime/") and "pybind11_state" in name
                if is_extension and (found := re.search(rb"git-commit-id=([0-9a-f]{7,40})", archive.read(name))):
                    return found[1].decode()
    except zipfile.BadZipFile:
        return None
    return None
