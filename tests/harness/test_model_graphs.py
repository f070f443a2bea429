"""Every reader of models agrees on scopes, constants, functions and external weights."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser
from onnx.reference import ReferenceEvaluator

from models import write_model
from ort_bisect.share.models import randomise_weights
from ort_harness.errors import BadWorkload
from ort_harness.model.external import embed, external_weights
from ort_harness.model.files import read_model
from ort_harness.model.graph import Graph
from ort_harness.model.signature import read_signature
from ort_harness.outputs.first_difference import read_flow
from ort_harness.plan import Plan, StagePlan

BRANCHES = """(bool on, int64[4] rows, int64[4] columns) => (float[4] y) {
    y = If(on) <
        then_branch = a () => (float[4] r) <float[3] table = {1, 2, 3}> { i = Identity(rows)  r = Gather(table, i) },
        else_branch = b () => (float[4] r) <float[5] table = {4, 5, 6, 7, 8}> {
            i = Identity(columns)  r = Gather(table, i) }>
}"""


def input_ranges(plan):
    return {each.name: (each.generated.low, each.generated.high) for each in plan.stages[0].inputs}


def flow_of(path):
    return read_flow(Plan("m", stages=[StagePlan("m", str(path))]), [])


def stored_outside(array, name, **entries):
    tensor = numpy_helper.from_array(array, name)
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    for key, value in {"location": "weights.bin", **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def holding(*weights):
    return helper.make_model(helper.make_graph([], "g", [], [], weights))


def test_branches_that_use_the_same_names_keep_their_own_constants_and_readers(plan_from, tmp_path):
    write_model(tmp_path / "m.onnx", BRANCHES)
    ranges = input_ranges(plan_from('[[stage]]\nmodel = "m.onnx"'))
    assert (ranges["rows"], ranges["columns"]) == ((0, 2), (0, 4))


@pytest.mark.parametrize(("on", "expected"), [(True, 2), (False, 6)])
def test_an_indexed_model_still_computes_the_same(tmp_path, on, expected):
    model = Graph(read_model(write_model(tmp_path / "m.onnx", BRANCHES))).model
    onnx.checker.check_model(model, full_check=True)
    feeds = {"on": np.array(on), "rows": np.full(4, 1), "columns": np.full(4, 2)}
    np.testing.assert_array_equal(ReferenceEvaluator(model).run(None, feeds), [[expected] * 4])


def test_a_loop_does_not_read_the_outer_value_that_its_own_input_hides(tmp_path):
    graph = """(int64 n, bool on, float[2] x) => (float[2] v) {
        y = Loop(n, on, x) <body = b (int64 i, bool go, float[2] v) => (bool again, float[2] u) {
            again = Identity(go)  u = Neg(v) }>
        v = Relu(y) }"""
    assert flow_of(write_model(tmp_path / "m.onnx", graph)).inputs == {"y": [], "v": ["y"]}


def test_a_branch_reads_the_outer_value_that_it_returns(tmp_path):
    graph = """(bool on, float[2] x) => (float[2] y) {
        a = Neg(x)
        y = If(on) <then_branch = t () => (float[2] a) {}, else_branch = e () => (float[2] r) { r = Abs(x) }> }"""
    assert flow_of(write_model(tmp_path / "m.onnx", graph)).inputs["y"] == ["a"]


@pytest.mark.parametrize("constant", ["value = int64[1] {2}", "value_ints = [2]"])
def test_a_constant_counts_however_it_is_written(plan_from, tmp_path, constant):
    graph = f"""(float[9] x, int64[1] end) => (float[3] y) {{
        start = Constant<{constant}>()  y = Slice(x, start, end) }}"""
    write_model(tmp_path / "m.onnx", graph)
    assert input_ranges(plan_from('[[stage]]\nmodel = "m.onnx"'))["end"] == (5, 5)


def test_random_weights_keep_scales_that_are_written_as_plain_numbers(tmp_path):
    graph = """(float[2, 2] x) => (float[2, 4] y) {
        scales = Constant<value_floats = [1.0, 2.0]>()  bias = Constant<value_floats = [3.0, 4.0]>()
        a = Add(x, bias)  y = Resize(a, , scales) }"""
    model = read_model(write_model(tmp_path / "m.onnx", graph))
    randomise_weights(model)
    assert Graph(model).constant("scales") == [1, 2]
    assert not {3, 4} & set(Graph(model).constant("bias"))


def test_the_operators_of_a_function_that_cannot_be_inlined_count(tmp_path):
    model = parser.parse_model("""<ir_version: 8, opset_import: ["": 13, "local": 1]>
        g (float[2] x) => (uint8[2] y) { y = local.F(x) }
        <domain: "local", opset_import: ["": 11, "ai.onnx.contrib": 1]> F (a) => (c) {
            b = ai.onnx.contrib.NegPos(a)  c, scale, zero = DynamicQuantizeLinear(b) }""")
    onnx.save(model, tmp_path / "m.onnx")
    signature = read_signature(tmp_path / "m.onnx")
    assert signature.quantises
    assert "ai.onnx.contrib" in signature.domains


def test_a_sparse_weight_that_is_listed_as_an_input_need_not_be_fed(tmp_path):
    path = write_model(tmp_path / "m.onnx", "(float[4] x, float[4] w) => (float[4] y) { y = Add(x, w) }")
    model, values = read_model(path), numpy_helper.from_array(np.float32([7]), "w")
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([1])), [4])
    )
    onnx.save(model, path)
    assert [tensor.name for tensor in read_signature(path).inputs] == ["x"]


def test_the_missing_weights_of_a_subgraph_are_named(tmp_path):
    model = read_model(path := write_model(tmp_path / "m.onnx", BRANCHES))
    model.graph.node[0].attribute[0].g.initializer[0].CopyFrom(stored_outside(np.ones(3, "float32"), "table"))
    onnx.save(model, path)
    with pytest.raises(BadWorkload, match=r"'weights\.bin', which is missing"):
        read_signature(path)


@pytest.mark.parametrize(("dtype", "content"), [("int16", b"234567"), ("int4", b"23")])
def test_a_weight_of_unstated_length_ends_where_its_shape_does(tmp_path, dtype, content):
    (tmp_path / "weights.bin").write_bytes(b"0123456789")
    model = holding(stored_outside(np.zeros(3, dtype), "w", offset=2))
    embed(external_weights(model), tmp_path)
    assert model.graph.initializer[0].raw_data == content


@pytest.mark.parametrize(
    ("entries", "message"),
    [({"length": 12}, "is cut off"), ({"offset": "end"}, "no valid place"), ({"location": "gone"}, "cannot read")],
)
def test_weights_that_cannot_be_read_whole_are_refused(tmp_path, entries, message):
    (tmp_path / "weights.bin").write_bytes(b"0123456789")
    with pytest.raises(BadWorkload, match=message):
        embed(external_weights(holding(stored_outside(np.zeros(3, "float32"), "w", **entries))), tmp_path)


@pytest.mark.parametrize(("content", "message"), [(None, "cannot read"), (b"", "not an ONNX"), (b"0000ORTM", "edited")])
def test_a_model_to_edit_is_checked_like_any_other(tmp_path, content, message):
    if content is not None:
        (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(BadWorkload, match=message):
        flow_of(tmp_path / "m.onnx")
