"""The wait from the command to the two releases, with an empty cache and a full one, beside a loop written by hand.

python benchmarks/whole_wait.py                      lrn, which has 30 releases
python benchmarks/whole_wait.py lrn log --before DIR beside the checkout in DIR too

The loop halves the releases with `uv run --with`. It times each in five processes, or five times in one process.
It checks no later release, confirms nothing and explains nothing. Pythons are installed before the clock starts.
"""

import argparse
import json
import os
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

CHECKOUT = Path(__file__).parent.parent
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


def with_tool(checkout: Path, case: dict, python: Path, cache: Path) -> Answer:
    packages = os.pathsep.join(str(checkout / name) for name in ("bisect", "builds", "harness", "profiles"))
    env = os.environ | {"PYTHONPATH": packages, "ORT_BISECT_CACHE": str(cache), "ORT_BISECT_DB": str(cache / "runs.db")}
    command = [sys.executable, "-m", "ort_bisect", "run", case["good"], case["bad"], "-w", model(case), "--json"]
    command += ["--python", python, "--threads=1", "--device=cpu", "--releases-only"]
    command += [f"--range={name}={low}:{high}" for name, (low, high) in case["input_ranges"].items()]
    command += ["--no-remedies"] * ("no_remedies" in (checkout / "bisect/ort_bisect/options.py").read_text())
    result = json.loads(subprocess.run(command, env=env, capture_output=True, check=False).stdout)
    return ", ".join(step["first_bad"] for step in result["steps"]), result["processes"]


def by_hand(releases: list[str], processes: int, case: dict, python: Path, cache: Path) -> Answer:
    env = os.environ | IndexConfig.read().uv_variables() | {"UV_CACHE_DIR": str(cache), "ORT_DISABLE_TELEMETRY": "1"}
    timed = []

    def seconds(at: int) -> float:
        command = [find_uv_bin(), "run", "--no-project", "--isolated", "--python", python, "--with=numpy<2"]
        command += [f"--with=onnxruntime=={releases[at]}", "python", "-c", TIMER, model(case), str(5 // processes)]
        printed = [subprocess.run(command, env=env, capture_output=True, check=True).stdout for _ in range(processes)]
        timed.append(at)
        return statistics.median(float(word) for each in printed for word in each.split())

    good, bad = 0, len(releases) - 1
    halfway = (seconds(good) + seconds(bad)) / 2
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if seconds(middle) > halfway else (middle, bad)
    return releases[bad], processes * len(timed)


def model(case: dict) -> Path:
    return CASES.with_name(f"{case['name']}.onnx")


def cells(attempt: Callable[[], Answer]) -> list[str]:
    started, cpu_before = time.monotonic(), sum(os.times()[2:4])
    found, processes = attempt()
    seconds, cpu = time.monotonic() - started, sum(os.times()[2:4]) - cpu_before
    return [found, str(processes), f"{seconds:.0f} s", f"{cpu:.0f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["lrn"])
    parser.add_argument("--before", type=Path, help="another checkout of ort-bisect")
    arguments = parser.parse_args()
    print("| Case | Way | Cache | Found | Processes | Wall time | CPU time |\n|---|---|---|---|--:|--:|--:|")
    for case in (case for case in json.loads(CASES.read_text()) if case["name"] in arguments.names):
        python = chosen_python(case["python"], Cache.default()).path
        options = api.Options(workload=model(case), python=case["python"], device="cpu", releases_only=True)
        releases = api.plan(case["good"], case["bad"], options=options).releases
        ways = {
            "**ort-bisect**": partial(with_tool, CHECKOUT),
            **({"before": partial(with_tool, arguments.before)} if arguments.before else {}),
            "by hand, five processes": partial(by_hand, releases, 5),
            "by hand, one process": partial(by_hand, releases, 1),
        }
        for name, way in ways.items():
            with tempfile.TemporaryDirectory() as cache:
                for state in ("cold", "warm"):
                    row = [f"`{case['name']}`", name, state, *cells(partial(way, case, python, Path(cache)))]
                    print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
