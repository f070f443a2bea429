"""What `git bisect` pays for a build: ONNX Runtime's own `build.py`, in one build folder, with ccache."""

import json
import os
import random
import re
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from debian_source import git
from ort_builds.cache.entries import Cache
from ort_builds.index.build_inputs import Inputs, Steps, Unit, compiled_shares
from ort_builds.source.steps.ninja import BuildFolder
from ort_builds.source.steps.shell import Shell

TIMER = """#!{python} -S
import os, sys
_, status, used = os.wait4(os.posix_spawnp("ccache", ["ccache", *sys.argv[1:]], os.environ), 0)
with open({log!r}, "a") as log:
    print(sys.argv[sys.argv.index("-o") + 1], used.ru_utime + used.ru_stime, file=log)
sys.exit(os.waitstatus_to_exitcode(status))
"""
TOOLS = ("cmake<4", "ninja", "numpy", "packaging", "setuptools<80", "wheel<0.46")


def children_cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


class Baseline:
    def __init__(self, repo: Path, folder: Path, python: Path, flags=(), defines=(), variables=()) -> None:
        self.folder, self.source, self.objects = folder, folder / "source", folder / "build" / "Release"
        self.flags, self.defines = flags, defines
        self.log = folder / "files.log"
        tools = folder / "tools" / "bin"
        self.env = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}", "CCACHE_DIR": str(folder / "ccache")}
        self.env |= {"PYTHONPATH": "", **dict(variables)}
        if not self.source.exists():
            subprocess.run([python, "-m", "venv", tools.parent], check=True)
            subprocess.run([tools / "pip", "install", "--quiet", *TOOLS], check=True, stderr=subprocess.DEVNULL)
            (folder / "timer").write_text(TIMER.format(python=Path(sys.executable).resolve(), log=str(self.log)))
            (folder / "timer").chmod(0o755)
            git(folder, "clone", "--quiet", "--shared", str(repo), "source")

    def build(self, commit: str, steps=("--update", "--build", "--build_wheel")) -> dict:
        """Its CPU seconds, and those of each object file. A commit that was built before is looked up."""
        record = self.folder / f"{commit}.json"
        if not record.exists():
            git(self.source, "fetch", "--quiet", "--tags", "--force")
            git(self.source, "checkout", "--quiet", "--force", "--detach", commit)
            self.log.write_text("")
            before = children_cpu_seconds()
            with (self.folder / "build.log").open("w") as log:
                subprocess.run(self._command(steps), cwd=self.source, env=self.env, stdout=log, stderr=log, check=True)
            record.write_text(json.dumps({"seconds": children_cpu_seconds() - before, "files": self.file_seconds()}))
            for wheel in self.objects.glob("dist/*.whl"):
                (self.folder / commit).mkdir(exist_ok=True)
                shutil.copy(wheel, self.folder / commit)
        return json.loads(record.read_text())

    def inputs(self, seconds: dict[str, float]) -> Inputs:
        """What the compiler read for each object file, with the CPU seconds of a cold build."""
        shell = Shell(Cache(self.folder / "cache"), self.folder / "inputs.log", variables={"PATH": self.env["PATH"]})
        folder = BuildFolder(self.objects, self.source, shell)
        edges = folder.read()[1]
        inputs, timed = (
            folder.inputs(edges, edges),
            {name.replace(str(self.source), ""): s for name, s in seconds.items()},
        )
        units = {name: Unit(timed.get(name, 0), unit.reads) for name, unit in inputs.units.items()}
        return replace(inputs, units=units)

    def compile(self, objects: list[str]) -> list[float]:
        """The CPU seconds of each, in a build folder that is configured."""
        subprocess.run(
            ["ninja", "-j2", *objects], cwd=self.objects, env=self.env, stdout=subprocess.DEVNULL, check=True
        )
        seconds = self.file_seconds()
        return [seconds[name] for name in objects]

    def pace(self, seconds: dict[str, float], count: int = 8) -> float:
        """What a sample of files takes now, over what it took. A shared machine's speed wanders from hour to hour."""
        sample = random.sample([name for name in seconds if name.endswith(".cc.o") and 3 < seconds[name] < 9], count)
        ninja = ["ninja", "-t", "commands", "-s", *sample]
        commands = subprocess.check_output(ninja, cwd=self.objects, env=self.env, text=True)
        commands = re.sub(r" -(o|MF) \S+", r" -\1 /dev/null", commands.replace(f"{self.folder / 'timer'} ", ""))
        run = partial(subprocess.run, shell=True, cwd=self.objects, check=True, capture_output=True)
        before = children_cpu_seconds()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(run, commands.splitlines()))
        return (children_cpu_seconds() - before) / sum(seconds[name] for name in sample)

    def file_seconds(self) -> dict[str, float]:
        return {name: float(seconds) for name, seconds in map(str.split, self.log.read_text().splitlines())}

    def _command(self, steps) -> list:
        defines = ["onnxruntime_BUILD_UNIT_TESTS=OFF", "FETCHCONTENT_TRY_FIND_PACKAGE_MODE=NEVER", *self.defines]
        defines += [f"CMAKE_{language}_COMPILER_LAUNCHER={self.folder / 'timer'}" for language in ("C", "CXX", "CUDA")]
        return [
            *(self.folder / "tools/bin/python", "tools/ci_build/build.py", "--build_dir", self.objects.parent, *steps),
            *("--config", "Release", "--enable_pybind", "--skip_tests", "--skip_submodule_sync", "--parallel", "2"),
            *("--cmake_generator", "Ninja", "--compile_no_warning_as_error", "--allow_running_as_root", *self.flags),
            *("--cmake_extra_defines", *defines),
        ]


def bisect_seconds(steps: Steps, culprit: int, inputs: Inputs, cold: float, overhead: float) -> float:
    """What `git bisect` would take to find the commit at position `culprit`. It trusts the two ends."""
    good, bad, built, seconds = 0, len(steps), {}, 0.0
    while bad - good > 1:
        middle = (good + bad) // 2
        seconds += overhead + (cold - overhead) * compiled_shares(steps, built)[middle] if built else cold
        built[middle] = inputs
        good, bad = (good, middle) if middle >= culprit else (middle, bad)
    return seconds
