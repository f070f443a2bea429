"""Plans and measures many models, and counts how each ends.

python benchmarks/model_sweep.py RELEASE            ONNX's backend node tests and test models
python benchmarks/model_sweep.py RELEASE PATH...    the models in these files or folders

Each is measured on generated inputs, and on its test data if it has any. Exits with 1 if a model that ONNX Runtime
runs was neither measured nor given a message that names what to add.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import onnx
from onnx import numpy_helper
from onnx.backend.test import loader

from ort_bisect.candidates.installer import open_installer
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_harness.effort import OUTPUTS_EFFORT
from ort_harness.errors import BadWorkload
from ort_harness.inputs.files import data_set_folders
from ort_harness.inputs.wording import advice_on_failure
from ort_harness.process.measure import as_job
from ort_harness.workload.loading import Overrides, load_plan

HARNESS = Path(__file__).parent.parent / "harness"
EFFORT = replace(OUTPUTS_EFFORT, checked_items=4)
NOT_LOADED, NOT_RUN = "ONNX Runtime cannot load it", "ONNX Runtime cannot run its own test data"
MEASURED, ASKED, ADVISED, FAILED = "measured", "asks for a value", "fails and names the option", "FAILS"

# ONNX Runtime is imported once. Each job runs in a fork, which may crash or hang.
WORKER = """
import json, os, pathlib, signal, sys, tempfile
import numpy.ma, numpy.random, zipfile, onnxruntime as ort
from ort_harness.runner.pipeline import heartbeat, session_job
ort.set_default_logger_severity(4)

def work(job, folder):
    if "load" in job:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        ort.InferenceSession(job["load"], options, ["CPUExecutionProvider"])
        return ""
    (folder / heartbeat.FILE).write_bytes(bytes(8 * heartbeat.WORDS))
    return session_job.run(job, folder).get("error", "")

for line in sys.stdin:
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        if not os.fork():
            signal.alarm(600)
            try:
                error = work(json.loads(line), folder)
            except Exception as raised:
                error = repr(raised)
            (folder / "error").write_text(error)
            os._exit(0)
        status = os.wait()[1] & 127
        died = status and f"stage 'model' died of {signal.Signals(status).name}"
        print(json.dumps(died or (folder / "error").read_text()), flush=True)
"""


class Sweep:
    def __init__(self, worker: subprocess.Popen[str]) -> None:
        self._worker = worker

    def outcomes(self, model: Path) -> Iterator[tuple[str, str, str]]:
        """For each kind of input, how it ended and why."""
        if self._error_of({"load": str(model)}):
            yield "any inputs", NOT_LOADED, ""
            return
        if data_set_folders(model.parent):
            outcome, why = self._measure(model, Overrides(threads=1, data=model.parent))
            if "while running" in why:
                yield "any inputs", NOT_RUN, why
                return
            yield "test data", outcome, why
        with tempfile.TemporaryDirectory() as folder:
            for file in model.parent.glob(f"{model.name}*"):
                Path(folder, file.name).symlink_to(file.absolute())
            yield "generated inputs", *self._measure(Path(folder, model.name), Overrides(threads=1))

    def _measure(self, model: Path, overrides: Overrides) -> tuple[str, str]:
        with tempfile.TemporaryDirectory() as folder:
            try:
                plan = load_plan(model, overrides, builtin_folder=Path(folder), scratch=Path(folder))
            except BadWorkload as error:
                return ASKED if re.search(r"--(value|shape)|'function'", str(error)) else FAILED, str(error)
            plan = replace(plan, stages=[replace(plan.stages[0], name="model")])
            job = as_job(plan, EFFORT, inspect=True)
            if not (failure := self._error_of(job)):
                return MEASURED, ""
        return ADVISED if advice_on_failure(plan, failure) else FAILED, failure

    def _error_of(self, job: dict[str, object]) -> str:
        print(json.dumps(job), file=self._worker.stdin, flush=True)
        assert self._worker.stdout
        return str(json.loads(self._worker.stdout.readline()))


def node_tests(folder: Path) -> Iterator[Path]:
    """Newer versions of onnx make these in memory, so they are written out as older ones ship them."""
    with warnings.catch_warnings(action="ignore"):
        cases = loader.load_model_tests(kind="node")
    for case in (case for case in cases if case.model):
        data = folder / case.name / "test_data_set_0"
        data.mkdir(parents=True)
        onnx.save(case.model, data.parent / "model.onnx")
        for number, (value, declared) in enumerate(zip(case.data_sets[0][0], case.model.graph.input, strict=False)):
            write = {"sequence_type": numpy_helper.from_list, "optional_type": numpy_helper.from_optional}.get(
                declared.type.WhichOneof("value"), numpy_helper.from_array
            )
            stored = value if isinstance(value, onnx.TensorProto) else write(value, declared.name)
            (data / f"input_{number}.pb").write_bytes(stored.SerializeToString())
        yield data.parent / "model.onnx"


def models_in(path: Path) -> list[Path]:
    return sorted([*path.rglob("*.onnx"), *path.rglob("*.ort")]) if path.is_dir() else [path]


def main(release: str, *paths: str) -> int:
    tally: Counter[tuple[str, str]] = Counter()
    with open_installer(Options(device="cpu"), Progress(), Notes()) as installer, tempfile.TemporaryDirectory() as own:
        (target,) = installer.sources.pythons.for_comparing([installer.sources.candidate(release)])
        models = [model for path in paths or [loader.DATA_DIR] for model in models_in(Path(path))]
        models += [] if paths else node_tests(Path(own))
        env = os.environ | {"PYTHONPATH": str(HARNESS), "ORT_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}
        command, pipe = [str(installer.runtime(target).python), "-c", WORKER], subprocess.PIPE
        with subprocess.Popen(
            command, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True
        ) as worker:
            for model in models:
                for inputs, outcome, why in Sweep(worker).outcomes(model):
                    tally[inputs, outcome] += 1
                    if why:
                        print(f"{model.parent.name}/{model.name}, {inputs}: {outcome}: {' '.join(why.split())[-330:]}")
    print(f"\n{len(models)} models on {release}")
    for (inputs, outcome), count in sorted(tally.items()):
        print(f"{count:6}  {inputs}: {outcome}")
    return int(any(outcome == FAILED for _, outcome in tally))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
