"""Remedies on real wheels. `tests/measure/test_remedies.py` has the search for them."""

import subprocess

import pytest

from models import REGRESSIONS
from ort_common.devices import CPU
from ort_harness.plan import SessionChanges, StagePlan
from ort_harness.process.optimisers import active_optimisers, optimiser_names
from ort_harness.process.watching import Limits
from ort_harness.workload.session_code import as_python
from scratch_repo import ScratchRepo


@pytest.mark.parametrize(
    ("release", "model", "active"),
    [
        ("1.14.0", "conv_silu", "QuickGeluFusion"),
        ("1.17.0", "matmul_bn", "MatMul_BatchNormalization_Fusion"),
        ("1.20.1", "convnet", "ConvActivationFusion"),
    ],
)
def test_a_release_gives_away_the_optimisers_that_touch_a_model(runtime_of, release, model, active):
    stage, runtime = StagePlan("m", str(REGRESSIONS / f"{model}.onnx"), providers=[CPU.provider]), runtime_of(release)
    assert set(active_optimisers([stage], runtime, Limits(60), 60)) - {"NchwcTransformer"} == {active}
    assert "GeluFusion" in optimiser_names(runtime).likely


def test_the_lines_to_paste_run(runtime_of):
    options = {"graph_optimization_level": "ORT_ENABLE_BASIC", "enable_mem_pattern": False, "intra_op_num_threads": 1}
    changes = SessionChanges(options, {"a.b": "0"}, {CPU.provider: {}}, ["MatMul_BatchNormalization_Fusion"])
    lines = as_python(changes, [CPU.provider])
    program = f"import onnxruntime\nmodel = {str(REGRESSIONS / 'matmul_bn.onnx')!r}\n{lines}"
    program += "\nused = session.get_session_options()\nprint(used.enable_mem_pattern, used.graph_optimization_level)"
    printed = subprocess.check_output([runtime_of("1.20.1").python, "-I", "-c", program], text=True)
    assert printed.split() == ["False", "GraphOptimizationLevel.ORT_ENABLE_BASIC"]


def test_a_changed_output_ends_with_its_remedies_and_likeliest_commit(product, tmp_path):
    repo = ScratchRepo(tmp_path / "repo")
    repo.git("tag", "v1.19.2", repo.commit({}))
    for number in range(12):
        repo.commit({f"onnxruntime/core/optimizer/other_{number}.cc": "Work();"}, f"Other work (#{number + 1})")
        if number == 4:
            culprit = repo.commit({"onnxruntime/core/optimizer/folds.h": 'RewriteRule("Pad_Fusion")'}, "Fold (#77)")
    repo.git("tag", "v1.20.0")
    options = ["-w", REGRESSIONS / "pad_avgpool.onnx", "--metric", "output", "--python", "3.10", "--device", "cpu"]
    result = product.json("run", "1.19.2", "1.20.0", *options, "--releases-only", "--repo", repo.folder, remedies=True)

    setting, release = result["remedies"]
    assert (setting["kind"], setting["settings"]) == ("setting", {"disabled_optimizers": ["Pad_Fusion"]})
    assert 'disabled_optimizers=["Pad_Fusion"]' in setting["code"]
    assert (release["kind"], release["release"]) == ("release", "1.21.0")
    assert "The newest for Python 3.10, 1.23.2, is well too" in release["text"]
    likeliest = result["suspects"][0]
    assert (likeliest["commit"], likeliest["pull_requests"], likeliest["confirmed"]) == (culprit, [77], False)
    assert likeliest["weight"] > 0.5
    assert likeliest["lines"][-1] == '+ RewriteRule("Pad_Fusion")'

    # The remedy alone points at that commit.
    for how in ([], ["--evidence", *result["profiles"]]):
        plan = product.json("plan", "1.19.0", "1.20.1", "--device", "cpu", "--repo", repo.folder, *how)
        first = max(plan["commits"], key=lambda each: each["weight"])
        assert first == {key: likeliest[key] for key in first}
    other = product.json(
        "plan", "1.19.2", "1.20.0", *options[2:], "--repo", repo.folder, "-w", REGRESSIONS / "lrn.onnx"
    )
    assert len({each["weight"] for each in other["commits"]}) == 1
