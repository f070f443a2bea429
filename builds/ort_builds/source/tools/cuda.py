"""A toolchain with CUDA, cuDNN and perhaps TensorRT, and what `build.py` is told about them."""

import platform
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from ort_builds.cache.entries import Cache
from ort_builds.errors import Unavailable
from ort_builds.nvidia import tensorrt
from ort_builds.nvidia.cuda_home import cuda_home, cuda_packages
from ort_builds.nvidia.cuda_versions import Cuda, fitting_cudas
from ort_builds.source.recipe import Recipe
from ort_builds.source.tools.toolchain import Toolchain

TURING = 75
FIRST_CUDNN_NEEDING_TURING = Version("9.11")


@dataclass(frozen=True)
class CudaToolchain(Toolchain):
    cuda_package: Cuda | None = None
    """What to take from conda-forge, in place of the host's CUDA."""

    def completed(self) -> Self:
        """Raises `Unavailable` if no CUDA fits."""
        cudas = self._fitting_cudas()
        # conda-forge's GCC cannot read a cuDNN that apt installed, so the host's CUDA needs the host's compiler.
        if any(self._is_on_host(cuda) and self._host_compiler_suits(cuda.newest_gcc) for cuda in cudas):
            return self
        for cuda in cudas:
            if cuda.installable:
                return replace(self, gcc_package=self._gcc_to_install(cuda.newest_gcc), cuda_package=cuda)
        raise Unavailable(
            f"NVIDIA driver {self.recipe.driver} or this GPU is too old for any CUDA that can be installed. "
            f"Update the driver, or set CUDA_HOME and CUDNN_HOME to {cudas[-1]}"
        )

    @property
    def has_compilers(self) -> bool:
        return super().has_compilers and bool(self.cuda_package or self.host.cuda)

    def check(self) -> None:
        super().check()
        if not (self.cuda_package or (self.host.cuda and self.host.cudnn)):
            raise Unavailable(
                f"nvcc and cuDNN's headers are not {self._where}. "
                f"Install {self._fitting_cudas()[0]} there, or leave out --build-in."
            )
        if self.recipe.device.needs_tensorrt and not self.host.tensorrt_home:
            raise Unavailable(
                f"TensorRT's headers are not {self._where}. Unpack NVIDIA's archive of TensorRT "
                f"{tensorrt.version_for(max(self.recipe.versions, default=Version('99')))} for CUDA "
                f"{self.identity()['cuda'].split('.')[0]}, and set TENSORRT_HOME to its folder."
            )

    def install(self, cache: Cache) -> dict[str, str]:
        variables = super().install(cache) | self._homes(cache)
        if version := re.match(r"\d+\.\d+", self._versions()["cuda"] or ""):
            variables["CUDA_VERSION"] = version[0]
        if self.gcc_package:
            variables["CUDAHOSTCXX"] = variables["CXX"]
        return variables

    def conda_packages(self) -> list[str]:
        return cuda_packages(self.cuda_package, profiling=self._needs_cupti) if self.cuda_package else []

    def _versions(self) -> dict[str, str | None]:
        if self.cuda_package:
            return {"cuda": self.cuda_package.version, "cudnn": self.cuda_package.cudnn}
        return {"cuda": self.host.cuda, "cudnn": self.host.cudnn}

    def _device_libraries(self, cache: Cache) -> list[Path]:
        homes = dict.fromkeys(self._homes(cache).values())
        parts = ("lib64", "lib", "extras/CUPTI/lib64", f"lib/{platform.machine()}-linux-gnu")
        return [folder for home in homes for part in parts if (folder := Path(home, part)).is_dir()]

    def _homes(self, cache: Cache) -> dict[str, str]:
        cuda, cudnn = self.host.cuda_home, self.host.cudnn_home
        if self.cuda_package:
            cuda = cudnn = str(cuda_home(self.conda_packages(), cache))
        homes = {"CUDA_HOME": cuda, "CUDNN_HOME": cudnn, "TENSORRT_HOME": self.host.tensorrt_home}
        return {name: home for name, home in homes.items() if home}

    @property
    def _needs_cupti(self) -> bool:
        return "--enable_cuda_profiling" in self.recipe.flags

    def _fitting_cudas(self) -> list[Cuda]:
        return fitting_cudas(self.recipe.versions, self.recipe.gpu_architectures, self.recipe.driver)

    def _is_on_host(self, cuda: Cuda) -> bool:
        host = self.host
        if not (host.cuda and host.cudnn) or (self._needs_cupti and not host.cupti):
            return False
        cudnn = Version(host.cudnn)
        if cudnn >= FIRST_CUDNN_NEEDING_TURING and any(each < TURING for each in self.recipe.gpu_architectures):
            return False
        return host.cuda in SpecifierSet(cuda.also) and cudnn.major == Version(cuda.cudnn).major


def cuda_flags(variables: Mapping[str, str]) -> list[list[str]]:
    """The flags to give a `build.py` that knows them. `variables` are those of `install`."""
    flags = [["--nvcc_threads", "1"]]
    if "CUDA_VERSION" in variables:
        flags.append(["--cuda_version", variables["CUDA_VERSION"]])
    return flags


def cuda_defines(recipe: Recipe, packaging_script: str) -> list[str]:
    """The script that makes official wheels switches some kernels on or off, beside its list of architectures."""
    lines = re.findall(r"(?m)^[^#\n]*CMAKE_CUDA_ARCHITECTURES.*", packaging_script)
    switches = re.findall(r"onnxruntime_\w+=(?:ON|OFF)", " ".join(lines))
    architectures = ";".join(map(str, recipe.gpu_architectures))
    return [*switches, f"CMAKE_CUDA_ARCHITECTURES={architectures}"] if architectures else switches
