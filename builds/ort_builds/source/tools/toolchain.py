"""The compiler and the Python that commits are built with."""

import platform
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from packaging.version import Version

from ort_builds.cache.entries import Cache, fingerprint
from ort_builds.errors import Unavailable
from ort_builds.installing.conda import conda_prefix, conda_python
from ort_builds.source.recipe import Recipe
from ort_builds.source.tools.host import Host

OLDEST_GCC = 11
"""Every release from 1.12 on compiles with it."""
ANY_GCC = 99
_NEWEST_GCC_BEFORE = {Version("1.17"): 12, Version("1.21"): 13, Version("1.23"): 14}


@dataclass(frozen=True)
class Toolchain:
    recipe: Recipe
    python: Path
    host: Host
    gcc_package: int | None = None
    """The major version to take from conda-forge, in place of the host's compiler."""

    def completed(self) -> Self:
        """This toolchain, with packages from conda-forge in place of what the host lacks."""
        return self if self._host_compiler_suits() else replace(self, gcc_package=OLDEST_GCC)

    @property
    def has_compilers(self) -> bool:
        return bool(self.host.cxx or self.gcc_package)

    @property
    def host_gcc_is_too_new(self) -> bool:
        """Whether a GCC that the user chose is newer than the commits were written for."""
        return not self.gcc_package and _gcc_major(self.host.cxx) > _newest_gcc(self.recipe)

    def identity(self) -> dict[str, str]:
        """What must be equal for two wheels to compare."""
        host = self.host
        compilers = {"cc": host.cc, "c++": host.cxx, "gcc": host.gcc, "g++": host.gxx}
        if self.gcc_package:
            compilers = {"c++": f"GCC {self.gcc_package} from conda-forge"}
        parts = {"platform": host.platform, "python": host.python, **compilers, **self._versions(), **host.variables}
        return {name: value for name, value in parts.items() if value}

    def check(self) -> None:
        """Raise `Unavailable` if ORT cannot be compiled for the device even with what `install` adds."""
        self.check_compiler()
        device = self.recipe.device
        if device.build.flags is None and not self.recipe.flags:
            raise Unavailable(
                f"the built-in build does not know how to add {device.provider}. "
                "Give the flags for it with --build-flag, or give --build-command."
            )

    def check_compiler(self) -> None:
        if not (self.host.cxx or self.gcc_package):
            raise Unavailable(f"no C++ compiler runs {self._where}. Install g++, or set CXX to one that works.")
        if not self.host.git:
            raise Unavailable(
                f"there is no git {self._where}, and CMake needs it to fetch dependencies. Install it there."
            )

    def build_python(self, cache: Cache) -> Path:
        """The Python to build for. conda-forge's GCC sees none of the machine's headers, such as `pyconfig.h`."""
        is_usable = self.host.python_headers and not self.gcc_package
        return self.python.resolve() if is_usable else conda_python(self.host.python, cache)

    def install(self, cache: Cache) -> dict[str, str]:
        """Returns the variables that make a build use this toolchain."""
        if not self.gcc_package:
            return {}
        compiler = f"{conda_prefix(self._gcc_packages(), cache)}/bin/{platform.machine()}-conda-linux-gnu"
        return {"CC": f"{compiler}-gcc", "CXX": f"{compiler}-g++"}

    def libraries(self, cache: Cache) -> list[Path]:
        """The folders of the libraries that its wheels are linked against. A container's cannot be reached."""
        if self.recipe.build_command or self.recipe.build_in:
            return []
        folders = self._device_libraries(cache)
        return [*folders, self._cxx_runtime(cache)] if self.gcc_package else folders

    def _versions(self) -> dict[str, str | None]:
        """Of the device's own libraries, by name."""
        return {}

    def _device_libraries(self, cache: Cache) -> list[Path]:
        return []

    @property
    def _where(self) -> str:
        return "inside --build-in" if self.recipe.build_in else "on this machine"

    def _host_compiler_suits(self, newest: int = ANY_GCC) -> bool:
        newest = min(newest, _newest_gcc(self.recipe))
        return self.host.compiler_chosen or OLDEST_GCC <= _gcc_major(self.host.cxx) <= newest

    def _cxx_runtime(self, cache: Cache) -> Path:
        """A folder with the C++ library of conda-forge's GCC. numpy would load the machine's, which may be too old."""
        prefix = conda_prefix(self._gcc_packages(), cache)

        def link(folder: Path) -> None:
            folder.mkdir()
            for name in ("libstdc++.so.6", "libgcc_s.so.1"):
                (folder / name).symlink_to(prefix / "lib" / name)

        return cache.filled("toolchains", fingerprint("runtime", prefix), link)

    def _gcc_packages(self) -> list[str]:
        if not self.gcc_package:
            return []
        machine = "linux-64" if platform.machine() == "x86_64" else f"linux-{platform.machine()}"
        return [f"gcc_{machine}={self.gcc_package}", f"gxx_{machine}={self.gcc_package}", f"sysroot_{machine}<=2.28"]


def _newest_gcc(recipe: Recipe) -> int:
    limits = [gcc for before, gcc in _NEWEST_GCC_BEFORE.items() if any(each < before for each in recipe.versions)]
    return min(limits, default=ANY_GCC)


def _gcc_major(version_line: str | None) -> int:
    """From the first line of `--version`. 0 for any other compiler."""
    found = re.match(r"\S+ \(.*?\) (\d+)\.\d+", version_line or "")
    return int(found[1]) if found else 0
