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
from ort_common.children import run_child

OLDEST_GCC = 11
"""Every release from 1.12 on compiles with it."""
ANY_GCC = 99
_NEWEST_GCC_BEFORE = {Version("1.17"): 12, Version("1.20"): 13, Version("1.23"): 14}
"""By the version of the older end."""
_OLDEST_GCC_FROM = {Version("1.12"): 7, Version("1.16"): 9, Version("1.22"): 11}
"""By the version of the newer end."""
_HARDENING = "-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -D_GLIBCXX_ASSERTIONS -fstack-protector-strong"
"""What official wheels got together with their assertions."""
_HARDENING_FROM_GCC = {8: "-fstack-clash-protection", 9: "-fcf-protection"}
"""More of it, on x86-64."""


@dataclass(frozen=True)
class Toolchain:
    recipe: Recipe
    python: Path
    host: Host
    gcc_package: int | None = None
    """The major version to take from conda-forge, in place of the host's compiler."""

    def completed(self) -> Self:
        """This toolchain, with packages from conda-forge in place of what the host lacks."""
        return replace(self, gcc_package=self._gcc_to_install())

    @property
    def has_compilers(self) -> bool:
        return bool(self.host.cxx or self.gcc_package)

    def compiler_flags(self) -> dict[str, str]:
        """`CFLAGS` and `CXXFLAGS`: upstream's, then the user's.

        They are never empty, since around 1.17 `build.py` would then choose flags of its own, in mid-search.
        """
        gcc, flags = self.gcc_package or _gcc_major(self.host.cxx), ["-O3"]
        if self.recipe.has_assertions:
            flags.append(_HARDENING)
            if self.host.platform.startswith("x86_64"):
                flags += [flag for since, flag in _HARDENING_FROM_GCC.items() if gcc >= since]
        # From GCC 13 on, the standard headers include less of each other than old commits rely on.
        is_too_new = gcc > _newest_gcc(self.recipe)
        by_name = {"CFLAGS": flags, "CXXFLAGS": [*flags, "-include cstdint"] if is_too_new else flags}
        return {name: " ".join([*ours, self.host.variables.get(name, "")]).strip() for name, ours in by_name.items()}

    def identity(self) -> dict[str, str]:
        """What must be equal for two wheels to compare."""
        host = self.host
        compilers = {"cc": host.cc, "c++": host.cxx, "gcc": host.gcc, "g++": host.gxx}
        if self.gcc_package:
            compilers = {"c++": f"GCC {self.gcc_package} from conda-forge", "sysroot": self._sysroot}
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
        return {"CC": self._tool("gcc", cache), "CXX": self._tool("g++", cache)}

    def patch_folders(self, cache: Cache) -> list[Path]:
        """What to add to `PATH` for `patch`. Without it, CMake fails, or leaves dependencies unpatched."""
        if self.host.patch:
            return []
        try:
            return [conda_prefix(["patch"], cache) / "bin"]
        except Unavailable as error:
            raise Unavailable(
                f"there is no `patch` {self._where}, and CMake needs it. Install it there: {error}"
            ) from None

    def libraries(self, cache: Cache) -> list[Path]:
        """The folders of the device's libraries that its wheels are linked against. A container's cannot be reached."""
        if self.recipe.build_command or self.recipe.build_in:
            return []
        return self._device_libraries(cache)

    def cxx_runtime(self, cache: Cache) -> list[Path]:
        """The C++ libraries of conda-forge's GCC. Those of the machine that measures may be too old for its wheels."""
        if not self.gcc_package:
            return []
        prefix, names = self._gcc_prefix(cache), ("libstdc++.so.6", "libgcc_s.so.1")

        def copy_without_symbols(folder: Path) -> None:
            folder.mkdir()
            for name in names:
                done = run_child([self._tool("strip", cache), "-o", str(folder / name), str(prefix / "lib" / name)])
                if done.returncode:
                    raise Unavailable(f"cannot copy {name} into the cache: {done.stderr.decode(errors='replace')}")

        folder = cache.filled("toolchains", fingerprint("stripped runtime", prefix), copy_without_symbols)
        return [folder / name for name in names]

    def _versions(self) -> dict[str, str | None]:
        """Of the device's own libraries, by name."""
        return {}

    def _device_libraries(self, cache: Cache) -> list[Path]:
        return []

    @property
    def _where(self) -> str:
        return "inside --build-in" if self.recipe.build_in else "on this machine"

    def _gcc_to_install(self, newest: int = ANY_GCC) -> int | None:
        """The GCC that was asked for, or the nearest that both ends and `newest` allow. None for the host's.

        The host's is not taken even if it has that version: its C library and its defaults are not the wheels'.
        """
        if self.host.compiler_chosen:
            return None
        if self.recipe.compilation:
            return min(max(self.recipe.compilation.gcc, _oldest_gcc(self.recipe)), newest, _newest_gcc(self.recipe))
        return None if self._host_compiler_suits(newest) else OLDEST_GCC

    def _host_compiler_suits(self, newest: int = ANY_GCC) -> bool:
        newest = min(newest, _newest_gcc(self.recipe))
        return self.host.compiler_chosen or OLDEST_GCC <= _gcc_major(self.host.cxx) <= newest

    @property
    def _sysroot(self) -> str:
        """The version of glibc to link against."""
        return "2.17" if self.recipe.compilation and self.recipe.compilation.old_glibc else "2.28"

    def _tool(self, name: str, cache: Cache) -> str:
        return f"{self._gcc_prefix(cache)}/bin/{platform.machine()}-conda-linux-gnu-{name}"

    def _gcc_prefix(self, cache: Cache) -> Path:
        machine = "linux-64" if platform.machine() == "x86_64" else f"linux-{platform.machine()}"
        compilers = [f"{name}_{machine}={self.gcc_package}" for name in ("gcc", "gxx")]
        try:
            return conda_prefix([*compilers, f"sysroot_{machine}<={self._sysroot}"], cache)
        except Unavailable as error:
            raise Unavailable(
                f"{str(error).rstrip('.')}. To build with a compiler of your own, set CC and CXX"
            ) from None


def _newest_gcc(recipe: Recipe) -> int:
    limits = [gcc for before, gcc in _NEWEST_GCC_BEFORE.items() if any(each < before for each in recipe.versions)]
    return min(limits, default=ANY_GCC)


def _oldest_gcc(recipe: Recipe) -> int:
    limits = [gcc for since, gcc in _OLDEST_GCC_FROM.items() if any(each >= since for each in recipe.versions)]
    return max(limits, default=0)


def _gcc_major(version_line: str | None) -> int:
    """From the first line of `--version`. 0 for any other compiler."""
    found = re.match(r"\S+ \(.*?\) (\d+)\.\d+", version_line or "")
    return int(found[1]) if found else 0
