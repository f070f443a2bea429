"""`run` on real wheels, against the steps recorded in tests/data/regressions/cases.json.

python benchmarks/real_releases.py                                every case once
python benchmarks/real_releases.py convnet cnn_lrn --times 20 --load
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from ort_bisect import api
from ort_common.children import child

CASES = Path(__file__).parent.parent / "tests" / "data" / "regressions" / "cases.json"
METRICS = {"output": "output", "crash": "crash", "memory": "memory"}
NEIGHBOUR = """
import random, time, numpy as np
block = np.ones(2**23)
while True:
    until = time.monotonic() + random.expovariate(1 / 3)
    while time.monotonic() < until:
        block.sum()
    time.sleep(random.expovariate(1 / 3))
"""


def options_for(case: dict, db: Path, **changed) -> api.Options:
    options = api.Options(
        workload=CASES.with_name(f"{case['name']}.onnx"),
        ranges=case["input_ranges"],
        metric=METRICS.get(case["kind"], "time"),
        find_fix=case.get("ratio", 1) < 0.9,
        python=case["python"],
        threads=1,
        device="cpu",
        releases_only=True,
        no_remedies=True,
        db=db,
    )
    return replace(options, **changed)


def known_steps(case: dict) -> list[tuple[str, str]]:
    steps = [case, *case.get("other_steps", [])]
    return [(step["last_good"], step["first_bad"]) for step in steps if "first_bad" in step]


def attempt(case: dict, db: Path) -> tuple[str, int, str]:
    try:
        outcome = api.run(case["good"], case["bad"], options=options_for(case, db))
    except api.BAD_INPUT as error:
        return "error", 0, str(error)
    found = [(step.last_good, step.first_bad) for step in outcome.steps]
    known = known_steps(case)
    if outcome.verdict == "inconclusive":
        grade = "inconclusive"
    elif set(found) == set(known):
        grade = "right"
    else:
        grade = "right, with further steps" if known and set(known) < set(found) else "wrong or incomplete"
    finding = f" First finding: {outcome.findings[0].kind} {outcome.findings[0].subject}." if outcome.findings else ""
    return grade, outcome.processes, outcome.summary + finding


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--times", type=int, default=1)
    parser.add_argument("--load", action="store_true", help="beside one process a core that works 3 s in 6, at random")
    arguments = parser.parse_args()
    cases = [case for case in json.loads(CASES.read_text()) if case["name"] in (arguments.names or [case["name"]])]
    with ExitStack() as stack:
        db = Path(stack.enter_context(tempfile.TemporaryDirectory()), "ort-bisect.db")
        for _ in os.sched_getaffinity(0) if arguments.load else ():
            stack.enter_context(child([sys.executable, "-c", NEIGHBOUR]))
        for case in cases:
            attempts = []
            for _ in range(arguments.times):
                started = time.monotonic()
                attempts.append(attempt(case, db))
                print(f"  {time.monotonic() - started:.0f} s:", *attempts[-1], flush=True)
            grades, processes, _ = zip(*attempts, strict=True)
            print(f"{case['name']}: {dict(Counter(grades))}, {np.mean(processes):.0f} processes on average", flush=True)


if __name__ == "__main__":
    main()
