"""Chooses one compiler and one CUDA for a whole search. A change of either would look like a commit's doing."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ort_builds.cache.entries import Cache, fingerprint
from ort_builds.environments import tensorrt
from ort_builds.errors import Unavailable
from ort_builds.installing.conda import conda_prefix, conda_python
from ort_builds.source.cuda_home import cuda_home, cuda_packages
from ort_builds.source.cuda_versions import Cuda, fitting_cudas
from ort_builds.source.host import Host, check_wrapper, probe, wrapper
from ort_builds.source.recipe import Recipe

OLDEST_GCC = 11
"""Every release from 1.12 on compiles with it."""
_NEWEST_GCC_BEFORE = {Version("1.17"): 12, Version("1.21"): 13, Version("1.23"): 14}


@dataclass(frozen=True)
class Toolchain:
    recipe: Recipe
    python: Path
    host: Host
    gcc_package: int | None = None
    """The major version to take from conda-forge, in place of the host's compiler."""
    cuda_package: Cuda | None = None
    """What to take from conda-forge, in place of the host's CUDA."""

    @classmethod
    def choose(cls, recipe: Recipe, python: Path, cache: Cache) -> "Toolchain":
        """Downloads nothing. Raises `Unavailable` if no CUDA fits."""
        host = probe(python, [], cache)
        if recipe.build_command:
            return cls(recipe, python, host)
        if recipe.build_in:
            return cls(recipe, *_inside(python, host, wrapper(recipe.build_in), cache))

        def suits(newest: int) -> bool:
            return host.compiler_chosen or OLDEST_GCC <= (gcc_major(host.cxx) or 0) <= min(newest, newest_gcc(recipe))

        if recipe.device == "cpu":
            return cls(recipe, python, host, None if suits(99) else OLDEST_GCC)
        cudas = fitting_cudas(recipe.versions, recipe.gpu_architectures, recipe.driver)
        # conda-forge's GCC cannot read a cuDNN that apt installed, so the host's CUDA needs the host's compiler.
        if any(_is_on_host(cuda, host, recipe) and suits(cuda.newest_gcc) for cuda in cudas):
            return cls(recipe, python, host)
        for cuda in cudas:
            if cuda.installable:
                return cls(recipe, python, host, None if suits(cuda.newest_gcc) else OLDEST_GCC, cuda)
        raise Unavailable(
            f"NVIDIA driver {recipe.driver} or this GPU is too old for any CUDA that can be installed. "
            f"Update the driver, or set CUDA_HOME and CUDNN_HOME to {cudas[-1]}"
        )

    def identity(self) -> dict[str, str]:
        """What must be equal for two wheels to compare."""
        host, cuda = self.host, self.cuda_package
        compilers = {"cc": host.cc, "c++": host.cxx, "gcc": host.gcc, "g++": host.gxx}
        libraries = {"cuda": cuda.version, "cudnn": cuda.cudnn} if cuda else {"cuda": host.cuda, "cudnn": host.cudnn}
        parts = {
            "platform": host.platform,
            "python": host.python,
            **({"c++": f"GCC {self.gcc_package} from conda-forge"} if self.gcc_package else compilers),
            **({} if self.recipe.device == "cpu" else libraries),
            **host.variables,
        }
        return {name: value for name, value in parts.items() if value}

    def packages(self) -> list[str]:
        """What `install` takes from conda-forge."""
        return [*self._gcc_packages(), *self._cuda_packages()]

    def check(self) -> None:
        """Raise `Unavailable` if ORT cannot be compiled even with `packages`."""
        recipe, host = self.recipe, self.host
        where = "inside --build-in" if recipe.build_in else "on this machine"
        if not (host.cxx or self.gcc_package):
            raise Unavailable(f"no C++ compiler runs {where}. Install g++, or set CXX to one that works.")
        if not host.git:
            raise Unavailable(f"there is no git {where}, and CMake needs it to fetch dependencies. Install it there.")
        if recipe.device != "cpu" and not (self.cuda_package or (host.cuda and host.cudnn)):
            cuda = fitting_cudas(recipe.versions, recipe.gpu_architectures, recipe.driver)[0]
            raise Unavailable(
                f"nvcc and cuDNN's headers are not {where}. Install {cuda} there, or leave out --build-in."
            )
        if recipe.device == "tensorrt" and not host.tensorrt_home:
            raise Unavailable(
                f"TensorRT's headers are not {where}. Unpack NVIDIA's archive of TensorRT "
                f"{tensorrt.version_for(max(recipe.versions, default=Version('99')))} for CUDA "
                f"{self.identity()['cuda'].split('.')[0]}, and set TENSORRT_HOME to its folder."
            )

    def build_python(self, cache: Cache) -> Path:
        """conda-forge's GCC sees none of the machine's headers, such as the `pyconfig.h` of Debian's Python."""
        is_usable = self.host.python_headers and not self.gcc_package
        return self.python.resolve() if is_usable else conda_python(self.host.python, cache)

    def install(self, cache: Cache) -> dict[str, str]:
        """The variables that make a build use this toolchain."""
        homes = {"CUDA": self.host.cuda_home, "CUDNN": self.host.cudnn_home, "TENSORRT": self.host.tensorrt_home}
        if self.cuda_package:
            homes |= dict.fromkeys(("CUDA", "CUDNN"), str(cuda_home(self._cuda_packages(), cache)))
        variables = {f"{name}_HOME": home for name, home in homes.items() if home}
        if cuda := re.match(r"\d+\.\d+", self.identity().get("cuda", "")):
            variables["CUDA_VERSION"] = cuda[0]
        if self.gcc_package:
            compiler = f"{conda_prefix(self._gcc_packages(), cache)}/bin/{platform.machine()}-conda-linux-gnu"
            variables |= {"CC": f"{compiler}-gcc", "CXX": f"{compiler}-g++", "CUDAHOSTCXX": f"{compiler}-g++"}
        return variables

    def libraries(self, cache: Cache) -> list[Path]:
        """The folders of the libraries that its wheels are linked against. A container's cannot be reached."""
        if self.recipe.build_command or self.recipe.build_in:
            return []
        variables = self.install(cache) if self.recipe.device != "cpu" else {}
        homes = dict.fromkeys(home for name, home in variables.items() if name.endswith("_HOME"))
        parts = ("lib64", "lib", "extras/CUPTI/lib64", f"lib/{platform.machine()}-linux-gnu")
        folders = [folder for home in homes for part in parts if (folder := Path(home, part)).is_dir()]
        return [*folders, *([self._cxx_runtime(cache)] if self.gcc_package else [])]

    def _cxx_runtime(self, cache: Cache) -> Path:
        """Else numpy would load the machine's, which may be too old."""
        prefix = conda_prefix(self._gcc_packages(), cache)

        def link(folder: Path) -> None:
            folder.mkdir()
            for name in ("libstdc++.so.6", "libgcc_s.so.1"):
                (folder / name).symlink_to(prefix / "lib" / name)

        return cache.filled("toolchains", fingerprint("runtime", prefix), link)

    def _gcc_packages(self) -> list[str]:
        machine = "linux-64" if platform.machine() == "x86_64" else f"linux-{platform.machine()}"
        compilers = [f"{name}_{machine}={self.gcc_package}" for name in ("gcc", "gxx")]
        return [*compilers, f"sysroot_{machine}<=2.28"] if self.gcc_package else []

    def _cuda_packages(self) -> list[str]:
        return cuda_packages(self.cuda_package, profiling=self.recipe.profiles_cuda) if self.cuda_package else []


def newest_gcc(recipe: Recipe) -> int:
    limits = [gcc for before, gcc in _NEWEST_GCC_BEFORE.items() if any(v < before for v in recipe.versions)]
    return min(limits, default=99)


def gcc_major(version_line: str | None) -> int | None:
    found = re.match(r"\S+ \(.*?\) (\d+)\.\d+", version_line or "")
    return int(found[1]) if found else None


def _is_on_host(cuda: Cuda, host: Host, recipe: Recipe) -> bool:
    if not (host.cuda and host.cudnn) or (recipe.profiles_cuda and not host.cupti):
        return False
    cudnn = Version(host.cudnn)
    drops_gpu = cudnn >= Version("9.11") and min(recipe.gpu_architectures, default=75) < 75
    return host.cuda in SpecifierSet(cuda.also) and cudnn.major == Version(cuda.cudnn).major and not drops_gpu


def _inside(python: Path, outside: Host, wrapped_by: list[str], cache: Cache) -> tuple[Path, Host]:
    """The user's Python if the container has it too, else the same version in the cache, which the container sees."""
    python = python.resolve()
    try:
        host = probe(python, wrapped_by, cache)
        if host.python == outside.python and host.python_headers:
            return python, host
    except Unavailable:
        check_wrapper(wrapped_by, cache)
    python = conda_python(outside.python, cache)
    return python, probe(python, wrapped_by, cache)
