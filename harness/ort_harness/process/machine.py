"""Describes this machine in words that are safe to share."""

import hashlib
import platform

import psutil
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from ort_common.system import cores
from ort_harness.process import gpu

KERNELS_CHOOSE_BY = (
    *("SSE41", "AVX", "AVX2", "FMA3", "F16C", "AVX512F", "AVX512BW", "AVX512VNNI", "AVX512BF16", "AVX512FP16"),
    *("ASIMD", "ASIMDHP", "ASIMDDP", "SVE"),
)
"""The instruction sets that decide which of ONNX Runtime's kernels run, as far as numpy knows them."""


def describe_machine() -> dict[str, str]:
    details = {
        "os": cores.system_version(),
        "cpu": cores.processor_name(),
        "cores": str(len(cores.usable_cores())),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        **gpu.describe(),
    }
    instructions = " ".join(name for name in KERNELS_CHOOSE_BY if __cpu_features__.get(name)) or "unknown"
    # Six digits tell a few machines apart, and fit too many host names to give one away.
    return {
        "id": hashlib.sha256(f"{platform.node()}{details}".encode()).hexdigest()[:6],
        **details,
        "instructions": instructions,
    }
