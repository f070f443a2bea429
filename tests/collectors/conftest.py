"""One scenario as a workload, a Python program and a C program."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import tomli_w

from ort_bisect.candidates.candidate import Needs, Target
from ort_bisect.candidates.installer import open_installer
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_common.system import IS_LINUX
from ort_harness.effort import OUTPUTS_EFFORT, Effort
from ort_harness.plan import Plan
from ort_harness.process.capture import capture
from ort_harness.process.measure import Runtime, measure
from ort_harness.process.watching import Limits
from ort_harness.workload.loading import Overrides, load_plan

HERE = Path(__file__).parent
LEAKING_STAGE = "leaked = []\ndef leak(_): leaked.append(b'x' * {})"


@dataclass(frozen=True)
class Scenario:
    """Each item goes to every model, as a float[1, 64] `x` that starts at the item's number plus one."""

    models: tuple[str, ...]
    items: int = 5
    callers: int = 1
    reload_every: int = 0
    from_memory: bool = False
    """A workload has no such choice, and loads the files."""
    leaked_bytes: int = 0
    """For each item."""
    asks_for_cuda: bool = False
    disabled_optimisers: str = ""
    """Given as a config entry."""

    def arguments(self):
        numbers = self.items, self.callers, self.reload_every, self.from_memory, self.leaked_bytes, self.asks_for_cuda
        return [*(str(int(number)) for number in numbers), self.disabled_optimisers]

    def write_workload(self, folder):
        (folder / "data").mkdir(exist_ok=True)
        for item in range(self.items):
            np.savez(folder / "data" / f"{item:03}.npz", x=np.float32([item + 1 + np.arange(64) / 7]))
        keys = {"data": "data", "threads": 1, "callers": self.callers}
        if self.reload_every:
            keys["reload_every"] = self.reload_every
        if self.asks_for_cuda:
            keys["providers"] = ["cuda"]
        if self.disabled_optimisers:
            keys["config"] = {"optimization.disable_specified_optimizers": self.disabled_optimisers}
        stages = [{"model": model, **keys} for model in self.models]
        if len({Path(model).stem for model in self.models}) < len(stages):
            stages = [{"name": f"stage{place}", **stage} for place, stage in enumerate(stages)]
        if self.leaked_bytes:
            (folder / "leak.py").write_text(LEAKING_STAGE.format(self.leaked_bytes))
            stages.append({"function": "leak.py:leak"})
        (folder / "w.toml").write_text(tomli_w.dumps({"stage": stages}))
        return folder / "w.toml"


@dataclass
class Collector:
    kind: str
    folder: Path
    runtime: Runtime
    c_program: Path

    def plan(self, *models, **more):
        scenario = Scenario(models, **more)
        if self.kind == "runner":
            return self.workload(scenario.write_workload(self.folder))
        program = ["python", str(HERE / "program.py")] if self.kind == "hook" else [str(self.c_program)]
        # Not among the arguments, where the file of a model in memory would be found.
        env = {"MODELS": os.pathsep.join(models)}
        return Plan("program", command=[*program, *scenario.arguments()], env=env, folder=str(self.folder))

    def many(self, calls):
        """The items that make for so many calls. A workload repeats its one item, and would keep each of several."""
        return 1 if self.kind == "runner" else calls

    def workload(self, path):
        return load_plan(path, Overrides(), builtin_folder=self.folder, scratch=self.folder)

    def outputs(self, plan, effort=OUTPUTS_EFFORT):
        return measure(plan, self.runtime, effort, Limits(120), inspect=True)

    def leak(self, plan):
        effort = Effort(seconds=0, most_items=5, leak_seconds=0.3, leak_if_slow=True, leak_always=True)
        return measure(plan, self.runtime, effort, Limits(120)).figures["leak"]

    def profiles(self, plan):
        return capture(plan, self.runtime, Limits(120), Path(tempfile.mkdtemp(dir=self.folder)), None).measurement


@pytest.fixture(scope="module")
def c_program(tmp_path_factory):
    if not IS_LINUX:
        return None
    program = tmp_path_factory.mktemp("c") / "program"
    subprocess.run(["cc", HERE / "program.c", "-pthread", "-ldl", "-o", program], check=True)
    return program


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORT_BISECT_LOCK", str(tmp_path_factory.mktemp("lock") / "lock"))
        with open_installer(Options(device="cpu"), Progress(), Notes()) as installer:
            return installer.runtime(Target(installer.sources.candidate("1.21.0"), (3, 10), Needs(offers_library=True)))


@pytest.fixture(params=["runner", "hook", "shim"])
def collector(request, tmp_path, runtime, c_program):
    return Collector(request.param, tmp_path, runtime, c_program)
