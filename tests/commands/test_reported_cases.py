"""Models and programs in the shape of public bug reports, on the releases that have those bugs."""

import hashlib
import shutil

import numpy as np
import pytest

from models import REGRESSIONS, gaps, write_model

CASES = REGRESSIONS.parent / "cases"
QUICK = ["--releases-only", "--device=cpu", "--python=3.10"]


def test_a_script_with_two_faults_is_traced_to_the_one_that_lasts(product):
    shutil.copytree(CASES / "two-failures-script", product.folder, dirs_exist_ok=True)
    result = product.json("run", "1.16.0", "1.17.0", *QUICK, "--metric=crash", "--", "python", "app.py")
    assert gaps(result) == [("1.16.3", "1.17.0")]
    assert any(note.startswith("1.16.0 was skipped for another fault") for note in result["notes"])


def test_a_model_that_is_too_new_names_the_first_release_that_runs_it(product):
    refused = product("run", "1.17.1", "1.18.1", *QUICK, "-w", CASES / "ir-too-new.onnx", status=2)
    assert "The first release that runs it is 1.18.0" in refused.stderr


def test_flipped_labels_are_found_and_no_other_output_is_named(product):
    options = ["--releases-only", "--device=cpu", "--metric=output", "-w", CASES / "two-output-changes.onnx"]
    result = product.json("run", "1.25.1", "1.26.0", *options)
    assert [finding["text"].partition(":")[0] for finding in result["findings"]] == [
        "Output 'label' differs",
        "Output 'p' differs",
    ]


@pytest.mark.parametrize(
    ("case", "good", "bad", "place"),
    [
        ("mask-hides-nothing", "1.26.0", "1.27.0", "first in item 4"),
        ("empty-cache", "1.27.0", "1.28.0", "first part at token 2"),
    ],
)
def test_a_change_that_needs_padding_or_a_cache_is_found(product, case, good, bad, place):
    result = product.json(
        "compare", good, bad, "--device=cpu", "--metric=output", "-w", CASES / f"{case}.onnx", status=1
    )
    assert place in result["findings"][0]["text"]


def test_newly_quantised_weights_are_traced_to_their_optimiser(product):
    options = [*QUICK, "--metric=output", "-w", CASES / "weights-quantised.onnx"]
    result = product.json("run", "1.20.1", "1.21.0", *options, remedies=True)
    assert gaps(result) == [("1.20.1", "1.21.0")]
    assert "WeightBiasQuantization" in str(result["remedies"])


@pytest.mark.parametrize("command", ["compare", "trend"])
def test_items_after_a_warm_up_of_zeros_are_compared_while_time_is_the_metric(product, command):
    (product.folder / "data").mkdir()
    for number in range(3):
        np.save(product.folder / "data" / f"{number}.npy", np.full((1, 4, 16, 16), number, np.float32))
    workload = product.write(
        "w.toml", f"seconds = 0.02\n[[stage]]\nmodel = '{REGRESSIONS / 'pad_avgpool.onnx'}'\ndata = 'data'"
    )
    options = ["-w", workload, *QUICK[1:], "--min-effect=900"]
    result = product.json(command, "1.19.2", "1.20.0", *options, status=(0, 1))
    if command == "compare":
        assert result["checks"]["outputs"] == "regression"
    else:
        assert ([each["outputs_differ"] for each in result["candidates"]], result["best"]) == ([False, True], "1.19.2")


def test_a_program_with_too_few_calls_has_no_p99(product):
    write_model(product.folder / "m.onnx", "(float[1] x) => (float[1] y) { y = Neg(x) }")
    code = "import onnxruntime as ort\nsession = ort.InferenceSession('m.onnx')\n"
    product.write("app.py", code + "for _ in range(99): session.run(None, {'x': [1]})")
    refused = product("compare", "1.20.1", "1.20.1", *QUICK[1:], "--metric=p99", "--", "python", "app.py", status=2)
    assert "made under 100 warm calls" in refused.stderr


def test_outputs_that_keep_their_sessions_memory_are_found(product, official_wheel):
    workload = product.write("w.toml", f"[[stage]]\nmodel = '{CASES / 'held-outputs.onnx'}'\nthreads = 1")
    result = product.json("compare", "1.18.1", "1.19.0", *QUICK[1:], "--metric=memory", "-w", workload, status=1)
    assert "outputs keep alive" in result["summary"]
    assert result["settings"]["threads"] == "1"
    wheel, measured = official_wheel("1.19.0"), result["candidates"][-1]
    assert (measured["wheel"], measured["sha256"]) == (wheel.name, hashlib.sha256(wheel.read_bytes()).hexdigest())


def test_equal_models_whose_inputs_are_renamed_and_reordered_agree(product):
    graph = "(float[4] {}, float[4] {}) => (float[4] y) {{ y = Sub({}, b) }}"
    good = write_model(product.folder / "good.onnx", graph.format("x", "b", "x"))
    bad = write_model(product.folder / "bad.onnx", graph.format("b", "input", "input"))
    workloads = ["-w", good, "--bad-workload", bad, "--metric=load", "--min-effect=900"]
    assert product.json("compare", "1.20.1", "1.20.1", *QUICK[1:], *workloads)["findings"] == []


def test_a_release_before_the_oldest_supported_is_refused(product):
    assert "supports 1.12.0 and newer" in product("run", "1.11.1", "1.14.0", "--releases-only", status=2).stderr
