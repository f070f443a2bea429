"""The real onnxruntime-node, on an older release than it was built for."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from filelock import FileLock

from models import write_model
from ort_harness.effort import OUTPUTS_EFFORT, Effort
from ort_harness.plan import Plan, RequestPlan
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits

pytestmark = [pytest.mark.wheels, pytest.mark.skipif(not shutil.which("npm"), reason="no Node.js")]
PACKAGE = "onnxruntime-node@1.31.1"


@pytest.fixture(scope="module")
def node_modules(request):
    folder = request.config.cache.mkdir(PACKAGE)
    with FileLock(folder / "lock"):
        if not (folder / "node_modules" / ".package-lock.json").exists():
            # Its script would download CUDA's provider.
            install = ["npm", "install", "--prefix", folder, "--no-save", "--ignore-scripts", PACKAGE]
            subprocess.run(install, check=True, capture_output=True)
    return folder / "node_modules"


@pytest.fixture
def plan(node_modules, tmp_path, monkeypatch):
    monkeypatch.delenv("PORT", raising=False)
    model = write_model(tmp_path / "neg.onnx", "(float[4] x) => (float[4] y) { y = Neg(x) }")
    command = ["node", str(Path(__file__).with_name("app.js")), str(model)]
    return Plan("node", command=command, env={"NODE_PATH": str(node_modules)})


def test_its_calls_and_outputs_are_seen(plan, runtime):
    measurement = measure(plan, runtime, OUTPUTS_EFFORT, Limits(120), inspect=True)
    assert sorted(float(item[0]) for item in measurement.outputs["y"].items) == [-3, -2, -1]


def test_a_server_that_is_stopped_after_a_few_calls_leaves_its_profile(plan, runtime, tmp_path):
    server = replace(plan, requests=RequestPlan("localhost:{port}"))
    few = Effort(seconds=0, most_items=5, checked_items=5)
    measurement = measure(server, runtime, few, Limits(120), inspect=True, profile_into=tmp_path)
    assert measurement.stages["neg"]["calls"] < few.quota.profiled_calls
    assert measurement.profiles["neg"]
    assert measurement.calls.responses["[]"].items[0].tolist() == [-1.5] * 4
