"""Finds Nsight Systems' command line tool."""

import os
import shutil
import sys
from pathlib import Path

HOW_TO_GET_NSYS = (
    "Install it (conda-forge's nsight-compute includes it) and put `nsys` on PATH, or set ORT_BISECT_NSYS."
)

_INSTALLED_AT = (
    "bin/nsys",
    "nsight-systems*/bin/nsys",
    "nsight-systems*/*/bin/nsys",
    "nsight-compute*/host/target-linux-*/nsys",
    "nsight-compute*/*/host/target-linux-*/nsys",
)


def find_nsys() -> Path | None:
    """The path of `nsys`: from `ORT_BISECT_NSYS`, `PATH`, or where CUDA, conda and Nsight Compute keep it."""
    if found := shutil.which(os.environ.get("ORT_BISECT_NSYS") or "nsys"):
        return Path(found)
    named = (os.environ.get(variable) for variable in ("CUDA_HOME", "CONDA_PREFIX"))
    for root in (*filter(None, named), sys.base_prefix, "/usr/local/cuda", "/opt/nvidia"):
        for pattern in _INSTALLED_AT:
            if newest := max(Path(root).glob(pattern), default=None):
                return newest
    return None
