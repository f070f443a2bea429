"""The command line for one commit's `build.py`, which rejects flags that it does not know."""

import argparse
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from ort_builds.source.recipe import Recipe

GIB = 2**30


def known_flags(help_text: str) -> set[str]:
    """From the usage line and the starts of entries. Descriptions mention flags of other programs."""
    entries = re.findall(r"(?m)^ {0,4}(-\S.*?)(?: {2}|$)", help_text)
    return {*re.findall(r"\[(--[\w-]+)", help_text), *re.findall(r"--[\w-]+", " ".join(entries))}


def build_flags(
    recipe: Recipe, known: set[str], build_dir: Path, jobs: int, variables: Mapping[str, str], ccache: bool
) -> list[str]:
    gpu = recipe.device != "cpu"
    needed = ["--build_dir", str(build_dir), "--config", "Release", "--build_wheel"]
    if gpu:
        needed += ["--use_cuda", *_homes(variables, "CUDA_HOME", "CUDNN_HOME")]
    if recipe.device == "tensorrt":
        needed += ["--use_tensorrt", *_homes(variables, "TENSORRT_HOME")]

    helpful = [["--build_shared_lib"], ["--skip_tests"], ["--skip_submodule_sync"], ["--parallel", str(jobs)]]
    helpful += [["--cmake_generator", "Ninja"], ["--compile_no_warning_as_error"], ["--allow_running_as_root"]]
    helpful += [["--no_telemetry"], *[["--use_cache"]] * ccache, *[["--nvcc_threads", "1"]] * gpu]
    if gpu and "CUDA_VERSION" in variables:
        helpful += [["--cuda_version", variables["CUDA_VERSION"]]]

    # From 1.14 on, dependencies would prefer the machine's protobuf, abseil or re2 to the commit's own.
    defines = ["onnxruntime_BUILD_UNIT_TESTS=OFF", "FETCHCONTENT_TRY_FIND_PACKAGE_MODE=NEVER"]
    if recipe.is_lean:
        defines += ["FLATBUFFERS_BUILD_FLATC=OFF"]
    if "--compile_no_warning_as_error" not in known:
        defines += ["onnxruntime_DEV_MODE=OFF"]
    if ccache:
        defines += [f"CMAKE_{language}_COMPILER_LAUNCHER=ccache" for language in ("C", "CXX", "CUDA")]
    if recipe.gpu_architectures:
        defines += [f"CMAKE_CUDA_ARCHITECTURES={';'.join(map(str, recipe.gpu_architectures))}"]

    # Old scripts keep only the last --cmake_extra_defines, so the user's join ours, and replace those of their names.
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--cmake_extra_defines", nargs="*", action="extend", default=[])
    theirs, other_flags = parser.parse_known_args(recipe.flags)
    if theirs.cmake_extra_defines or "--cmake_extra_defines" in known:
        by_name = {re.split("[:=]", define)[0]: define for define in (*defines, *theirs.cmake_extra_defines)}
        needed += ["--cmake_extra_defines", *by_name.values()]
    return [*needed, *(word for flag in helpful if flag[0] in known for word in flag), *other_flags]


def affordable_jobs(device: str) -> int:
    memory = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return max(1, min(len(os.sched_getaffinity(0)), memory // (2 * GIB if device == "cpu" else 4 * GIB)))


def _homes(variables: Mapping[str, str], *names: str) -> list[str]:
    return [word for name in names if name in variables for word in (f"--{name.lower()}", variables[name])]
