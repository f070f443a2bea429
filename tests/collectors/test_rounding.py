"""One measurement gives each output its tolerance, however its model is run and loaded."""

import subprocess

import numpy as np
import pytest

from models import write_model
from ort_bisect.measure.rounding import tolerances_of
from ort_harness.outputs.comparing import MOST_ROUNDING, output_changes

pytestmark = pytest.mark.wheels

TO_ORT_FORMAT = """
import sys, onnxruntime as ort
options = ort.SessionOptions()
options.optimized_model_filepath = sys.argv[2]
ort.InferenceSession(sys.argv[1], options)
"""


def write_cancelling(path, *, reorder=False, gain=1):
    """Its sums lose digits where their terms cancel."""
    small, large = np.random.default_rng(0).normal(size=(2, 64, 200))
    halves = [small + 3000 * large, -3000 * large]
    graph = "(float[1, 64] x) => (float[1, 200] y) { twice = Concat<axis = 1>(x, x) sum = MatMul(twice, w)"
    weights = np.float32(np.vstack(halves[::-1] if reorder else halves))
    write_model(path, graph + " y = Mul(sum, gain) }", w=weights, gain=np.float32([gain]))


def write_quantising(path, *, reorder=False, gain=1):
    """Its only float weights are scales. Each layer spreads a value that tips into the next step."""
    layers = "".join(
        f"q{n}, s{n}, z{n} = DynamicQuantizeLinear(h{n}) i{n} = MatMulInteger(q{n}, w, z{n}) "
        f"f{n} = Cast<to = 1>(i{n}) b{n} = Mul(s{n}, scale) m{n} = Mul(f{n}, b{n}) h{n + 1} = Tanh(m{n}) "
        for n in range(12)
    )
    graph = f"(float[1, 64] x) => (float[256, 64] y) {{ h0 = Mul(x, rows) {layers} y = Mul(h12, gain) }}"
    random = np.random.default_rng(0)
    rows = random.normal(0, 0.1 + (1e-7 if reorder else 0), (256, 64)).astype(np.float32)
    weights = random.integers(-63, 64, (64, 64), np.int8)
    write_model(path, graph, w=weights, rows=rows, scale=np.array(0.005, np.float32), gain=np.float32([gain]))


@pytest.mark.parametrize(
    ("write", "form", "wrong_gain"),
    [
        (write_cancelling, "ort", 1.015),
        (write_cancelling, "in memory", 1.015),
        (write_quantising, "onnx", 1.5),
        (write_quantising, "in memory", 1.5),
    ],
)
def test_rounding_passes_and_a_change_does_not(collector, tmp_path, write, wrong_gain, form):
    if form == "in memory" and collector.kind == "runner":
        pytest.skip("a workload loads files")
    # Too deep for the file of a model in memory to be found.
    (folder := tmp_path / "kept" / "elsewhere").mkdir(parents=True)
    model = folder / ("model.ort" if form == "ort" else "model.onnx")

    def measured(**changes):
        write(folder / "model.onnx", **changes)
        if form == "ort":
            command = [collector.runtime.python, "-c", TO_ORT_FORMAT, folder / "model.onnx", model]
            subprocess.run(command, check=True, capture_output=True)
        plan = collector.plan(str(model), from_memory=form == "in memory")
        return plan, collector.outputs(plan)

    plan, first = measured()
    content = model.read_bytes()
    tolerances = tolerances_of(plan, first, collector.outputs)
    assert model.read_bytes() == content

    def is_a_change(outputs, tolerances):
        return output_changes(first.outputs, outputs, measured=tolerances)[0].beyond_rounding

    rounded = measured(reorder=True)[1].outputs
    assert is_a_change(rounded, {}) and not is_a_change(rounded, tolerances)
    assert is_a_change(measured(gain=wrong_gain)[1].outputs, tolerances)


@pytest.mark.parametrize("collector", ["runner"], indirect=True)
def test_weights_that_are_newly_quantised_are_a_change(collector, tmp_path, runtime_of):
    """From 1.21 on, an optimiser rounds this model's float weights. No value moves by more than two steps."""
    graph = """(float[1, 8, 16, 16] x) => (float[1, 8, 16, 16] y) {
        q = QuantizeLinear(x, fine, zero) d = DequantizeLinear(q, fine, zero) c = Conv<pads = [1, 1, 1, 1]>(d, w, b)
        r = QuantizeLinear(c, step, middle) y = DequantizeLinear(r, step, middle) }"""
    weights = np.random.default_rng(0).uniform(-0.3, 0.3, (8, 8, 3, 3)).astype(np.float32)
    # Inputs stay below 128. On a processor without VNNI, larger ones would saturate the sums.
    numbers = {"fine": np.float32(1 / 127), "step": np.float32(0.03), "zero": np.uint8(0), "middle": np.uint8(128)}
    arrays = {name: np.array(number) for name, number in numbers.items()}
    write_model(tmp_path / "model.onnx", graph, w=weights, b=weights[0, :, 0, 0], **arrays)
    plan = collector.workload(tmp_path / "model.onnx")
    new = collector.outputs(plan)
    collector.runtime = runtime_of("1.20.1")
    old = collector.outputs(plan)
    (change,) = output_changes(old.outputs, new.outputs, measured=tolerances_of(plan, old, collector.outputs))
    assert change.beyond_rounding and MOST_ROUNDING < change.figures["max"] < 0.1


@pytest.mark.parametrize("collector", ["runner"], indirect=True)
def test_an_output_that_moves_by_itself_gets_no_tolerance(collector, tmp_path):
    write_quantising(tmp_path / "model.onnx")
    (tmp_path / "dice.py").write_text("import numpy as np\ndef roll(_): return np.float32(np.random.rand(1, 64))")
    (tmp_path / "w.toml").write_text('[[stage]]\nfunction = "dice.py:roll"\n[[stage]]\nmodel = "model.onnx"')
    plan = collector.workload(tmp_path / "w.toml")
    assert tolerances_of(plan, collector.outputs(plan), collector.outputs) == {}
