"""From profiles back to the model's nodes, with the names that ONNX Runtime gives to fused ones."""

from types import SimpleNamespace

import numpy as np
import pytest

from models import write_model
from ort_bisect.shrink import leads
from ort_bisect.shrink.whole import Whole
from ort_harness.plan import InputPlan, Plan, StagePlan
from ort_harness.workload.loading import Overrides, load_plan
from ort_profiles.findings.side import Cost, Node
from ort_profiles.records import Finding, Row

UNFUSED = {"node_0": "Neg", "node_1": "Sigmoid", "node_2": "Mul", "node_3": "Abs", "node_4": "MatMul", "node_5": "Relu"}
FUSED = {"node_0": "Neg", "QuickGelu": "QuickGelu", "node_3": "Abs", "fused node_4": "FusedMatMul"}


@pytest.fixture
def whole(tmp_path):
    graph = """(float[2, 2] x) => (float[2, 2] y) {
        a = Neg(x)  b = Sigmoid(a)  c = Mul(a, b)  d = Abs(c)  e = MatMul(d, d)  y = Relu(e) }"""
    stage = StagePlan("m", str(write_model(tmp_path / "m.onnx", graph)), inputs=[InputPlan("x")], outputs=["y"])
    return Whole(Plan("m", stages=[stage]), tmp_path, lambda *_: [], verbatim=False)


def profile(operators):
    """Each node takes longer than the one before."""
    costs = (Cost(np.array([1.0 + place]), 1) for place in range(len(operators)))
    return SimpleNamespace(nodes={"stage1": [Node(*each, "CPU", None, next(costs)) for each in operators.items()]})


def slower(operator):
    return Finding("slower-op", operator, "")


def changed(added, removed):
    return Finding("graph-changed", "", "", share=0.9, figures={"added": added, "removed": removed})


@pytest.mark.parametrize(
    ("cause", "good", "bad", "guesses"),
    [
        (slower("Abs"), UNFUSED, UNFUSED, [{3}]),
        (slower("QuickGelu"), FUSED, FUSED, [{1, 2}]),
        (slower("FusedMatMul"), FUSED, FUSED, [{4}, {4, 5}]),
        (changed(["QuickGelu"], ["Sigmoid", "Mul"]), UNFUSED, FUSED, [{1, 2}]),
        (changed(["Sigmoid", "Mul"], ["QuickGelu"]), FUSED, UNFUSED, [{1, 2}, {2}]),
    ],
)
def test_a_finding_leads_to_the_nodes_that_its_operator_was_made_from(whole, cause, good, bad, guesses):
    found = leads.from_slowdown(whole, cause, profile(good), profile(bad))
    assert (found.guesses, found.is_located) == (guesses, True)


def test_without_an_operator_the_heaviest_nodes_are_guessed(whole):
    found = leads.from_slowdown(whole, Finding("lost-parallelism", "", ""), profile(UNFUSED), profile(UNFUSED))
    assert (found.guesses, found.is_located) == ([{5}, {4, 5}], False)


@pytest.mark.parametrize(("upload", "is_between"), [(3.2, True), (6.2, False)])
def test_a_noisy_upload_does_not_hide_a_loss_between_stages(upload, is_between):
    rows = [
        Row("end to end", "ns", 5.3, 8.7, 1.64, (1.5, 1.8), alone=False),
        Row("copy, alone", "ns", 3.0, upload, upload / 3, (upload / 5, upload / 1.8), alone=True),
        Row("infer, alone", "ns", 5.0, 5.0, 1, (0.98, 1.02), alone=True),
    ]
    assert leads.is_lost_between_stages(rows) == is_between


def test_lost_overlap_on_a_gpu_leads_to_the_upload_beside_the_heaviest_kernels(tmp_path):
    (tmp_path / "copy").mkdir()
    plan = load_plan(None, Overrides(device="cuda"), builtin_folder=tmp_path, scratch=tmp_path)
    whole = Whole(plan, tmp_path / "copy", lambda *_: [], verbatim=False)
    guesses = leads.between_stages(whole, [3.0, 0.1, 5.0], None).guesses
    names = [[whole.origin(node).name for node in sorted(guess)] for guess in guesses]
    assert names[:2] == [["cast", "conv1"], ["cast", "conv1", "relu1", "conv2"]]
    assert {whole.origin(node).stage for node in guesses[-1]} == {"copy", "infer"}


def test_an_error_leads_to_the_node_that_it_names(whole):
    assert leads.from_failure(whole, "while running Abs node. Name:'node_3' Status Message: no").guesses == [{3}]
    assert not leads.from_failure(whole, "died of SIGSEGV in node_77.cc").guesses


def test_a_cut_in_which_another_operator_leads_has_another_regression():
    assert leads.is_same_cause(slower("LRN"), [Finding("changed-setting", "threads", ""), slower("LRN")])
    assert not leads.is_same_cause(slower("LRN"), [slower("PRelu"), slower("LRN")])
    assert not leads.is_same_cause(slower("LRN"), [])
