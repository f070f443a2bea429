"""A real decoder: how long `compare` takes, what the harness adds to its steps, and `trend` against a plain script.

python benchmarks/decoder.py compare MODEL [GOOD BAD]
python benchmarks/decoder.py overhead MODEL [RELEASE]
python benchmarks/decoder.py trend MODEL [FIRST LAST]

The figures in docs/benchmarks.md are of SmolLM2-135M-Instruct in 4 bits. With torch, transformers, onnx-ir and
onnxruntime-genai installed, this writes it as smollm2/model.onnx:

python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -o smollm2 -p int4 -e cpu \\
    --extra_options hf_token=false
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from ort_bisect import api
from ort_bisect.candidates.installer import open_installer
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_harness.effort import Effort
from ort_harness.process.measure import as_job
from ort_harness.workload.loading import Overrides, load_plan

HARNESS = Path(__file__).parent.parent / "harness"
ROUNDS_OF_THE_SCRIPT = 2

# What anyone would write. It shares no code with ort-bisect, and picks its own tokens.
PLAIN_LOOP = """
import json, sys, time, numpy as np, onnxruntime as ort

def generate(session, clock=time.perf_counter_ns):
    inputs = {each.name: each.shape for each in session.get_inputs()}
    names = [name for name in inputs if name.startswith("past")]
    cache = [np.zeros((1, inputs[name][1], 0, 64), np.float32) for name in names]
    tokens, length, times = np.arange(1000, 1064)[None], 64, []
    for _ in range(9):
        feeds = {"input_ids": tokens, "attention_mask": np.ones((1, length), np.int64)}
        if "position_ids" in inputs:
            feeds["position_ids"] = np.arange(length - tokens.shape[1], length)[None]
        start = clock()
        logits, *cache = session.run(None, {**feeds, **dict(zip(names, cache))})
        times.append(clock() - start)
        tokens, length = logits[:, -1:].argmax(axis=-1), length + 1
    return times[0], np.median(times[1:])
"""
# On one thread its CPU time is its time on an idle machine, whatever else runs.
ALONE = """
options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
print(np.median([generate(session, time.thread_time_ns) for _ in range(5)][1:], axis=0).tolist())
"""
# One process, one session and one core, in turns: processes differ by more than the overhead does.
BESIDE_THE_HARNESS = """
import os
from ort_harness.runner.pipeline.stages import ModelStage
from ort_harness.runner.pipeline.threads import Item
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
job = json.load(sys.stdin)
stage = ModelStage(job["plan"]["stages"][0], job, None)
stage.hands_on, turns = False, []
for number in range(100):
    stage.decoding.start_timing()
    stage(Item(number, 0, {}))
    turns.append([generate(stage.session)[1], stage.decoding.end_timing(1, 1)["next_token"]])
plain, harness = np.array(turns[1:]).T
print(f"a step of a plain loop {np.median(plain) / 1e6:.2f} ms; the harness adds {np.median(harness / plain) - 1:.2%}")
"""


def pythons_of(releases: list[str]) -> dict[str, Path]:
    with open_installer(Options(device="cpu"), Progress(), Notes()) as installer:
        targets = installer.sources.pythons.for_comparing([installer.sources.candidate(each) for each in releases])
        return {name: installer.runtime(target).python for name, target in zip(releases, targets, strict=True)}


def run_script(python: Path, script: str, model: Path, given: str = "") -> str:
    env = os.environ | {"PYTHONPATH": str(HARNESS), "ORT_DISABLE_TELEMETRY": "1"}
    command = [python, "-c", PLAIN_LOOP + script, model]
    return subprocess.run(command, input=given, env=env, text=True, check=True, stdout=subprocess.PIPE).stdout


def compare(scratch: Path, model: Path, good: str = "1.23.2", bad: str = "1.32.0") -> None:
    pythons_of([good, bad])
    started = time.monotonic()
    outcome = api.compare(good, bad, options=Options(workload=model, device="cpu", db=scratch / "db"))
    print(f"{outcome.summary}\n{outcome.processes} processes in {time.monotonic() - started:.0f} s")


def overhead(scratch: Path, model: Path, release: str = "1.32.0") -> None:
    plan = load_plan(model, Overrides(threads=1), builtin_folder=scratch, scratch=scratch)
    job = json.dumps(as_job(plan, Effort()))
    print(run_script(pythons_of([release])[release], BESIDE_THE_HARNESS, model, job), end="")


def trend(scratch: Path, model: Path, *ends: str) -> None:
    started = time.monotonic()
    found = api.trend(*ends, options=Options(workload=model, device="cpu", threads=1, db=scratch / "db"))
    print(f"{found.summary}\n{found.processes} processes in {time.monotonic() - started:.0f} s\n", flush=True)
    levels = {each.name: each for each in found.candidates if each.value}
    pythons = pythons_of(list(levels))
    rounds = [
        [json.loads(run_script(python, ALONE, model)) for python in pythons.values()]
        for _ in range(ROUNDS_OF_THE_SCRIPT)
    ]
    print("| Release | First token | By the script | Next token | By the script | Marks |\n|---|--:|--:|--:|--:|---|")
    for level, (first, later) in zip(levels.values(), np.min(rounds, axis=0), strict=True):
        times = " | ".join(f"{each / 1e6:.1f} ms" for each in (level.first_token, first, level.value, later))
        print(f"| {level.name} | {times} | {', '.join(level.marks)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        command, model, *more = sys.argv[1:]
        {"compare": compare, "overhead": overhead, "trend": trend}[command](Path(folder), Path(model).absolute(), *more)
