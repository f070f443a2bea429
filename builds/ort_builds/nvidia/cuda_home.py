"""Installs CUDA from conda-forge, and lays it out as NVIDIA's installer does, which is where ONNX Runtime looks."""

from pathlib import Path

from ort_builds.cache.entries import Cache, fingerprint
from ort_builds.installing.conda import conda_prefix
from ort_builds.nvidia.cuda_versions import Cuda

PARTS = (
    "cuda-nvcc-impl",
    "cuda-cudart-dev",
    "cuda-cudart-static",
    "cuda-driver-dev",
    "cuda-nvrtc-dev",
    "cuda-profiler-api",
    "libcublas-dev",
    "libcufft-dev",
    "libcurand-dev",
    "libcusparse-dev",
)


def cuda_packages(cuda: Cuda, *, profiling: bool) -> list[str]:
    packages = [f"cuda-version={cuda.version}", f"cudnn={cuda.cudnn}", *PARTS]
    return [*packages, "cuda-cupti-dev"] if profiling else packages


def cuda_home(packages: list[str], cache: Cache) -> Path:
    prefix = conda_prefix(packages, cache)

    def lay_out(home: Path) -> None:
        (target,) = prefix.glob("targets/*")
        parts = {
            "include": [*target.glob("include/*"), *prefix.glob("include/cudnn*")],
            "lib64": [*target.glob("lib/*"), *prefix.glob("lib/libcudnn*")],
        }
        (home / "extras" / "CUPTI").mkdir(parents=True)
        for name in ("bin", "nvvm", "targets"):
            (home / name).symlink_to(prefix / name)
        for name, files in parts.items():
            (home / name).mkdir()
            (home / "extras" / "CUPTI" / name).symlink_to(home / name)
            for file in files:
                (home / name / file.name).symlink_to(file)

    return cache.filled("toolchains", fingerprint("cuda-home", prefix), lay_out)
