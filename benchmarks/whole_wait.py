"""The wait from the command to the two releases, with an empty cache and a full one, beside a loop written by hand.

python benchmarks/whole_wait.py                                  lrn, which has 30 releases
python benchmarks/whole_wait.py conv_silu cnn_lrn --times 10     how often each way names a wrong release

The loop halves the releases with `uv run --with`. It times each in five processes, five times in one process, or with
hyperfine, which must be on PATH, around five runs of a plain script. It checks no later release, confirms nothing and
explains nothing. Pythons are installed before the clock starts.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from uv import find_uv_bin

from ort_bisect import api
from ort_builds.cache.entries import Cache
from ort_builds.index.settings import IndexConfig
from ort_builds.installing.pythons import chosen_python
from real_releases import CASES
from waits import busy_machine

TIMINGS = 5
TIMER = """
import sys, timeit, numpy as np, onnxruntime as ort
options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
types = {"tensor(float)": np.float32, "tensor(float16)": np.float16}
feeds = {each.name: np.random.uniform(0.1, 1, each.shape).astype(types[each.type]) for each in session.get_inputs()}
session.run(None, feeds)
print(*timeit.repeat(lambda: session.run(None, feeds), number=20, repeat=int(sys.argv[2])))
"""

Answer = tuple[str, int]
"""The first bad release, and how many processes were timed."""


Timer = Callable[[list[str], dict[str, str]], float]
"""Given the command that runs Python with a release and its variables, it gives that release's time."""


def with_tool(case: dict, python: Path, cache: Path) -> Answer:
    env = os.environ | {"ORT_BISECT_CACHE": str(cache), "ORT_BISECT_DB": str(cache / "runs.db")}
    command = [sys.executable, "-m", "ort_bisect", "run", case["good"], case["bad"], "-w", model(case), "--json"]
    command += ["--python", python, "--threads=1", "--device=cpu", "--releases-only", "--no-remedies"]
    command += [f"--range={name}={low}:{high}" for name, (low, high) in case["input_ranges"].items()]
    result = json.loads(subprocess.run(command, env=env, capture_output=True, check=False).stdout)
    return ", ".join(step["first_bad"] for step in result["steps"]), result["processes"]


def in_processes(processes: int, script: list[str], env: dict[str, str]) -> float:
    command = [*script, str(TIMINGS // processes)]
    printed = [subprocess.run(command, env=env, capture_output=True, check=True).stdout for _ in range(processes)]
    return statistics.median(float(word) for each in printed for word in each.split())


def with_hyperfine(script: list[str], env: dict[str, str]) -> float:
    """The script makes 400 calls, so that they outweigh its start."""
    with tempfile.NamedTemporaryFile() as report:
        options = ["--shell=none", "--warmup=1", f"--runs={TIMINGS}", f"--export-json={report.name}"]
        subprocess.run(["hyperfine", *options, shlex.join([*script, "20"])], env=env, capture_output=True, check=True)
        return json.loads(Path(report.name).read_text())["results"][0]["median"]


def by_hand(releases: list[str], timer: Timer, processes: int, case: dict, python: Path, cache: Path) -> Answer:
    env = os.environ | IndexConfig.read().uv_variables() | {"UV_CACHE_DIR": str(cache), "ORT_DISABLE_TELEMETRY": "1"}
    timed = []

    def seconds(at: int) -> float:
        command = [find_uv_bin(), "run", "--no-project", "--isolated", "--python", str(python), "--with=numpy<2"]
        timed.append(at)
        return timer([*command, f"--with=onnxruntime=={releases[at]}", "python", "-c", TIMER, str(model(case))], env)

    good, bad = 0, len(releases) - 1
    halfway = (seconds(good) + seconds(bad)) / 2
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if seconds(middle) > halfway else (middle, bad)
    return releases[bad], processes * len(timed)


def model(case: dict) -> Path:
    return CASES.with_name(f"{case['name']}.onnx")


def timed(attempt: Callable[[], Answer]) -> tuple[str, int, float]:
    started = time.monotonic()
    return *attempt(), time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["lrn"])
    parser.add_argument("--times", type=int, default=1, help="with a warm cache, after one with a cold cache")
    parser.add_argument("--busy", type=int, default=0, metavar="N", help="with so many busy processes beside it")
    arguments = parser.parse_args()
    print("| Case | Way | Processes | Cold | Warm | Wrong |\n|---|---|--:|--:|--:|--:|")
    for case in (case for case in json.loads(CASES.read_text()) if case["name"] in arguments.names):
        python = chosen_python(case["python"], Cache.default()).path
        options = api.Options(workload=model(case), python=case["python"], device="cpu", releases_only=True)
        releases = api.plan(case["good"], case["bad"], options=options).releases
        ways = {
            "**ort-bisect**": with_tool,
            "by hand, five processes": partial(by_hand, releases, partial(in_processes, TIMINGS), TIMINGS),
            "by hand, one process": partial(by_hand, releases, partial(in_processes, 1), 1),
            "hyperfine": partial(by_hand, releases, with_hyperfine, TIMINGS + 1),
        }
        for name, way in ways.items():
            with tempfile.TemporaryDirectory() as cache, busy_machine(arguments.busy):
                attempts = [timed(partial(way, case, python, Path(cache))) for _ in range(1 + arguments.times)]
            answers, processes, (cold, *warm) = zip(*attempts, strict=True)
            wrong = sum(answer not in ("", case["first_bad"]) for answer in answers)
            undecided = f", and {answers.count('')} undecided" if "" in answers else ""
            times = f"{cold:.0f} s | {statistics.median(warm):.0f} s"
            counts = f"{statistics.median(processes):.0f} | {times} | {wrong} of {len(answers)}{undecided}"
            print(f"| `{case['name']}` | {name} | {counts} |", flush=True)


if __name__ == "__main__":
    main()
