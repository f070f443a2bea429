"""`shrink` on the recorded regressions, alone and planted in 500 nodes, beside Polygraphy's `debug reduce`.

python benchmarks/shrinking.py                                    every case
python benchmarks/shrinking.py lrn-500 --polygraphy VENV/bin/polygraphy
python benchmarks/shrinking.py --model model.onnx 1.26.0 1.27.0 --shape sequence_length=128

Polygraphy's environment needs `pip install polygraphy onnx onnx-graphsurgeon onnxruntime`. It runs in its default mode,
with the check script that it needs: this file. A trial is one cut model, run on the two releases. `shrink` also
measures the whole model first and its result last, which Polygraphy does not, so processes and seconds are given too.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ort_bisect import api
from ort_bisect.candidates.installer import open_installer
from ort_bisect.explain import tracer
from ort_bisect.progress import Notes
from ort_builds.cache import machine_lock
from ort_harness.effort import OUTPUTS_EFFORT, Effort
from ort_harness.errors import BadWorkload, ProcessFailed
from ort_harness.outputs.comparing import output_changes
from ort_harness.process import measure as measuring
from ort_harness.process.watching import Limits
from ort_harness.workload.loading import Overrides, load_plan

CASES = Path(__file__).parent.parent / "tests" / "data" / "regressions" / "cases.json"
METRICS = {"output": "output", "crash": "crash", "memory": "memory"}
PLANTED = ("lrn", "maxpool_ceil", "pad_avgpool", "matmul_bn")
LAYER = ("Mul", "Neg", "Sub", "Clip", "Neg", "Add")
"""About x / 2 + x / 2, so that a changed value lasts to the end."""
CHECKED_PAIRS = 3


def planted(fault: onnx.ModelProto, nodes: int = 500, share_before: float = 0.63) -> onnx.ModelProto:
    """The fault's nodes amid cheap layers with skip connections. No node has a name."""
    (inlet,), (outlet,) = fault.graph.input, fault.graph.output
    random, made, weights = np.random.default_rng(0), [], list(fault.graph.initializer)

    def layers(source: str, count: int, last: str) -> None:
        skip = source
        for step in range(count):
            kind = LAYER[step % len(LAYER)]
            inputs, result = [source], last if step == count - 1 else f"layer{len(made)}"
            if kind in ("Mul", "Sub"):
                value = np.float32(0.5 * (kind == "Mul") + random.uniform(-0.01, 0.01))
                weights.append(numpy_helper.from_array(value, f"constant{len(made)}"))
                inputs.append(weights[-1].name)
            made.append(helper.make_node(kind, [*inputs, skip] if kind == "Add" else inputs, [result]))
            source, skip = result, result if kind == "Mul" else skip

    before = round(share_before * nodes)
    layers("start", before, inlet.name)
    made += [helper.make_node(each.op_type, each.input, each.output) for each in fault.graph.node]
    for copy, node in zip(made[before:], fault.graph.node, strict=True):
        copy.attribute.extend(node.attribute)
    layers(outlet.name, nodes - len(made), "end")
    start = helper.make_value_info("start", inlet.type)
    end = helper.make_tensor_value_info("end", onnx.TensorProto.FLOAT, [None] * len(outlet.type.tensor_type.shape.dim))
    graph = helper.make_graph(made, "planted", [start], [end], weights)
    return helper.make_model(graph, ir_version=fault.ir_version, opset_imports=fault.opset_import)


def recorded_cases(folder: Path) -> dict[str, tuple[list[str], api.Options]]:
    cases = {}
    for case in json.loads(CASES.read_text()):
        sides = [case.get("last_good", case["good"]), case.get("first_bad", case["bad"])]
        sides = sides[::-1] if case.get("ratio", 1) < 0.9 else sides
        model, metric = CASES.with_name(f"{case['name']}.onnx"), METRICS.get(case["kind"], "time")
        options = api.Options(workload=model, ranges=case["input_ranges"], metric=metric, python=case["python"])
        cases[case["name"]] = sides, options
        if case["name"] in PLANTED:
            onnx.save(planted(onnx.load(model)), deep := folder / f"{case['name']}-500.onnx")
            cases[deep.stem] = sides, replace(options, workload=deep, ranges={})
    return cases


def operators(model: Path) -> str:
    counts = Counter(node.op_type for node in onnx.load(model, load_external_data=False).graph.node)
    return f"{counts.total()} ({', '.join(counts)})" if len(counts) < 5 else str(counts.total())


def ours(sides: list[str], options: api.Options, out: Path) -> list[object]:
    """The findings look for a changed output's first node with copies of the model. Those count as trials too."""
    started, progress, looks = time.monotonic(), api.Progress(), []
    with (
        patch.object(measuring, "run_watched", wraps=measuring.run_watched) as processes,
        patch.object(tracer, "experiment", wraps=tracer.experiment) as probes,
    ):
        progress.say = lambda text: looks.append(probes.call_count // 2)
        try:
            shrunk = api.shrink(*sides, out=out, options=options, progress=progress)
        except api.BAD_INPUT as error:
            return [f"refused: {str(error)[:40]}", "", "", "", ""]
    left = operators(out / "model.onnx") if shrunk.folder else shrunk.verdict
    ratio = shrunk.confirmation and shrunk.confirmation.steps[0].ratio
    return [
        left,
        f"{ratio:.2f}" if ratio else "",
        shrunk.trials + looks[-1],
        processes.call_count,
        round(time.monotonic() - started),
    ]


def polygraphy(program: str, sides: list[str], options: api.Options, folder: Path) -> list[object]:
    with open_installer(options, api.Progress(), Notes()) as installer:
        targets = installer.sources.pythons.for_comparing([installer.sources.candidate(each) for each in sides])
        pythons = [str(installer.runtime(target).python) for target in targets]
    low_high = next(iter(options.ranges.values()), None)
    (folder / "check.json").write_text(json.dumps([pythons, options.metric, low_high]))
    (folder / "trials").touch()
    model = onnx.load(options.workload)
    for dim in (dim for each in model.graph.input for dim in each.type.tensor_type.shape.dim if dim.dim_param):
        dim.dim_value = options.shapes.get(dim.dim_param, [1])[0]
    onnx.save(model, folder / "whole.onnx")
    command = [program, "debug", "reduce", "whole.onnx", "-o", "reduced.onnx", "--check", sys.executable]
    started = time.monotonic()
    subprocess.run([*command, Path(__file__).resolve(), "check"], cwd=folder, capture_output=True, check=False)
    left = operators(folder / "reduced.onnx") if (folder / "reduced.onnx").exists() else "failed"
    trials = list(map(int, (folder / "trials").read_text().split()))
    return [left, len(trials), sum(trials), round(time.monotonic() - started)]


def check() -> bool:
    """Whether Polygraphy's cut shows the regression."""
    pythons, metric, low_high = json.loads(Path("check.json").read_text())
    pairs = CHECKED_PAIRS if metric in ("time", "memory") else 1
    with Path("trials").open("a") as trials:
        print(2 * pairs, file=trials)
    overrides = Overrides(threads=1, ranges={"": tuple(low_high)} if low_high else {})
    effort, sides = Effort() if metric == "time" else OUTPUTS_EFFORT, ([], [])
    try:
        plan = load_plan(Path("polygraphy_debug.onnx"), overrides, builtin_folder=Path(), scratch=Path())
        with machine_lock.timing(lambda: None, math.inf):
            for python, side in list(zip(pythons, sides, strict=True)) * pairs:
                runtime = measuring.Runtime(Path(python))
                side.append(measuring.measure(plan, runtime, effort, Limits(60), inspect=metric == "output"))
    except (ProcessFailed, BadWorkload):
        return metric == "crash" and bool(sides[0])
    if metric == "output":
        return any(each.beyond_rounding for each in output_changes(sides[0][0].outputs, sides[1][0].outputs))
    good, bad = (min(each.figures.get(metric, 1) for each in side) for side in sides)
    return bad > 1.1 * good


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--polygraphy", metavar="PROGRAM")
    parser.add_argument("--model", nargs=3, metavar=("MODEL", "GOOD", "BAD"))
    parser.add_argument("--metric", default="time", help="for --model")
    parser.add_argument("--shape", action="append", default=[], metavar="DIMENSION=SIZE", help="for --model")
    arguments = parser.parse_args()
    headings = "case, releases, nodes, left, ratio, trials, processes, seconds"
    headings += ", Polygraphy: left, trials, processes, seconds" * bool(arguments.polygraphy)
    print("|", headings.replace(",", " |"), "|\n|" + "---|" * (headings.count(",") + 1))
    with tempfile.TemporaryDirectory() as scratch:
        cases = recorded_cases(Path(scratch))
        if arguments.model:
            model, *sides = arguments.model
            shapes = {name: [int(size)] for name, size in (each.split("=") for each in arguments.shape)}
            cases = {
                Path(model).stem: (sides, api.Options(workload=Path(model), metric=arguments.metric, shapes=shapes))
            }
        for name in arguments.names or cases:
            (sides, options), folder = cases[name], Path(tempfile.mkdtemp(dir=scratch))
            options = replace(
                options, threads=1, device="cpu", no_remedies=True, releases_only=True, db=folder / "ort-bisect.db"
            )
            row = [name, ", ".join(sides), len(onnx.load(options.workload).graph.node)]
            row += ours(sides, options, folder / "shrunk")
            if arguments.polygraphy and (folder / "shrunk").exists():
                row += polygraphy(arguments.polygraphy, sides, options, folder)
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    sys.exit(check()) if sys.argv[1:] == ["check"] else main()
