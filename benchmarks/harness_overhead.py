"""What the harness adds to a bare loop, and how near a pipeline comes to its slowest stage.

python benchmarks/harness_overhead.py loop RELEASE
python benchmarks/harness_overhead.py pipeline RELEASE [options of `ort-bisect compare`]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from ort_bisect.candidates.installer import open_installer
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_harness.workload.loading import Overrides, load_plan

ROOT = Path(__file__).parent.parent
MODEL = ROOT / "tests" / "data" / "regressions" / "cnn_lrn_prelu.onnx"

# Both run in one process and on one core, in short turns: processes and cores differ by more than the overhead does.
TAKE_TURNS = """
import json, os, sys, time, pathlib, numpy as np
from ort_harness.runner.pipeline.threads import Pipeline
from ort_harness.runner.pipeline.heartbeat import FILE, Heartbeat
from ort_harness.runner.pipeline.inputs import OwnInputs
from ort_harness.runner.pipeline.stages import ModelStage
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
plan, folder = json.load(sys.stdin), pathlib.Path(sys.argv[1])
(folder / FILE).write_bytes(bytes(16))
stage = ModelStage(plan["stages"][0], {"plan": plan}, None)
pipeline = Pipeline([stage], [[Heartbeat(folder, 0)]], 2)
stage.hands_on = False
feeds = OwnInputs(stage.plan["inputs"]).items[0]
turns = []
for _ in range(200):
    pipeline.run(30)
    ends = []
    for _ in range(30):
        stage.session.run(None, feeds)
        ends.append(time.perf_counter_ns())
    turns.append([np.median(np.diff(ends)), np.median(np.diff(pipeline.ends))])
bare, harness = np.array(turns).T
print(f"bare loop {np.median(bare) / 1e6:.3f} ms; the harness adds {np.median(harness / bare) - 1:.2%}")
"""


def against_a_bare_loop(release: str) -> None:
    options = Options(device="cpu")
    with open_installer(options, Progress(), Notes()) as installer, tempfile.TemporaryDirectory() as folder:
        (target,) = installer.sources.pythons.for_comparing([installer.sources.candidate(release)])
        runtime = installer.runtime(target)
        plan = load_plan(MODEL, Overrides(threads=1), builtin_folder=Path(folder), scratch=Path(folder))
        env = os.environ | {"PYTHONPATH": str(ROOT / "harness"), "ORT_DISABLE_TELEMETRY": "1"}
        command = [runtime.python, "-c", TAKE_TURNS, folder]
        subprocess.run(command, input=json.dumps(plan.as_json()), env=env, text=True, check=True)


def against_the_slowest_stage(release: str, *options: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "ort_bisect", "compare", release, release, "--json", f"--db={folder}/db"]
        outcome = json.loads(subprocess.run([*command, *options], stdout=subprocess.PIPE).stdout)
    end_to_end, *stages = outcome["comparisons"][0]["rows"]
    slowest = max((row for row in stages if row["alone"]), key=lambda row: row["good"])
    print(f"pipeline {end_to_end['good'] / 1e6:.2f} ms; {slowest['name']} {slowest['good'] / 1e6:.2f} ms; ", end="")
    print(f"the pipeline takes {end_to_end['good'] / slowest['good'] - 1:.1%} longer")


if __name__ == "__main__":
    {"loop": against_a_bare_loop, "pipeline": against_the_slowest_stage}[sys.argv[1]](*sys.argv[2:])
