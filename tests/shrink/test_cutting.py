"""Cuts are checked with ONNX's reference runtime, which also stands in for the good candidate."""

import tomllib

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser
from onnx.reference import ReferenceEvaluator

from ort_bisect.shrink.contents import describe_model, what_it_gives_away
from ort_bisect.shrink.piece import Piece
from ort_bisect.shrink.subgraphs import open_subgraphs
from ort_bisect.shrink.whole import NodeOrigin, Whole
from ort_harness.workload.loading import Overrides, load_plan

X = np.float32([[1, -2, 3], [-4, 5, 6]])
WEIGHTS = {"secret_w": np.full((3, 3), 0.5, "float32"), "secret_unused": np.full((3, 3), 777, "float32")}
LAYERS = """(float[secret_n, 3] secret_x) => (float[secret_n, 3] secret_y) {
    two = Constant<value = float {2}>()
    secret_a = Mul(secret_x, two)
    turned = Transpose(secret_w)
    [secret_layer] secret_b = MatMul(secret_a, turned)
    secret_c = Relu(secret_b)
    secret_d = Add(secret_c, secret_b)
    secret_y = MatMul(secret_d, secret_unused)
}"""
CONTROL_FLOW = """(float[2, 3] secret_x) => (float[2, 3] secret_y) {
    secret_a = Neg(secret_x)
    yes = Constant<value = bool {1}>()
    thrice = Constant<value = int64 {3}>()
    secret_y = If(yes) <
        then_branch = secret_then () => (float[2, 3] secret_r) {
            secret_r = Loop(thrice, yes, secret_a) <body = secret_body (int64 i, bool on, float[2, 3] secret_v) =>
                (bool again, float[2, 3] secret_u) { again = Identity(on)  secret_u = MatMul(secret_v, secret_w) }>
        },
        else_branch = secret_else () => (float[2, 3] secret_r) { secret_r = MatMul(secret_a, secret_unused) }>
}"""


def save(path, graph, functions="", *, ir=8, weights=WEIGHTS, **saving):
    model = parser.parse_model(f'<ir_version: {ir}, opset_import: ["": 19, "secret": 1]> secret {graph} {functions}')
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    model.doc_string = model.producer_name = model.graph.doc_string = model.graph.node[-1].doc_string = "secret"
    onnx.helper.set_model_props(model, {"secret": "secret"})
    onnx.save(model, path, **saving)
    return path


def evaluate(plan, last_stage, names=None):
    made = {}
    for stage in plan.stages:
        feeds = {i.name: made[i.from_stage][i.from_output] if i.from_stage else np.load(i.file) for i in stage.inputs}
        made[stage.name] = ReferenceEvaluator(onnx.load(stage.model)).run(None, feeds, intermediate=True)
        if stage.name == last_stage:
            return {name: made[stage.name][name] for name in names or stage.outputs}
    raise KeyError(last_stage)


def record(plan, stage, names):
    return [{name: value for name, value in evaluate(plan, stage, names).items() if isinstance(value, np.ndarray)}]


def planned(workload):
    return load_plan(workload, Overrides(), builtin_folder=workload.parent, scratch=workload.parent.parent)


@pytest.fixture
def open_whole(tmp_path):
    def open_whole(*models, settings="", stage="", **kept):
        np.save(models[0].with_name("x.npy"), X)
        stages = [f'[[stage]]\nmodel = "{model.name}"\n' for model in models]
        text = f'{settings}\n{stages[0]}inputs.secret_x.file = "x.npy"\n{stage}\n{"".join(stages[1:])}'
        models[0].with_name("w.toml").write_text(text)
        return Whole(planned(models[0].with_name("w.toml")), copies, record, **({"verbatim": False} | kept))

    (copies := tmp_path / "copies").mkdir()
    return open_whole


@pytest.fixture
def own(tmp_path):
    (tmp_path / "own").mkdir()
    return tmp_path / "own"


def written(whole, cut, folder):
    folder.mkdir()
    Piece(whole, whole.completed(frozenset(cut)), [0]).write(folder)
    model = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    return model, planned(folder / "workload.toml")


def operators(model):
    return [node.op_type for node in model.graph.node]


def everything_in(folder):
    return b"".join(file.name.encode() + file.read_bytes() for file in folder.rglob("*") if file.is_file())


@pytest.mark.parametrize("saving", [{}, {"save_as_external_data": True, "location": "secret", "size_threshold": 0}])
def test_a_cut_computes_what_it_did_in_the_whole_and_gives_nothing_else_away(open_whole, own, tmp_path, saving):
    whole = open_whole(save(own / "secret.onnx", LAYERS, **saving), settings='env.TOKEN = "secret"')
    model, plan = written(whole, {2, 3}, tmp_path / "out")
    assert operators(model) == ["MatMul", "Relu"]
    product = 2 * X @ WEIGHTS["secret_w"].T
    # The MatMul's result had a second reader, so it stays an output.
    np.testing.assert_array_equal(list(evaluate(plan, "model").values()), [product, np.maximum(product, 0)])
    assert len(model.graph.input) == len(model.graph.initializer) == 1, "a computed constant becomes a weight"
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param, "an open size stays open"
    assert b"secret" not in everything_in(tmp_path / "out")
    assert np.float32(777).tobytes() not in everything_in(tmp_path / "out")
    assert [whole.origin(node) for node in (2, 3)] == [
        NodeOrigin("secret", "secret_layer"),
        NodeOrigin("secret", "the maker of secret_c"),
    ]


def test_what_lay_on_the_gpu_stays_there_and_large_inputs_can_be_made_up(tmp_path):
    def record_ones(plan, stage, names):
        return [{name: np.ones([1, 96, 640, 640] if "tensor" in name else 1, np.float16) for name in names}]

    (tmp_path / "copy").mkdir(), (tmp_path / "out").mkdir()
    plan = load_plan(None, Overrides(device="cuda"), builtin_folder=tmp_path, scratch=tmp_path)
    whole = Whole(plan, tmp_path / "copy", record_ones, verbatim=False)
    cast, conv = (node for node in sorted(whole.graph.nodes) if whole.origin(node).name in ("cast", "conv1"))
    files = Piece(whole, whole.completed(frozenset([cast, conv])), [0], needs_real_values=False).write(tmp_path / "out")
    upload, kernel = planned(tmp_path / "out/workload.toml").stages
    assert list(files) == ["model.onnx", "model-2.onnx", "workload.toml"]
    assert (upload.device_inputs, upload.device_outputs) == ([], upload.outputs)
    assert (kernel.device_inputs, kernel.device_outputs) == ([kernel.inputs[0].name], kernel.outputs)
    assert (kernel.inputs[0].from_stage, kernel.inputs[0].generated.shape) == (None, [1, 96, 640, 640])


def test_nodes_may_come_in_any_order_and_weights_be_listed_as_inputs(open_whole, own, tmp_path):
    graph = """(float[2, 3] secret_x, float[3, 3] secret_w) => (float[2, 3] y) {
        y = Relu(b)  b = MatMul(a, secret_w)  a = Neg(secret_x) }"""
    whole = open_whole(save(own / "m.onnx", graph, ir=3, weights={"secret_w": WEIGHTS["secret_w"]}))
    model, plan = written(whole, {1}, tmp_path / "out")
    assert operators(model) == ["MatMul"]
    np.testing.assert_array_equal(*evaluate(plan, "model").values(), -X @ WEIGHTS["secret_w"])


def test_a_cut_reaches_back_over_a_sequence_and_keeps_its_weights_quantised(open_whole, own, tmp_path):
    graph = """(float[2, 3] secret_x) => (float[1, 3] y) {
        a = Neg(secret_x)  rows = SplitToSequence(a)  row = SequenceAt(rows, first)
        w = DequantizeLinear(bytes, scale)  y = MatMul(row, w) }"""
    weights = {"first": np.int64(0), "bytes": np.ones((3, 3), "int8"), "scale": np.float32(0.5)}
    whole = open_whole(save(own / "m.onnx", graph, weights=weights))
    assert whole.completed(frozenset({2})) == {1, 2}
    assert whole.completed(frozenset({4})) == {3, 4}


@pytest.mark.parametrize("verbatim", [False, True])
def test_local_functions_are_opened_or_else_kept_where_called(open_whole, own, tmp_path, verbatim):
    functions = """<domain: "secret", opset_import: ["": 19]> Twice (a) => (c) { b = Abs(a)  c = Add(b, b) }
        <domain: "secret", opset_import: ["": 19]> Other (a) => (b) { b = Neg(a) }"""
    graph = "(float[2, 3] secret_x) => (float[2, 3] y) { a = secret.Twice(secret_x)  y = secret.Other(a) }"
    whole = open_whole(save(own / "m.onnx", graph, functions, weights={}), verbatim=verbatim)
    model, _ = written(whole, {0}, tmp_path / "out")
    assert operators(model) == ["Twice" if verbatim else "Abs"]
    assert [each.name for each in model.functions] == ["Twice"] * verbatim
    assert verbatim or b"secret" not in everything_in(tmp_path / "out")


def test_subgraphs_keep_what_they_read_from_outside_and_can_be_opened(open_whole, own, tmp_path):
    model, plan = written(open_whole(save(own / "m.onnx", CONTROL_FLOW)), {1}, tmp_path / "out")
    assert b"secret" not in everything_in(tmp_path / "out")
    (fed,) = plan.stages[0].inputs
    assert open_subgraphs(model, {model.graph.node[0].input[0]: True})
    assert not open_subgraphs(model, {}), "the loop's result is still read"
    del model.graph.node[-1]
    model.graph.output[0].name = model.graph.node[0].output[0]
    assert open_subgraphs(model, {})
    *_, one_round = ReferenceEvaluator(model).run(None, {fed.name: np.load(fed.file)})
    np.testing.assert_array_equal(one_round, -X @ WEIGHTS["secret_w"])


def test_a_scan_becomes_its_first_slice():
    model = parser.parse_model("""<ir_version: 8, opset_import: ["": 19]>
        g (float[2] start, float[2, 3] x) => (float[2] sum) {
            sum = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
                body = b (float[2] before, float[2] column) => (float[2] after) { after = Add(before, column) }> }""")
    assert open_subgraphs(model, {})
    np.testing.assert_array_equal(ReferenceEvaluator(model).run(None, {"start": X[:, 2], "x": X}), [X[:, 2] + X[:, 0]])


@pytest.mark.parametrize(("cut", "stages", "is_wired"), [({2}, 1, False), ({1, 2}, 2, True), ({0, 2}, 2, False)])
def test_a_later_stage_is_fed_by_the_earlier_or_by_what_that_gave(open_whole, own, tmp_path, cut, stages, is_wired):
    first = save(own / "a.onnx", "(float[2, 3] secret_x) => (float[2, 3] b) { a = Neg(secret_x)  b = Relu(a) }")
    second = save(own / "b.onnx", "(float[2, 3] c) => (float[2, 3] e) { d = Exp(c)  e = Neg(d) }")
    _, plan = written(open_whole(first, second), cut, tmp_path / "out")
    assert len(plan.stages) == stages
    assert bool(plan.stages[-1].inputs[0].from_stage) == is_wired
    np.testing.assert_allclose(*evaluate(plan, plan.stages[-1].name).values(), np.exp(np.maximum(-X, 0)))
    assert tomllib.loads((tmp_path / "out" / "workload.toml").read_text())["stage"][0]["model"] == "model.onnx"


@pytest.mark.parametrize("is_needed", [False, True])
def test_private_options_are_written_only_if_needed_and_are_then_named(open_whole, own, tmp_path, is_needed):
    stage = 'config = { "my.key" = "secret", "session.disable_prepacking" = "1" }\nprovider_options.cpu.dir = "/secret"'
    whole = open_whole(save(own / "m.onnx", LAYERS), stage=stage, keeps_private_values=is_needed)
    _, plan = written(whole, {3}, tmp_path / "out")
    assert plan.stages[0].config_entries["session.disable_prepacking"] == "1"
    assert (b"secret" in everything_in(tmp_path / "out")) == is_needed
    (note,) = what_it_gives_away(tmp_path / "out/workload.toml")
    assert ("holds the values of my.key, dir" if is_needed else "none of your") in note


@pytest.mark.parametrize(
    ("given", "source"),
    [("", "your model's own categories"), ("value = 4711", "that you gave"), ("range = [0, 9]", "generated values")],
)
def test_an_input_that_holds_something_of_the_users_is_not_called_generated(own, tmp_path, given, source):
    graph = """(int64[1] x) => (int64[1] y, int64[1] z) {
        y = Neg(x)
        z = ai.onnx.ml.LabelEncoder<keys_int64s = [4711, 4712], values_int64s = [0, 1]>(x)
    }"""
    onnx.save(parser.parse_model(f'<ir_version: 8, opset_import: ["": 19, "ai.onnx.ml": 2]> g {graph}'), own / "m.onnx")
    (own / "w.toml").write_text(f'[[stage]]\nmodel = "m.onnx"\n[stage.inputs.x]\n{given}')
    whole = Whole(
        planned(own / "w.toml"), own, lambda *asked: [dict.fromkeys(asked[2], np.int64([4711]))], verbatim=False
    )
    assert source in Piece(whole, whole.completed(frozenset([0])), [0]).write(tmp_path)["inputs/model-1.npy"]


def test_kept_names_are_admitted(open_whole, own, tmp_path):
    written(open_whole(save(own / "m.onnx", LAYERS), verbatim=True), {3}, tmp_path / "out")
    assert "keep some of your names" in what_it_gives_away(tmp_path / "out/workload.toml")[0]


def test_what_a_classifier_learnt_is_counted(tmp_path):
    learnt = {"coefficients": [0.5] * 6, "intercepts": [1.0, 2.0], "classlabels_strings": ["ill", "well"]}
    nodes = [
        onnx.helper.make_node("LinearClassifier", ["x"], ["y", "z"], domain="ai.onnx.ml", **learnt),
        onnx.helper.make_node("Constant", [], ["label"], value_string="ill"),
        onnx.helper.make_node("Transpose", ["z"], ["t"], perm=[1, 0]),
    ]
    onnx.save(
        onnx.helper.make_model(onnx.helper.make_graph(nodes, "g", [], [onnx.ValueInfoProto(name="y")])),
        tmp_path / "m.onnx",
    )
    assert "8 of your weights and constants and 3 of your labels" in describe_model(tmp_path / "m.onnx")


def test_a_cut_keeps_a_type_that_is_recorded_in_a_wider_one(own, tmp_path):
    graph = "(float[2, 3] x) => (float[2, 3] y) { a = Cast<to = 16>(x)  b = Neg(a)  y = Cast<to = 1>(b) }"
    plan = planned(save(own / "m.onnx", graph, weights={}))
    whole = Whole(plan, tmp_path, lambda plan, stage, names: [dict.fromkeys(names, X)], verbatim=False)
    (out := tmp_path / "out").mkdir()
    Piece(whole, whole.completed(frozenset([1])), [0]).write(out)
    assert [each.onnx_type for each in planned(out / "workload.toml").stages[0].inputs] == [onnx.TensorProto.BFLOAT16]
