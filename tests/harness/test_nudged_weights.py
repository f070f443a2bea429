import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from models import write_model
from ort_harness.outputs.nudged_weights import save_nudged

GRAPH = "(float[2, 8] x) => (float[2, 8] y) { product = MatMul(x, w) y = Greater(product, bar) }"
WEIGHTS = {name: np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32) for name in ("w", "bar")}


@pytest.mark.parametrize("is_external", [False, True])
def test_only_the_last_bits_of_summed_weights_change_and_only_in_a_copy(tmp_path, is_external):
    path = write_model(tmp_path / "m.onnx", GRAPH, **WEIGHTS)
    onnx.save(onnx.load(path), path, save_as_external_data=is_external, size_threshold=0)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    copy = tmp_path / "copies" / "m.onnx"
    assert save_nudged(path, copy)
    w, bar = map(numpy_helper.to_array, onnx.load(copy).graph.initializer)
    assert np.array_equal(bar, WEIGHTS["bar"]) and np.mean(w != WEIGHTS["w"]) > 0.5
    np.testing.assert_allclose(w, WEIGHTS["w"], rtol=2e-6)
    assert {file: file.read_bytes() for file in before} == before


def test_a_model_without_such_weights_needs_no_experiment(tmp_path):
    path = write_model(tmp_path / "m.onnx", "(float[2] x) => (float[2] y) { y = Neg(x) }")
    assert not save_nudged(path, tmp_path / "copies" / "m.onnx")


def test_equal_scales_stay_equal(tmp_path):
    graph = "(float[2] x) => (float[2] y) { q = QuantizeLinear(x, down) y = DequantizeLinear(q, up) }"
    path = write_model(tmp_path / "m.onnx", graph, down=np.array(0.5, "f"), up=np.array(0.5, "f"))
    assert save_nudged(path, tmp_path / "copy.onnx")
    down, up = map(numpy_helper.to_array, onnx.load(tmp_path / "copy.onnx").graph.initializer)
    assert down == up != 0.5


def test_a_quantised_models_scales_change_no_more_than_other_weights(tmp_path):
    """A larger nudge tips values that rounding does not, and the tolerance then excuses real errors."""
    graph = "(float[2, 8] x) => (float[2, 8] y) { d = DequantizeLinear(q, scales) y = MatMul(x, d) }"
    scales = np.linspace(0.1, 1, 8, dtype=np.float32)
    path = write_model(tmp_path / "m.onnx", graph, q=np.ones((8, 8), np.int8), scales=scales)
    assert save_nudged(path, tmp_path / "copy.onnx")
    nudged = numpy_helper.to_array(onnx.load(tmp_path / "copy.onnx").graph.initializer[1])
    assert 0 < np.abs(nudged / scales - 1).max() < 2e-6
