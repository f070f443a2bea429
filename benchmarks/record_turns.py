"""Records the noise that `accuracy.py` replays: groups of processes of one release that take turns.

python benchmarks/record_turns.py      on an idle machine; it rewrites tests/data/turns.csv.gz
"""

import csv
import gzip
import tempfile
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from ort_bisect.candidates.candidate import Needs, Target
from ort_bisect.candidates.installer import open_installer
from ort_bisect.measure.metrics.time import METRIC
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_harness.process.measure import measure
from ort_harness.process.turns import in_turns
from ort_harness.process.watching import Limits
from ort_harness.workload.loading import Overrides, load_plan
from simulation import RECORDED_TURNS
from waits import BUSY_PROCESSES, MODELS, busy_machine

RELEASE, GROUPS, PROCESSES = "1.18.1", 5, 12
CASES = [("convnet", 1), ("convnet", 2), ("resize_nearest", 1)]


def time_of(plan, runtime, effort, seat) -> float:
    return measure(plan, runtime, effort, Limits(120, seat=seat)).figures["time"]


def main() -> None:
    rows = []
    with open_installer(Options(device="cpu"), Progress(), Notes()) as installer, tempfile.TemporaryDirectory() as name:
        runtime, folder = installer.runtime(Target(installer.sources.candidate(RELEASE), (3, 10), Needs())), Path(name)
        for machine, (model, threads) in product(["idle", "busy"], CASES):
            plan = load_plan(
                MODELS / f"{model}.onnx", Overrides(threads=threads), builtin_folder=folder, scratch=folder
            )
            effort = replace(METRIC.quick_effort, times_loading=False, without_waits=machine == "busy")
            with busy_machine(BUSY_PROCESSES if machine == "busy" else 0):
                for group in range(GROUPS):
                    futures = in_turns([partial(time_of, plan, runtime, effort)] * PROCESSES)
                    rows += [[model, threads, machine, group, round(future.result())] for future in futures]
    with gzip.open(RECORDED_TURNS, "wt", newline="") as file:
        csv.writer(file).writerows([["model", "threads", "machine", "group", "ns"], *rows])


if __name__ == "__main__":
    main()
