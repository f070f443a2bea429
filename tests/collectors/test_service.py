"""A C program with two sessions in two threads, through the command line."""

import argparse
import json
import os
import shlex
import sqlite3
import subprocess

import numpy as np
import pytest

from models import EXAMPLES, REGRESSIONS, ROUGHLY, gaps, write_model
from ort_bisect.candidates.candidate import Needs, Target
from ort_bisect.candidates.installer import open_installer
from ort_bisect.options import Options
from ort_bisect.progress import Notes, Progress
from ort_common.devices import CPU, CUDA
from ort_harness.plan import Plan, SessionChanges
from ort_harness.process import gpu
from ort_harness.process.capture import capture
from ort_harness.process.watching import Limits
from ort_profiles.nsys import find_nsys

MODELS = [REGRESSIONS / "lrn.onnx", REGRESSIONS / "log.onnx"]
GPU_OPTIONS = shlex.split(os.environ.get("ORT_BISECT_TEST_OPTIONS", ""))
needs_gpu = pytest.mark.skipif(not gpu.describe(), reason="no NVIDIA GPU")


@pytest.fixture
def service(product):
    """Linked as against upstream's 1.21.0, whose library is not needed for that."""
    product.write("stub.c", "void OrtGetApiBase(void) {}")
    product.write("versions", "VERS_1.21.0 { OrtGetApiBase; };")
    stub = ["-shared", "-fPIC", "stub.c", "-Wl,--version-script=versions,-soname,libonnxruntime.so.1", "-o", "stub.so"]
    for arguments in (stub, [EXAMPLES / "two_sessions.c", "stub.so", "-pthread", "-o", "service"]):
        subprocess.run(["cc", *arguments], cwd=product.folder, check=True)
    return "./service"


@pytest.mark.wheels
def test_the_slower_session_and_its_operator_are_named(product, service):
    options = [*ROUGHLY, "--python=3.10", "--no-remedies"]
    result = product.json("compare", "1.20.1", "1.21.0", *options, "--", service, 20, *MODELS, status=1)
    assert gaps(result) == [("1.20.1", "1.21.0")]
    assert result["findings"][0]["kind"] == "slower-op"
    assert "LRN in stage lrn" in result["findings"][0]["text"]


def test_its_sessions_and_inputs_are_recorded(product, service, runtime_of):
    (library,) = runtime_of("1.21.0").root.glob("lib/*/site-packages/onnxruntime/capi/libonnxruntime.so*")
    (product.folder / "libonnxruntime.so.1").symlink_to(library)
    recorded = product.json("record", "--out", "out", "--", service, 3, *MODELS, LD_LIBRARY_PATH=str(product.folder))
    assert {stage["name"]: stage["recorded_calls"] for stage in recorded["stages"]} == {"lrn": 3, "log": 3}
    assert "intra_op_num_threads = 1" in (product.folder / "out" / "workload.toml").read_text()
    assert not recorded["notes"]


@pytest.fixture
def gpu_models(product):
    graph = "(float[1536,1536] x) => (float[1536,1536] y) { y = MatMul(x, w) }"
    weights = np.full((1536, 1536), 0.001, np.float32)
    return [str(write_model(product.folder / f"{name}.onnx", graph, w=weights)) for name in ("left", "right")]


@pytest.mark.gpu
@needs_gpu
def test_on_a_gpu_a_lost_provider_leads(product, service, gpu_models):
    commands = {"good": [service, "--cuda", "20", *gpu_models], "bad": [service, "20", *gpu_models]}
    good, bad = (product.write(f"{name}.toml", f"command = {json.dumps(words)}") for name, words in commands.items())
    options = ["-w", good, "--bad-workload", bad, "--device=cuda", "--no-remedies", *GPU_OPTIONS]
    result = product.json("compare", "1.27.0", "1.27.0", *options, status=1)
    print(result["summary"], *(each["text"] for each in result["findings"]), *result["notes"], sep="\n")
    assert result["findings"][0]["kind"] == "provider-fallback"


@pytest.mark.gpu
@needs_gpu
def test_on_a_gpu_both_sessions_are_profiled_and_take_provider_options(product, service, gpu_models, tmp_path):
    parser = argparse.ArgumentParser()
    parser.add_argument("--wheels", action="append", default=[])
    parser.add_argument("--python")
    parser.add_argument("--cuda-libs", default="install")
    options = Options(device="cuda", **vars(parser.parse_known_args(GPU_OPTIONS)[0]))
    with open_installer(options, Progress(), Notes()) as installer:
        (target,) = installer.sources.pythons.for_comparing([installer.sources.candidate("1.27.0")])
        runtime = installer.runtime(Target(target.candidate, target.python, Needs(offers_library=True)))
    changes = SessionChanges(provider_options={CUDA.provider: {"use_tf32": "0"}})
    command = [service, "--cuda", "20", *gpu_models]
    plan = Plan("c", command=command, folder=str(product.folder), session_changes=changes)

    captured = capture(plan, runtime, Limits(120), tmp_path, find_nsys())

    measurement = captured.measurement
    print(measurement.settings, measurement.lacking, captured.nsight_problem)
    assert measurement.providers == {"left": [CUDA.provider, CPU.provider], "right": [CUDA.provider, CPU.provider]}
    assert set(measurement.profiles) == {"left", "right"}
    assert measurement.settings[f"left.{CUDA.provider}.use_tf32"] == "0"
    if find_nsys():
        export = sqlite3.connect(captured.nsight_export)
        ranges = dict(export.execute("select text, count(*) from NVTX_EVENTS group by text"))
        assert (ranges["left"], ranges["right"]) == (20, 20)
        assert export.execute("select count(*) from CUPTI_ACTIVITY_KIND_KERNEL").fetchone()[0] >= 40
