"""Times every command that does not build, and the Python interface, on a small and a large model.

    python benchmarks/command_times.py CLONE GOOD BAD [--nodes 10 10000] [--keep FOLDER]

CLONE, GOOD and BAD are for `plan`. The figure is the CPU time of ort-bisect's own process, start-up included. What it
measures runs in other processes, whose time is the workload's.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import psutil
from uv import find_uv_bin

from ort_builds.index.settings import IndexConfig

OLD, NEW = "1.20.1", "1.21.0"
ROUGHLY = "--device cpu --threads 1 --min-effect 30"
MEASURING = f"-w model.onnx {ROUGHLY}"
WITH_ORT = f"{find_uv_bin()} run --quiet --no-project --isolated --python {sys.executable} --with onnxruntime=="
PROGRAM = """import sys, numpy as np, onnxruntime as ort
options = ort.SessionOptions()
options.enable_profiling, options.profile_file_prefix = len(sys.argv) > 1, sys.argv[-1]
session = ort.InferenceSession("model.onnx", options)
for _ in range(50):
    session.run(None, {"x0": np.ones((1, 4, 8, 8), np.float32)})
"""
OPENED = "from ort_bisect import api\nwith api.Store.open(api.Options().db) as store: "
COMMANDS = {
    "`--help`": "--help",
    "`doctor`": "doctor --device cpu --repo {clone}",
    "`plan`": "plan {good} {bad} --repo {clone} -w model.onnx --device cpu",
    "`trend`": f"trend 1.20.0 1.21.1 {MEASURING}",
    "`record`": f"record --out recorded -- {WITH_ORT}{NEW} python app.py",
    "`shrink`": f"shrink {OLD} {NEW} {MEASURING} --out small --releases-only --no-remedies",
    "`compare`, of a program": f"compare {OLD} {NEW} {ROUGHLY} --no-remedies -- python app.py",
    "`compare`": f"compare {OLD} {NEW} {MEASURING} --no-remedies",
    "`run`, with remedies": f"run 1.19.0 1.22.0 {MEASURING} --releases-only",
    "`report`": "report report.html",
    "`bundle --models`": "bundle bundle.zip --models",
    "`import` of that bundle": "import bundle.zip --db other.db",
    "`import` of two profiles": "import {profiles} --db profiles.db",
    "`diff` of those files": "diff {profiles}",
    "`percentiles`": "percentiles --db profiles.db",
    "`sql`, a median by name": "sql --db profiles.db 'SELECT name, median(dur) FROM slice GROUP BY name'",
    "`list`": "list",
    "`cache`": "cache",
}
CALLS = {
    "`import ort_bisect.api`": "from ort_bisect import api",
    "`api.load_run`": OPENED + "api.load_run(store, None)",
    "`api.run_query`": OPENED + "api.run_query(store, 'SELECT * FROM node_time').rows",
}


def write_model(path: Path, count: int) -> None:
    """A chain of cheap nodes, and then an LRN that takes longer than all of them and is slower on the newer release."""
    kinds = np.random.default_rng(0).choice(["Relu", "Abs", "Neg", "Softsign", "Floor", "Sin"], count - 2)
    nodes = [f"x{at + 1} = {kind}(x{at})" for at, kind in enumerate(kinds)]
    nodes += [f"big = Tile(x{len(kinds)}, repeats)", "y = LRN<size = 5>(big)"]
    side = 6 + count // 300
    head = f"(float[1, 4, 8, 8] x0) => (float[1, C, H, W] y) <int64[4] repeats = {{1, 8, {side}, {side}}}>"
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> g {head} {{ {" ".join(nodes)} }}')
    onnx.save(model, path)


def own_seconds(command: list[str], folder: Path) -> float:
    with (folder / "log.txt").open("a") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    times = psutil.Process(process.pid).cpu_times()
    if process.wait() not in (0, 1):
        sys.exit(f"{command[-1]} failed:\n{(folder / 'log.txt').read_text()[-2000:]}")
    return times.user + times.system


def column(folder: Path, count: int, options: argparse.Namespace) -> dict[str, float]:
    folder.mkdir(parents=True)
    write_model(folder / "model.onnx", count)
    (folder / "app.py").write_text(PROGRAM)
    for release in (OLD, NEW):
        subprocess.run(f"{WITH_ORT}{release} python app.py profile-{release}", shell=True, cwd=folder, check=True)
    profiles = " ".join(sorted(path.name for path in folder.glob("profile-*.json")))
    seconds = {}
    for name, words in COMMANDS.items():
        line = f"exec {sys.executable} -m ort_bisect {words.format(profiles=profiles, **vars(options))}"
        seconds[name] = own_seconds(["sh", "-c", line], folder)
        print(f"{count} nodes, {name}: {seconds[name]:.2f} s", file=sys.stderr)
    return seconds | {name: own_seconds([sys.executable, "-c", code], folder) for name, code in CALLS.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("clone", "good", "bad"):
        parser.add_argument(name)
    parser.add_argument("--nodes", type=int, nargs="+", default=[10, 10_000])
    parser.add_argument("--keep", type=Path, help="a folder for the models, stores and logs")
    options = parser.parse_args()
    os.environ.update(IndexConfig.read().uv_variables(), ORT_DISABLE_TELEMETRY="1", ORT_BISECT_DB="ort-bisect.db")
    with TemporaryDirectory() as scratch:
        columns = [column((options.keep or Path(scratch)) / str(count), count, options) for count in options.nodes]
    print("| Command |", *(f"{count:,} nodes |" for count in options.nodes))
    print("|---|" + "--:|" * len(columns))
    for name in columns[0]:
        print(f"| {name} |", *(f"{each[name]:.1f} s |" for each in columns))


if __name__ == "__main__":
    main()
