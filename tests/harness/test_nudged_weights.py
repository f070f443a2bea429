import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from models import write_model
from ort_harness.outputs.nudged_weights import with_nudged_weights
from ort_harness.plan import Plan, StagePlan

GRAPH = "(float[2, 8] x) => (float[2, 8] y) { product = MatMul(x, w) y = Greater(product, bar) }"
WEIGHTS = {name: np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32) for name in ("w", "bar")}


def nudged(path, folder):
    return with_nudged_weights(Plan("p", stages=[StagePlan("s", str(path))]), [str(path)], folder)


@pytest.mark.parametrize("is_external", [False, True])
def test_only_the_last_bits_of_summed_weights_change_and_only_in_a_copy(tmp_path, is_external):
    path = write_model(tmp_path / "m.onnx", GRAPH, **WEIGHTS)
    onnx.save(onnx.load(path), path, save_as_external_data=is_external, size_threshold=0)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    (stage,) = nudged(path, tmp_path / "copies").stages
    w, bar = map(numpy_helper.to_array, onnx.load(stage.model).graph.initializer)
    assert np.array_equal(bar, WEIGHTS["bar"]) and np.mean(w != WEIGHTS["w"]) > 0.5
    np.testing.assert_allclose(w, WEIGHTS["w"], rtol=2e-6)
    assert {file: file.read_bytes() for file in before} == before


def test_a_model_without_such_weights_needs_no_experiment(tmp_path):
    path = write_model(tmp_path / "m.onnx", "(float[2] x) => (float[2] y) { y = Neg(x) }")
    assert nudged(path, tmp_path / "copies") is None
