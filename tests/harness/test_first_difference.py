"""The search on simulated graphs, the figures of a changed output, and inner tensors on a real wheel."""

import random

import numpy as np
import onnx
import pytest

from models import write_model
from ort_harness.effort import OUTPUTS_EFFORT
from ort_harness.model.copies import without_weights
from ort_harness.outputs.comparing import HALF_PRECISION_TOLERANCE, Output, output_changes
from ort_harness.outputs.first_difference import MOST_AT_ONCE, Flow, Maker, Seen, first_difference, read_flow
from ort_harness.outputs.similarity import describe, similarity
from ort_harness.plan import Plan
from ort_harness.process.measure import measure
from ort_harness.process.tensor_values import values_at
from ort_harness.process.watching import Limits


def residual_network(length, seed):
    """A chain with skip connections, and side branches that prepare weights."""
    chance, inputs = random.Random(seed), {"t0": []}
    for number in range(1, length):
        inputs[f"t{number}"] = [f"t{number - 1}"]
        if chance.random() < 0.3:
            inputs[f"w{number}"] = []
            inputs[f"t{number}"].append(f"w{number}")
        elif number > 9 and number % 10 == 0:
            inputs[f"t{number}"].append(f"t{number - 10}")
    return Flow({name: Maker("model", name, "Op", name, read) for name, read in inputs.items()})


class Faulty:
    """Each fault makes a tensor wrong, unless one of the tensors that its fusion swallows is exposed."""

    def __init__(self, flow, faults):
        self.flow, self.faults, self.probes = flow, faults, []

    def __call__(self, exposed, followed):
        self.probes.append(exposed)
        shown = {*exposed, followed}
        active = [name for name, swallowed in self.faults.items() if shown.isdisjoint(swallowed)]
        differing = {name for name in shown if self.flow.with_ancestors([name]) & self.flow.only(active)}
        cured = self.flow.only(self.faults.keys() - set(active))
        return Seen(differing, shown - differing, bool(cured & self.flow.with_ancestors([followed])))


@pytest.mark.parametrize("seed", range(10))
def test_a_wrong_kernel_among_500_nodes_is_found_in_a_few_probes(seed):
    flow = residual_network(400, seed)
    wrong = random.Random(seed).choice(flow.order)
    probe = Faulty(flow, {wrong: ()})
    found = first_difference(flow, "t399", probe)
    assert (found.maker.node, found.fused_with) == (wrong, ())
    assert len(probe.probes) <= 4
    assert max(map(len, probe.probes)) <= MOST_AT_ONCE


@pytest.mark.parametrize("seed", range(10))
def test_the_first_of_many_wrong_fusions_is_found_though_exposing_cures_them(seed):
    flow, first = residual_network(400, seed), 12 + 7 * seed
    faults = {f"t{last}": [f"t{last - 1}", f"t{last - 2}"] for last in range(first, 400, 60)}
    found = first_difference(flow, "t399", Faulty(flow, faults))
    assert found.maker.node == f"t{first}"
    assert f"t{first - 1}" in [maker.node for maker in found.fused_with]


def test_no_node_is_named_where_nothing_exposed_runs():
    assert first_difference(residual_network(50, 0), "t49", lambda exposed, followed: Seen()) is None


def test_a_difference_that_never_comes_back_is_blamed_on_no_fusion():
    flow = residual_network(50, 0)
    assert first_difference(flow, "t49", Faulty(flow, {})) is None


def test_a_flow_crosses_stages_and_sees_what_branches_read(plan_from, tmp_path):
    write_model(tmp_path / "a.onnx", "(float[2] x) => (float[2] y) { y = Relu(x) }")
    branch = "g () => (float[2] r) { r = Neg(n) }"
    graph = (
        f"(float[2] y) => (float[2] z) {{ n = Abs(y)  z = If <then_branch = {branch}, else_branch = {branch}> (c) }}"
    )
    write_model(tmp_path / "b.onnx", graph, c=np.array(True))
    flow = read_flow(plan_from('[[stage]]\nmodel = "a.onnx"\n[[stage]]\nmodel = "b.onnx"'), [])
    assert flow.inputs == {"a.y": [], "b.n": ["a.y"], "b.z": ["b.n"]}


def test_inner_values_come_from_a_model_with_external_weights(plan_from, runtime_of, tmp_path):
    weight = np.arange(2048, dtype=np.float32)
    path = write_model(
        tmp_path / "m.onnx", "(float[2048] x) => (float[2048] y) { s = Add(x, w)  y = Neg(s) }", w=weight
    )
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights.bin")
    plan, runtime = plan_from('[[stage]]\nmodel = "m.onnx"'), runtime_of("1.20.1")
    one, other = values_at(plan, "m", ["x", "s", "y"], runtime, Limits(60), items=2)
    assert np.array_equal(one["s"], one["x"] + weight)
    assert np.array_equal(other["y"], -other["s"])
    assert not np.array_equal(one["x"], other["x"])

    weightless = Plan("weightless", stages=[without_weights(plan.stages[0], tmp_path)])
    outputs = measure(weightless, runtime, OUTPUTS_EFFORT, Limits(60), inspect=True).outputs
    assert np.array_equal(outputs["y"].items[0], -one["x"])


def figures(old, new):
    return similarity(*(Output([np.array(each)]) for each in (old, new)))


def test_scores_get_cosine_similarity_and_top_1_agreement():
    found = figures([[1.0, 0.0], [0.0, 1.0]], [[1.0, 0.0], [1.0, 0.0]])
    assert describe(found) == "Cosine similarity 0.500000, top-1 agreement 1 of 2, largest absolute difference 1."


def test_figures_that_would_mean_nothing_are_left_out():
    assert "top1" not in figures(np.ones((1, 3, 4, 4)), np.zeros((1, 3, 4, 4)) + 2)
    assert figures(np.eye(3).reshape(3, 3, 1, 1), np.eye(3).reshape(3, 3, 1, 1) * 2)["rows"] == 3
    assert "cosine" not in figures([0.0, 0.0], [np.nan, 1.0])
    assert figures([1, 2, 3, 4], [1, 2, 3, 9]) == {"equal": 0.75, "values": 4}
    assert figures([1.0], [1.0, 2.0]) == {}


def test_a_float8_value_that_tips_by_a_step_is_rounding():
    old = np.ones(1000, np.float32)
    tipped, moved = (np.where(np.arange(1000) < count, 1.125, old) for count in (2, 500))
    changes = (
        output_changes({"y": Output([old])}, {"y": Output([new])}, floor=HALF_PRECISION_TOLERANCE)
        for new in (tipped, moved)
    )
    assert [change.beyond_rounding for (change,) in changes] == [False, True]
