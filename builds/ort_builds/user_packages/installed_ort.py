"""The ONNX Runtime in an environment of the user's: an official release, or else a build that is packed as a wheel."""

import csv
import re
import zipfile
import zlib
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from ort_builds.cache.entries import Cache, fingerprint
from ort_builds.errors import BadCandidate
from ort_builds.index.wheels import PythonVersion, Wheel, local_platform
from ort_builds.user_packages.environment import UsersEnvironment
from ort_common import system
from ort_common.devices import CPU, DEVICES, Device
from ort_common.system.layout import library_name

LOCAL_VERSION = "installed"


@dataclass(frozen=True)
class InstalledOrt:
    folder: Path
    package: str
    version: Version
    python: PythonVersion

    @classmethod
    def of(cls, environment: UsersEnvironment) -> "InstalledOrt":
        folder, python = environment.ort_folder, environment.python
        if not folder:
            raise BadCandidate(
                f"`installed` means the ONNX Runtime of {python.path}, which has none. "
                "Activate your environment, or name its folder with --packages-from."
            )
        # The CPU and GPU packages share one folder, so where both are installed, the later has overwritten the other.
        owners = [each for each in distributions(path=[str(folder.parent)]) if _files_in(each, folder)]
        if owner := max(owners, key=lambda each: _share_intact(each, folder), default=None):
            return cls(folder, canonicalize_name(owner.name), Version(owner.version), python.version)
        stated = re.search(rb"""__version__ = ["'](\d+\.\d+\.\d+)""", (folder / "__init__.py").read_bytes())
        if not stated:
            raise BadCandidate(f"{folder} does not say which version it is. Give its wheel in place of `installed`.")
        package = next((device.package for device in DEVICES.values() if _has_library(folder, device)), CPU.package)
        return cls(folder, package, Version(stated[1].decode()), python.version)

    def runs_on(self, device: Device) -> bool:
        if device.has_own_library:
            return self.package != CPU.package and _has_library(self.folder, device)
        return system.NAME in device.systems and device.package in (self.package, CPU.package)

    def is_that_of(self, wheel: Path) -> bool:
        """Whether each file of the wheel is installed as it is. A local build bears a release's number too."""
        with zipfile.ZipFile(wheel) as archive:
            members = [each for each in archive.infolist() if each.filename.startswith("onnxruntime/")]
        files = {self.folder.parent / each.filename: each for each in members if not each.is_dir()}
        return all(path.is_file() and zlib.crc32(path.read_bytes()) == each.CRC for path, each in files.items())

    def packed(self, cache: Cache) -> Wheel:
        files = sorted(path for path in self.folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        version = f"{self.version}{'.' if self.version.local else '+'}{LOCAL_VERSION}"
        stem, abi = f"{self.package.replace('-', '_')}-{version}", f"cp{self.python[0]}{self.python[1]}"
        tag = f"{abi}-{abi}-{local_platform()}"
        about = {
            "METADATA": f"Metadata-Version: 2.1\nName: {self.package}\nVersion: {version}\n",
            "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
            "RECORD": "",
        }

        def fill(folder: Path) -> None:
            folder.mkdir()
            with zipfile.ZipFile(folder / f"{stem}-{tag}.whl", "w", strict_timestamps=False) as archive:
                for path in files:
                    archive.write(path, "onnxruntime" / path.relative_to(self.folder))
                for name, text in about.items():
                    archive.writestr(f"{stem}.dist-info/{name}", text)

        name = fingerprint(stem, tag, [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in files])
        return Wheel.at(cache.filled("installed", name, fill, checked=True) / f"{stem}-{tag}.whl")


def is_installed_copy(name: str) -> bool:
    """Whether a candidate of this name was given as `installed`."""
    return bool(re.search(rf"[+.]{LOCAL_VERSION}-.*\.whl$", name))


def _has_library(folder: Path, device: Device) -> bool:
    return (folder / "capi" / library_name(device.target)).exists()


def _files_in(distribution: Distribution, folder: Path) -> dict[Path, int]:
    """Its files in `folder`, with the sizes that they were installed with."""
    rows = csv.reader((distribution.read_text("RECORD") or "").splitlines())
    return {folder.parent / row[0]: int(row[2]) for row in rows if row and row[0].startswith("onnxruntime/") and row[2]}


def _share_intact(distribution: Distribution, folder: Path) -> float:
    files = _files_in(distribution, folder)
    return sum(path.is_file() and path.stat().st_size == size for path, size in files.items()) / len(files)
