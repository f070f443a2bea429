"""`compare`, and the examples that need no GPU."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from models import EXAMPLES, REGRESSIONS, ROUGHLY, brief_workload, gaps, write_model
from ort_bisect import api


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = shutil.copytree(EXAMPLES, tmp_path_factory.mktemp("examples"), dirs_exist_ok=True)
    subprocess.run([sys.executable, folder / "make_models.py"], check=True)
    return folder


def kinds(result):
    return [finding["kind"] for finding in result["findings"]]


@pytest.mark.parametrize("metric", ["time", "p99"])
def test_the_exit_status_gates_on_a_regression(product, official_wheel, metric):
    options = ["-w", brief_workload(product.folder, "layernorm"), *ROUGHLY, "--metric", metric]
    old, new = official_wheel("1.26.0", (3, 12)), official_wheel("1.27.0", (3, 12))
    result = product.json("compare", old, new, *options, status=1)
    assert (result["verdict"], gaps(result)) == ("regression", [(old.name, new.name)])


@pytest.mark.wheels
def test_the_python_api_reports_an_improvement_in_load_time(tmp_path):
    options = api.Options(
        workload=REGRESSIONS / "const_expand.onnx", metric="load", python="3.12", device="cpu", db=tmp_path / "a.db"
    )
    outcome = api.compare("1.23.2", "1.24.1", options=options)
    assert (outcome.verdict, outcome.exit_status) == ("improvement", 0)
    with api.Store.open(options.db) as store:
        assert store.rows("SELECT verdict FROM run WHERE id = ?", outcome.run) == [{"verdict": "improvement"}]


def test_a_wrong_answer_is_a_regression_however_fast(product):
    options = ["-w", brief_workload(product.folder, "pad_avgpool"), "--device=cpu", "--min-effect=500", "--python=3.10"]
    result = product.json("compare", "1.19.2", "1.20.0", *options, status=1)
    (figures,) = [finding["figures"] for finding in result["findings"] if finding["kind"] == "output-changed"]
    assert (figures["op_type"], figures["fused_with"]) == ("AveragePool", ["Pad"])
    assert 0.9 < figures["cosine"] < 0.999


def test_a_crash_is_not_taken_for_a_slowdown(product):
    arguments = ["compare", "1.16.3", "1.17.0", "-w", REGRESSIONS / "matmul_bn.onnx", *ROUGHLY, "--python", "3.10"]
    assert "stage 'matmul_bn' raised" in product(*arguments, status=2).stderr


@pytest.fixture
def against_dense(product, examples):
    def compare(name, *options):
        workloads = ["-w", examples / "dense.toml", "--bad-workload", examples / f"dense-{name}.toml"]
        options = options or ["--min-effect", "1000"]
        return product.json(
            "compare", "1.20.1", "1.20.1", *workloads, "--device=cpu", "--python=3.10", *options, status=(0, 1, 3)
        )

    return compare


def test_compare_measures_a_silent_fallback_and_run_refuses_it(product, examples, against_dense):
    assert kinds(against_dense("fallback"))[0] == "provider-fallback"
    refused = product(
        "run", "1.20.1", "1.21.0", "-w", examples / "dense-fallback.toml", *ROUGHLY, "--python=3.10", status=4
    )
    assert "did not get CUDAExecutionProvider" in refused.stderr


def test_one_thread_shows_as_a_setting(against_dense):
    assert any(
        "thread" in f["subject"] for f in against_dense("one-thread")["findings"] if f["kind"] == "changed-setting"
    )


def test_quantisation_shows_in_the_graph_and_the_outputs(against_dense):
    result = against_dense("int8", "--metric", "output")
    assert (result["verdict"], kinds(result)[:2]) == ("regression", ["output-changed", "graph-changed"])
    figures = result["findings"][0]["figures"]
    assert figures["max"] > figures["mean"] > figures["median"] > 0


def test_outputs_agree_with_and_without_io_binding(against_dense):
    result = against_dense("no-binding", "--metric", "output")
    assert (result["verdict"], [f["subject"] for f in result["findings"]]) == ("none", ["io_binding"])


def test_outputs_that_change_by_themselves_are_no_regression_and_no_pass(product):
    product.write("dice.py", "import numpy\ndef roll(inputs): return numpy.random.rand(3)")
    workload = product.write("w.toml", 'seconds = 0.02\n[[stage]]\nfunction = "dice.py:roll"')
    result = product.json(
        "compare", "1.20.1", "1.20.1", "-w", workload, "--device=cpu", "--python=3.10", "--min-effect=900", status=3
    )
    assert (result["verdict"], result["checks"]["speed"]) == ("inconclusive", "none")
    assert "change from run to run" in " ".join(result["notes"])


@pytest.mark.parametrize(("cancelling", "scale", "verdict"), [(3000, 1, "none"), (0, 1.003, "regression")])
def test_the_bar_for_rounding_is_measured_on_the_model(product, cancelling, scale, verdict):
    """Both second models are 1e-3 or so off. One only adds in another order, and loses digits where terms cancel."""
    small, large = np.random.default_rng(0).normal(size=(2, 64, 200))
    weights = np.float32([small + cancelling * large, -cancelling * large])
    for name, halves in (("a", weights), ("b", weights[::-1] * np.float32(scale))):
        graph = "(float[8, 64] x) => (float[8, 200] y) { twice = Concat<axis = 1>(x, x) y = MatMul(twice, w) }"
        write_model(product.folder / f"{name}.onnx", graph, w=np.vstack(halves))
    options = ["-w", "a.onnx", "--bad-workload", "b.onnx", "--metric=output", "--device=cpu", "--python=3.10"]
    result = product.json("compare", "1.21.0", "1.21.0", *options, "--no-remedies", status=int(verdict != "none"))
    assert result["verdict"] == verdict
    assert verdict != "none" or re.search(r"Within rounding.* max 0\.00[1-9]", " ".join(result["notes"]))
