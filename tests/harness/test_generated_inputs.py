"""What is generated for an input follows from what the model does with it."""

from collections import Counter
from dataclasses import asdict

import numpy as np
import pytest

from models import write_model
from ort_bisect.cli import values
from ort_bisect.share.workload_file import workload_toml
from ort_harness.errors import BadWorkload
from ort_harness.inputs.wording import advice_on_failure, describe_inputs
from ort_harness.plan import Drawn
from ort_harness.runner.pipeline.sizes import SIZES_IN_A_PASS, draw_sizes
from ort_harness.workload.loading import Overrides, load_plan

WEIGHTS = {
    "table": np.zeros((50, 2), np.float32),
    "kernel": np.zeros((4, 1, 9), np.float32),
    "zero": np.array(0),
    "one": np.array(1),
    "axis": np.array([1]),
}
SPEECH = """(int64[batch,phonemes] input, int64[batch] sizes, float[3] scales) => (float[?,?,?] y, bool[?,?] mask) {
    e = Gather(table, input)  s = Gather(scales, one)  y = Mul(e, s)
    longest = ReduceMax<keepdims=0>(sizes)  steps = Range(zero, longest, one)
    column = Unsqueeze(sizes, axis)  mask = Less(steps, column) }"""
DECODER = """(int64[batch,seq] input_ids, int64[batch,total_sequence_length] attention_mask,
    int64[batch,seq] position_ids, float[batch,2,past_sequence_length,4] key) => (float[?,?,?] y) {
    y = Gather(table, position_ids) }"""


@pytest.fixture
def plan_of(tmp_path):
    def load(graph, **overrides):
        path = write_model(tmp_path / "m.onnx", graph, **WEIGHTS)
        return load_plan(path, Overrides(**overrides), builtin_folder=tmp_path, scratch=tmp_path)

    return load


def fed(plan):
    return [line.partition(": ")[2].partition(" (")[0] for line in describe_inputs(plan) if line.startswith("m.")]


@pytest.mark.parametrize(
    ("graph", "last_input"),
    [
        ("(float[N,6] x, int64[3] p) => (float[N,3,2] y) { y = Reshape(x, p) }", "int64 3 = 1,3,2"),
        ("(float[2,1,3] x, int64[1] p) => (float[2,3] y) { y = Squeeze(x, p) }", "int64 1 = 1"),
        ("(float[2,5,3] x, int64[1] p) => (float[2,1,3] y) { y = ReduceSum(x, p) }", "int64 1 = 1"),
        ("(float[2,3] x, int64[2] p) => (float[4,9] y) { y = Tile(x, p) }", "int64 2 = 2,3"),
        ("(float[2,3] x, int64[4] p) => (float[2,8] y) { y = Pad(x, p) }", "int64 4 = 0,2,0,3"),
        ("(float[1,4] x, float[2] p) => (float[1,12] y) { y = Resize(x, , p) }", "float32 2 = 1,3"),
        ("(float[4] x, int64[1] p) => (float[?] y, int64[?] i) { y, i = TopK(x, p) }", "int64 1 = 4"),
        ("(float[N,7] x, int32[9] p) => (float[?,?] y) { r = Relu(x) y = Gather<axis=1>(r, p) }", "int32 9 in [0, 6]"),
        ("(int32[9] x, int32[9] p) => (int32[9] y) { y = Div(x, p) }", "int32 9 in [1, 10]"),
        ("(float[9] x, float p) => (float[9] y) { y = Div(x, p) }", "float32 scalar = 1"),
        ("(float[9] p) => (float[9] y) { f = Identity(p) y = Log(f) }", "float32 9 in [0.1, 10]"),
        ("(float[3] x, float[3] p) => (float[3] y) { y = Mul(x, p) }", "float32 3 in [-1, 1]"),
        ("(float[N,K] p) => (float[N,2] y) { y = MatMul(p, table) }", "float32 1x50 in [-1, 1]"),
        ("(float[N,T] p) => (float[] y) { u = Unsqueeze(p, axis) y = Conv(u, kernel) }", "float32 1x16000 in [-1, 1]"),
        ("(float[N,T] x, int64 sr) => (float[N,T] y) { y = Relu(x) }", "int64 scalar = 16000"),
    ],
    ids=lambda value: value.rpartition("= ")[2],
)
def test_an_input_suits_the_operator_that_reads_it(plan_of, graph, last_input):
    assert fed(plan_of(graph))[-1] == last_input


def test_lengths_follow_the_input_that_they_measure(plan_of):
    assert fed(plan_of(SPEECH)) == ["int64 1x128 in [0, 49]", "int64 1 = 128", "float32 3 = 1"]
    assert fed(plan_of(SPEECH, shapes={"input": [2, "16:64"]}))[:2] == ["int64 2x16:64 in [0, 49]", "int64 2 = 16:64"]


def test_a_decoders_mask_and_positions_count_its_cache(plan_of):
    plan = plan_of(DECODER, shapes={"seq": ["1:8"], "past_sequence_length": [20]})
    assert fed(plan)[1:3] == ["int64 1x21:28 = 1", "int64 1x1:8 from 20 up"]
    assert len({each.generated.sizes[1].draw for each in plan.stages[0].inputs[:3]}) == 1


def test_a_value_that_cannot_be_known_is_asked_for(plan_of):
    graph = "(float[6] x, int64[2] to) => (float[?,?] y) { y = Reshape(x, to) }"
    with pytest.raises(BadWorkload, match=r"decides a shape.* --value to=N,N"):
        plan_of(graph)
    assert fed(plan_of(graph, values={"to": "[3, -1]"}))[1] == "int64 2 = 3,-1"
    with pytest.raises(BadWorkload, match="decides a count"):
        plan_of("(int64 n) => (int64[?] y) { twice = Add(n, n) y = Range(zero, twice, one) }")
    for wrong, message in [("1,2,3", "do not fill"), ("a,b", "takes numbers"), ("1.5,4", "whole numbers")]:
        with pytest.raises(BadWorkload, match=message):
            plan_of(graph, values={"to": wrong})


def test_given_data_stays_out_of_the_plan_but_settings_stay_in(plan_of):
    ids, lengths, scales = plan_of(SPEECH, values={"input": "7,8,9,10", "scales": "0.5,1,2"}).stages[0].inputs
    assert (ids.generated, np.load(ids.file).tolist()) == (None, [[7, 8, 9, 10]])
    assert (lengths.generated.low, scales.generated.values) == (4, [0.5, 1, 2])


def test_a_failed_guess_names_the_option(plan_of):
    graph, error = "(float[N,T] x) => (float[N,T] y) { y = Relu(x) }", "stage 'm' raised: while running Relu node"
    assert "x=1x128 was a guess: give the right one with --shape" in advice_on_failure(plan_of(graph), error)
    assert "--shape" not in advice_on_failure(plan_of(graph, shapes={"x": [1, 2]}), error)
    assert advice_on_failure(plan_of(graph), "stage 'm' raised: Load model failed: Unsupported IR version") is None


def test_every_pass_of_drawn_sizes_costs_alike():
    sizes = draw_sizes(asdict(Drawn(16, 256, 1, 0)), 1024, few=False)
    assert (sizes.min(), sizes.max()) == (16, 256)
    assert len(set(sizes[:24])) > 20
    assert np.ptp(sizes.reshape(-1, SIZES_IN_A_PASS).mean(axis=1)) < 1
    assert Counter(draw_sizes(asdict(Drawn(32, 128, 32, 1)), 1024, few=False)) == dict.fromkeys([32, 64, 96, 128], 256)
    assert len(set(draw_sizes(asdict(Drawn(16, 256, 1, 0)), 1024, few=True))) == SIZES_IN_A_PASS


def test_height_and_width_are_drawn_apart_and_equal_ranges_of_two_inputs_together(plan_of):
    graph = "(float[?,?] a, float[?,?] b) => (float[?,?] y) { y = Add(a, b) }"
    a, b = plan_of(graph, shapes={"a": ["2:9", "2:9"], "b": ["2:9", "2:9"]}).stages[0].inputs
    assert a.generated.sizes == b.generated.sizes
    assert a.generated.sizes[0] != a.generated.sizes[1]


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("seq=16:256", {"seq": ["16:256"]}),
        ("x=1x3x32:64:16x8, n = 2..4", {"x": [1, 3, "32:64:16", 8], "n": ["2:4"]}),
        ("input:0=[1, 16:32]", {"input:0": [1, "16:32"]}),
        ("input:0:1x3", {"input:0": [1, 3]}),
        ("input:1x3", {"input": [1, 3]}),
    ],
)
def test_shapes_are_read_as_people_type_them(typed, read):
    assert values.shapes(None, None, (typed,)) == read


@pytest.mark.parametrize(
    ("graph", "shapes"),
    [
        (SPEECH, {"phonemes": ["8:64:8"], "batch": ["1:4"]}),
        (SPEECH, {"phonemes": [16]}),
        (DECODER, {"seq": ["1:8"], "past_sequence_length": [20]}),
        (DECODER, {"past_sequence_length": ["4:9"]}),
        (DECODER, {"batch": [3]}),
    ],
)
def test_a_plan_that_is_written_back_feeds_the_same(plan_of, plan_from, graph, shapes):
    plan = plan_of(graph, shapes=shapes)
    again = plan_from(workload_toml(plan))
    for first, second in zip(plan.stages[0].inputs, again.stages[0].inputs, strict=True):
        assert (second.generated, second.variants) == (first.generated, first.variants)
