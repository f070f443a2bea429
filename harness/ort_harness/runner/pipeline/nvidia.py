"""What is NVIDIA's own: CUDA graphs, and the CUDA libraries that this process has loaded."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping

from ..common.system import native


def replays_cuda_graph(provider_options: Mapping[str, object]) -> bool:
    return any("cuda_graph" in key and str(value).lower() in ("1", "true") for key, value in provider_options.items())


def versions() -> dict[str, str]:
    found = {}
    runtime, cudnn = native.nvidia_library("cudart"), native.nvidia_library("cudnn")
    if runtime:
        version = ctypes.c_int()
        runtime.cudaRuntimeGetVersion(ctypes.byref(version))
        found["library.cuda"] = f"{version.value // 1000}.{version.value % 1000 // 10}"
    if cudnn and getattr(cudnn, "cudnnGetVersion", None):
        found["library.cudnn"] = str(cudnn.cudnnGetVersion())
    return found


def gpu_memory_in_use() -> int:
    """On the first GPU, by any process. Zero without one."""
    runtime, free, total = native.nvidia_library("cudart"), ctypes.c_size_t(), ctypes.c_size_t()
    if runtime:
        runtime.cudaMemGetInfo(ctypes.byref(free), ctypes.byref(total))
    return total.value - free.value


def switch_nsight(on: bool) -> None:
    runtime = native.nvidia_library("cudart")
    if runtime:
        (runtime.cudaProfilerStart if on else runtime.cudaProfilerStop)()
