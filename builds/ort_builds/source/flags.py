"""The command line for one commit's `build.py`, which rejects flags that it does not know."""

import argparse
import re
from collections.abc import Mapping
from pathlib import Path

from ort_builds.source.recipe import Recipe
from ort_builds.source.tools.cuda import cuda_defines, cuda_flags
from ort_common.devices import Device
from ort_common.memory import free_memory
from ort_common.system.cores import usable_cores


def known_flags(help_text: str) -> set[str]:
    """From the usage line and the starts of entries. Descriptions mention flags of other programs."""
    entries = re.findall(r"(?m)^ {0,4}(-\S.*?)(?: {2}|$)", help_text)
    return {*re.findall(r"\[(--[\w-]+)", help_text), *re.findall(r"--[\w-]+", " ".join(entries))}


def build_flags(
    recipe: Recipe,
    known: set[str],
    build_dir: Path,
    jobs: int,
    variables: Mapping[str, str],
    ccache: bool,
    packaging_script: str = "",
) -> list[str]:
    needed = ["--build_dir", str(build_dir), "--config", "Release", "--build_wheel"]
    for device in reversed(recipe.device.chain):
        needed += device.build.flags or ()
        for name in device.build.homes:
            if name in variables:
                needed += [f"--{name.lower()}", variables[name]]

    helpful = [["--build_shared_lib"], ["--skip_tests"], ["--skip_submodule_sync"], ["--parallel", str(jobs)]]
    helpful += [["--cmake_generator", "Ninja"], ["--compile_no_warning_as_error"], ["--allow_running_as_root"]]
    helpful.append(["--no_telemetry"])
    if ccache:
        helpful.append(["--use_cache"])

    # From 1.14 on, dependencies would prefer the machine's protobuf, abseil or re2 to the commit's own.
    defines = ["onnxruntime_BUILD_UNIT_TESTS=OFF", "FETCHCONTENT_TRY_FIND_PACKAGE_MODE=NEVER"]
    if recipe.is_lean:
        defines += ["FLATBUFFERS_BUILD_FLATC=OFF"]
    if "--compile_no_warning_as_error" not in known:
        defines += ["onnxruntime_DEV_MODE=OFF"]
    if ccache:
        defines += [f"CMAKE_{language}_COMPILER_LAUNCHER=ccache" for language in ("C", "CXX", "CUDA")]
    if recipe.device.needs_cuda:
        helpful += cuda_flags(variables)
        defines += cuda_defines(recipe, packaging_script)

    # Old scripts keep only the last --cmake_extra_defines, so the user's join ours, and replace those of their names.
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--cmake_extra_defines", nargs="*", action="extend", default=[])
    theirs, other_flags = parser.parse_known_args(recipe.flags)
    if theirs.cmake_extra_defines or "--cmake_extra_defines" in known:
        by_name = {re.split("[:=]", define)[0]: define for define in (*defines, *theirs.cmake_extra_defines)}
        needed += ["--cmake_extra_defines", *by_name.values()]
    return [*needed, *(word for flag in helpful if flag[0] in known for word in flag), *other_flags]


def affordable_jobs(device: Device) -> int:
    return max(1, min(len(usable_cores()), free_memory() // device.build.job_bytes))
