"""Chooses one compiler and one CUDA for a whole search. A change of either would look like a commit's doing."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from ort_builds.cache import Cache
from ort_builds.errors import Unavailable
from ort_builds.source.host import Host, check_wrapper, probe, wrapper
from ort_builds.source.packages import conda_prefix, conda_python
from ort_builds.source.recipe import Recipe


@dataclass(frozen=True)
class CudaGeneration:
    since: Version
    major: int
    newest_gcc: int
    image: str
    packages: tuple[str, ...] = ()


_CUDA_PACKAGES = ("cuda-nvcc", "cuda-libraries-dev", "cudnn=9")
CUDA_GENERATIONS = (
    CudaGeneration(Version("1.12"), 11, 11, "nvidia/cuda:11.8.0-cudnn8-devel-ubuntu22.04"),
    CudaGeneration(
        Version("1.19"), 12, 13, "nvidia/cuda:12.6.3-cudnn-devel-ubuntu22.04", ("cuda-version=12.6", *_CUDA_PACKAGES)
    ),
    CudaGeneration(
        Version("1.27"), 13, 15, "nvidia/cuda:13.0.0-cudnn-devel-ubuntu24.04", ("cuda-version=13.0", *_CUDA_PACKAGES)
    ),
)
OLDEST_GCC = 11
"""Every release from 1.12 on compiles with it."""
_NEWEST_GCC_BEFORE = {Version("1.17"): 12, Version("1.21"): 13, Version("1.23"): 14}


@dataclass(frozen=True)
class Toolchain:
    python: Path
    host: Host
    gcc_package: int | None = None
    """The major version to take from conda-forge, in place of the host's compiler."""
    cuda_packages: tuple[str, ...] = ()

    @classmethod
    def choose(cls, recipe: Recipe, python: Path, cache: Cache) -> "Toolchain":
        """Looks only. `packages` says what would be installed."""
        host = probe(python, [], cache)
        if recipe.build_command:
            return cls(python, host)
        python, host = _python_with_headers(python, host, wrapper(recipe.build_in), cache)
        if recipe.build_in:
            return cls(python, host)
        cuda = cuda_generation(recipe) if recipe.device != "cpu" else None
        has_cuda = cuda and host.cudnn_home and (host.cuda or "").startswith(f"{cuda.major}.")
        newest = min(newest_gcc(recipe), cuda.newest_gcc if cuda else 99)
        suits = host.compiler_chosen or OLDEST_GCC <= (gcc_major(host.cxx) or 0) <= newest
        return cls(python, host, None if suits else OLDEST_GCC, cuda.packages if cuda and not has_cuda else ())

    def identity(self, device: str) -> dict[str, str]:
        """What must be equal for two wheels to compare."""
        host = self.host
        compilers = {"cc": host.cc, "c++": host.cxx, "gcc": host.gcc, "g++": host.gxx}
        parts = {
            "platform": host.platform,
            "python": host.python,
            **({"c++": f"GCC {self.gcc_package} from conda-forge"} if self.gcc_package else compilers),
            "cuda": None if device == "cpu" else self._cuda(),
            **host.variables,
        }
        return {name: value for name, value in parts.items() if value}

    def packages(self) -> list[str]:
        compilers = [f"{name}_{_conda_platform()}={self.gcc_package}" for name in ("gcc", "gxx")]
        return [*(compilers if self.gcc_package else ()), *self.cuda_packages]

    def check(self, recipe: Recipe) -> None:
        """Raise `Unavailable` if ORT cannot be compiled even with `packages`."""
        where = "inside --build-in" if recipe.build_in else "on this machine"
        if not (self.host.cxx or self.gcc_package):
            raise Unavailable(f"no C++ compiler runs {where}. Install g++, or set CXX to one that works.")
        if recipe.device == "cpu":
            return
        cuda = cuda_generation(recipe)
        fits = self.host.cuda and (recipe.build_in or self.host.cuda.startswith(f"{cuda.major}."))
        if not (self.cuda_packages or (fits and self.host.cudnn_home)):
            raise Unavailable(
                f"these commits need CUDA {cuda.major} and cuDNN's headers, which are not {where}. "
                f"Set CUDA_HOME and CUDNN_HOME, or give --build-in a container of {cuda.image}."
            )
        if recipe.device == "tensorrt" and not self.host.tensorrt_home:
            raise Unavailable(f"TensorRT's headers are not {where}. Set TENSORRT_HOME to its folder.")

    def install(self, cache: Cache) -> dict[str, str]:
        """The variables that make a build use this toolchain."""
        homes = {"CUDA": self.host.cuda_home, "CUDNN": self.host.cudnn_home, "TENSORRT": self.host.tensorrt_home}
        variables = {f"{name}_HOME": home for name, home in homes.items() if home}
        if cuda := re.search(r"\d+\.\d+", self._cuda() or ""):
            variables["CUDA_VERSION"] = cuda[0]
        if not self.packages():
            return variables
        prefix = conda_prefix(self.packages(), cache)
        if self.gcc_package:
            compiler = f"{prefix}/bin/{platform.machine()}-conda-linux-gnu"
            variables |= {"CC": f"{compiler}-gcc", "CXX": f"{compiler}-g++", "CUDAHOSTCXX": f"{compiler}-g++"}
        if self.cuda_packages:
            variables |= {"CUDA_HOME": str(prefix), "CUDNN_HOME": str(prefix)}
        return variables

    def _cuda(self) -> str | None:
        return self.cuda_packages[0] if self.cuda_packages else self.host.cuda


def cuda_generation(recipe: Recipe) -> CudaGeneration:
    newest = max(recipe.versions, default=CUDA_GENERATIONS[-1].since)
    return next((cuda for cuda in reversed(CUDA_GENERATIONS) if cuda.since <= newest), CUDA_GENERATIONS[0])


def newest_gcc(recipe: Recipe) -> int:
    limits = [gcc for before, gcc in _NEWEST_GCC_BEFORE.items() if any(v < before for v in recipe.versions)]
    return min(limits, default=99)


def gcc_major(version_line: str | None) -> int | None:
    found = re.match(r"\S+ \(.*?\) (\d+)\.\d+", version_line or "")
    return int(found[1]) if found else None


def _python_with_headers(python: Path, outside: Host, wrapped_by: list[str], cache: Cache) -> tuple[Path, Host]:
    """The user's Python if a build can use it, else the same version in the cache, where a container sees it."""
    python = python.resolve()
    try:
        host = probe(python, wrapped_by, cache) if wrapped_by else outside
        if host.python == outside.python and host.python_headers:
            return python, host
    except Unavailable:
        check_wrapper(wrapped_by, cache)
    python = conda_python(outside.python, cache)
    return python, probe(python, wrapped_by, cache)


def _conda_platform() -> str:
    return "linux-64" if platform.machine() == "x86_64" else f"linux-{platform.machine()}"
