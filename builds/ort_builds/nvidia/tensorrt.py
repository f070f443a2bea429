"""The TensorRT that each release was built with, and where to get it."""

import os
import platform
from pathlib import Path

from packaging.version import Version

# From ONNX Runtime's table of requirements and its pipelines.
_SINCE = {
    "1.12": "8.4",
    "1.14": "8.5",
    "1.15": "8.6",
    "1.18": "10.0",
    "1.19": "10.2",
    "1.20": "10.4",
    "1.21": "10.8",
    "1.22": "10.9",
    "1.24": "10.14",
}
_LAST_KNOWN = (1, 30)
"""Later releases take the last of those, or a newer one."""


def version_for(ort: Version) -> str:
    return next((trt for since, trt in reversed(_SINCE.items()) if ort.release >= Version(since).release), "8.4")


def installed_folder(version: str) -> Path | None:
    """The folder of that version's libraries. TENSORRT_HOME may list several, since the ends may need two."""
    homes = [Path(home, "lib") for home in os.environ.get("TENSORRT_HOME", "").split(os.pathsep) if home]
    on_path = [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep) if folder]
    folders = [*homes, *on_path, Path(f"/usr/lib/{platform.machine()}-linux-gnu"), Path("/usr/lib64")]
    return next((folder for folder in folders if any(folder.glob(f"libnvinfer.so.{version}.*"))), None)


def requirement(ort: Version, cuda: int) -> str | None:
    """None for the versions that NVIDIA did not publish as Python packages for this CUDA."""
    version = version_for(ort)
    if version == "8.4":
        return "nvidia-tensorrt==8.4.*"
    if version.startswith("8."):
        return None
    is_listed = ort.release[:2] <= _LAST_KNOWN
    return f"tensorrt-cu{cuda}-libs=={version}.*" if is_listed else f"tensorrt-cu{cuda}-libs>={version},<11"


def how_to_install(ort: Version, cuda: int) -> str:
    return (
        f"ONNX Runtime {ort} was built with TensorRT {version_for(ort)}. Unpack NVIDIA's archive of that version "
        f"for CUDA {cuda}, and add its folder to TENSORRT_HOME, which may list several with colons between them."
    )
