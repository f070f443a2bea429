"""Prints the fields of `ort_builds.source.tools.host.Host` as one line of JSON.

It runs where the build runs, which may be a container, so it needs only Python 3.8's standard library.
"""

from __future__ import annotations

import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

SHAPING_VARIABLES = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CUDAFLAGS", "CUDAARCHS", "CUDAHOSTCXX")


def version(command: str, pattern: str = r"\S.*") -> str | None:
    try:
        output = subprocess.check_output([*shlex.split(command), "--version"], stderr=subprocess.STDOUT, timeout=60)
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    found = re.search(pattern, output.decode(errors="replace"))
    return found.group().strip() if found else None


def home(header: str, *folders: str | None) -> str | None:
    for folder in filter(None, folders):
        if any(Path(folder).glob(f"include/{header}")) or any(Path(folder).glob(f"include/*-linux-gnu/{header}")):
            return folder
    return None


def cudnn_version(folder: str | None) -> str | None:
    for header in Path(folder).glob("include/**/cudnn_version*.h") if folder else ():
        return ".".join(re.findall(r"#define CUDNN_(?:MAJOR|MINOR) +(\d+)", header.read_text())) or None
    return None


def main() -> None:
    nvcc = shutil.which("nvcc")
    beside_nvcc = str(Path(nvcc).resolve().parent.parent) if nvcc else None
    cuda_home = home("cuda_runtime.h", os.environ.get("CUDA_HOME"), beside_nvcc, "/usr/local/cuda", "/usr")
    cudnn_home = home("cudnn.h", os.environ.get("CUDNN_HOME"), cuda_home, "/usr")
    host = {
        "platform": " ".join((platform.machine(), *platform.libc_ver())),
        "python": "{}.{}".format(*sys.version_info),
        "python_headers": Path(sysconfig.get_paths()["include"], "Python.h").exists(),
        "path": os.environ.get("PATH", os.defpath),
        "cc": version(os.environ.get("CC") or "cc"),
        "cxx": version(os.environ.get("CXX") or "c++"),
        "gcc": version("gcc"),
        "gxx": version("g++"),
        "compiler_chosen": bool(os.environ.get("CXX")),
        "variables": {name: os.environ[name] for name in SHAPING_VARIABLES if os.environ.get(name)},
        "ccache": shutil.which("ccache"),
        "git": shutil.which("git"),
        "patch": shutil.which("patch"),
        "cuda": version(shlex.quote(f"{cuda_home}/bin/nvcc"), r"(?<=, V)[\d.]+") if cuda_home else None,
        "cudnn": cudnn_version(cudnn_home),
        "cupti": bool(home("cupti.h", cuda_home, f"{cuda_home}/extras/CUPTI")),
        "cuda_home": cuda_home,
        "cudnn_home": cudnn_home,
        "tensorrt_home": home(
            "NvInfer.h", *reversed(os.environ.get("TENSORRT_HOME", "").split(":")), cuda_home, "/usr"
        ),
    }
    print(json.dumps(host))


if __name__ == "__main__":
    main()
