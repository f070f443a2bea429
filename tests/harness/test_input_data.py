"""Inputs from files, and models that take more than plain tensors."""

import subprocess
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from models import write_model
from ort_bisect.candidates.operators import model_operators
from ort_bisect.share.workload_file import workload_toml
from ort_harness.effort import OUTPUTS_EFFORT
from ort_harness.errors import BadWorkload
from ort_harness.inputs.wording import describe_inputs
from ort_harness.model.ort_format import weight_offsets
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits
from ort_harness.workload.loading import Overrides, load_plan

ADD = "(float[N] x, float[N] z) => (float[N] y) { y = Add(x, z) }"
KINDS = """<ir_version: 9, opset_import: ["" : 19, "ai.onnx.ml" : 2]> g
    (map(string, float) row, seq(float[2]) parts, optional(float[2]) maybe, bfloat16[2] coarse, float8e4m3fn[2] tiny,
     string[1] word)
    => (float[1,2] a, float[?] b, bool c, float[2] d, float[2] e, int64[1] f) {
    a = ai.onnx.ml.DictVectorizer<string_vocabulary=["age", "size"]>(row)
    b = ConcatFromSequence<axis=0>(parts)  c = OptionalHasElement(maybe)  d = Cast<to=1>(coarse)  e = Cast<to=1>(tiny)
    f = ai.onnx.ml.LabelEncoder<keys_strings=["cat", "dög"], values_int64s=[7, 8]>(word) }"""


@pytest.fixture
def plan_of(tmp_path):
    write_model(tmp_path / "m.onnx", ADD)

    def load(model="m.onnx", like=None, **overrides):
        given = Overrides(threads=1, **overrides)
        return load_plan(tmp_path / model, given, builtin_folder=tmp_path, scratch=tmp_path, like=like)

    return load


@pytest.fixture
def outputs_of(runtime_of):
    def run(plan):
        outputs = measure(plan, runtime_of("1.20.1"), OUTPUTS_EFFORT, Limits(60), inspect=True).outputs
        return {name: [item.tolist() for item in output.items] for name, output in outputs.items()}

    return run


def write_data_set(folder, *arrays):
    folder.mkdir(parents=True)
    for number, array in enumerate(arrays):
        onnx.save_tensor(numpy_helper.from_array(np.float32(array)), folder / f"input_{number}.pb")


def items_of(plan, position=0):
    return [np.load(file).tolist() for file in plan.stages[0].inputs[position].files]


def test_a_folder_of_items_is_fed_in_the_order_of_their_numbers(plan_of, plan_from, tmp_path):
    for number in (10, 2, 1):
        np.savez(tmp_path / f"take2_item{number}.npz", label=0, x=[number], z=[0])
    (tmp_path / "._take2_item1.npz").write_bytes(b"\0\5\26\7")
    plan = plan_of(data=tmp_path)
    assert items_of(plan) == items_of(plan_from(workload_toml(plan))) == [[1], [2], [10]]
    assert describe_inputs(plan)[0] == f"m.x: from {tmp_path.name}, 3 items in turn"


def test_an_input_that_the_data_lacks_takes_its_sizes(plan_of, tmp_path):
    np.savez(tmp_path / "0.npz", x=np.ones(5))
    assert plan_of(data=tmp_path).stages[0].inputs[1].generated.shape == [5]
    np.savez(tmp_path / "1.npz", x=np.ones(6))
    with pytest.raises(BadWorkload, match="lacks input 'z'"):
        plan_of(data=tmp_path)
    np.savez(tmp_path / "1.npz", x=np.ones((2, 3)))
    with pytest.raises(BadWorkload, match=r"1\.npz: .* has the shape \(2, 3\)"):
        plan_of(data=tmp_path)


def test_test_data_beside_a_model_is_used_unless_shapes_are_asked_for(plan_of, tmp_path):
    write_data_set(tmp_path / "test_data_set_0", [1], [2])
    write_data_set(tmp_path / "test_data_set_1", [3, 4], [5, 6])
    assert items_of(plan_of(), 1) == [[2], [5, 6]]
    assert describe_inputs(plan_of())[0] == "m.x: from the test data beside the model, 2 items in turn"
    assert items_of(plan_of(shapes={"N": [3]})) == []
    write_model(tmp_path / "other.onnx", "(float[9] x) => (float[9] y) { y = Relu(x) }")
    assert "does not fit" in describe_inputs(plan_of("other.onnx"))[0]


def test_two_models_that_are_compared_get_the_same_inputs_wherever_test_data_lies(plan_of, tmp_path):
    write_data_set(tmp_path / "zoo" / "test_data_set_0", [1], [2])
    write_model(tmp_path / "zoo" / "m.onnx", ADD)
    assert items_of(plan_of(like=plan_of("zoo/m.onnx"))) == [[1]]
    assert items_of(plan_of("zoo/m.onnx", like=plan_of())) == []


def test_each_item_has_its_own_size_and_inputs_agree_on_it(plan_of, outputs_of):
    sizes = [len(item) for item in outputs_of(plan_of(shapes={"N": ["16:256"]}))["y"]]
    assert len(set(sizes)) > 15
    assert 16 <= min(sizes) < 50 < 220 < max(sizes) <= 256


def test_maps_sequences_optionals_and_narrow_floats_are_fed(plan_of, outputs_of, tmp_path):
    onnx.save(parser.parse_model(KINDS), tmp_path / "kinds.onnx")
    generated = {name: np.array(items) for name, items in outputs_of(plan_of("kinds.onnx")).items()}
    for name in "abde":
        assert generated[name].std() > 0.2 and np.abs(generated[name]).max() <= 1
    assert generated["c"].all()
    assert set(generated["f"].flat) <= {7, 8}

    saved = {"row/keys": ["size"], "row/values": [3], "parts/0": [1, 2], "parts/1": [3, 4]}
    np.savez(tmp_path / "item.npz", **saved, coarse=[1.5, -2])
    plan = plan_of("kinds.onnx", data=tmp_path / "item.npz", values={"tiny": "0.5,448", "word": "dög"})
    (tmp_path / "again.toml").write_text(workload_toml(plan))
    first = {name: items[0] for name, items in outputs_of(plan_of("again.toml")).items()}
    assert first == {"a": [[0, 3]], "b": [1, 2, 3, 4], "c": False, "d": [1.5, -2], "e": [0.5, 448], "f": [8]}


def test_a_model_in_orts_format_is_planned_like_its_original(plan_of, runtime_of, tmp_path):
    graph = "(int64[batch,seq] x) => (float[?,?,?] y) { y = Gather<axis=1>(table, x) }"
    table = np.arange(1000, dtype=np.float32).reshape(2, 500)
    write_model(tmp_path / "e.onnx", graph, table=table)
    convert = "import onnxruntime as o; s = o.SessionOptions(); s.optimized_model_filepath = 'e.ort'; "
    python = runtime_of("1.20.1").python
    subprocess.run([python, "-c", convert + "o.InferenceSession('e.onnx', s)"], cwd=tmp_path, check=True)
    (original,), (converted,) = plan_of("e.onnx").stages, plan_of("e.ort").stages
    assert replace(converted, model=original.model) == original
    assert converted.inputs[0].generated.high == 499
    assert model_operators(converted.model) == {"Gather"}
    content = (tmp_path / "e.ort").read_bytes()
    assert weight_offsets(content) == {"table": content.index(table.tobytes())}
    (tmp_path / "e.ort").write_bytes(content[: len(content) // 2])
    with pytest.raises(BadWorkload, match="cut off"):
        plan_of("e.ort")


def test_the_package_of_custom_operators_is_installed_once(plan_of, plan_from, tmp_path):
    text = '<ir_version: 8, opset_import: ["ai.onnx.contrib" : 1]> g (float[1] x) => (float[1] y)'
    onnx.save(parser.parse_model(text + "{ y = ai.onnx.contrib.NegPos(x) }"), tmp_path / "c.onnx")
    plan = plan_of("c.onnx")
    assert (plan.packages, plan.stages[0].custom_ops) == (["onnxruntime-extensions"], ["onnxruntime_extensions"])
    assert plan_of("c.onnx", packages=["onnxruntime_extensions==0.14"]).packages == ["onnxruntime_extensions==0.14"]
    assert plan_from(workload_toml(plan)).packages == plan.packages
    with pytest.raises(BadWorkload, match="no library of custom operators"):
        plan_from('[[stage]]\nmodel = "c.onnx"\ncustom_ops = "libgone.so"')


def test_traffic_keys_are_written_back(plan_of, plan_from):
    stage = 'model = "m.onnx"\ncallers = 3\nreload_every = 9\ndisabled_optimizers = "ConstantFolding"'
    again = plan_from(workload_toml(plan_from(f"rate = 30\n[[stage]]\n{stage}")))
    (stage,) = again.stages
    assert (again.rate, stage.callers, stage.reload_every, stage.disabled_optimizers) == (30, 3, 9, ["ConstantFolding"])


@pytest.mark.parametrize(
    ("files", "x", "z"),
    [
        ({"x_0": 1, "z_0": 2, "x_1": 3, "z_1": 4}, [[1], [3]], [[2], [4]]),
        ({"input_0": 1, "input_1": 2, "output_0": 3}, [[1]], [[2]]),
        ({"z": 2}, [], [[2]]),
        ({"cat": 1, "dog": 2}, [[1], [2]], []),
    ],
)
def test_npy_files_feed_the_inputs_that_they_are_named_after(plan_of, tmp_path, files, x, z):
    (tmp_path / "data").mkdir()
    for name, value in files.items():
        np.save(tmp_path / "data" / name, [value])
    plan = plan_of(data=tmp_path / "data" if len(files) > 1 else tmp_path / "data" / "z.npy")
    assert (items_of(plan), items_of(plan, 1)) == (x, z)


def test_an_unnamed_array_feeds_the_input_that_no_name_takes(plan_of, tmp_path):
    np.savez(tmp_path / "item.npz", [1], z=[2])
    plan = plan_of(data=tmp_path / "item.npz")
    assert (items_of(plan), items_of(plan, 1)) == ([[1]], [[2]])


def test_data_wins_over_the_workload_file_and_is_never_dropped_in_silence(plan_of, tmp_path):
    np.savez(tmp_path / "item.npz", x=[1, 2])
    (tmp_path / "w.toml").write_text('[[stage]]\nmodel = "m.onnx"\ninputs.x.shape = [2]')
    assert items_of(plan_of("w.toml", data=tmp_path / "item.npz")) == [[1, 2]]
    with pytest.raises(BadWorkload, match="every input that --data holds"):
        plan_of(data=tmp_path / "item.npz", shapes={"x": [2]})


def test_a_label_is_left_out_where_weights_are_listed_as_inputs(plan_of, tmp_path):
    write_model(tmp_path / "old.onnx", ADD, z=np.ones(1, "f"))
    np.savez(tmp_path / "item.npz", x=[1], label=3)
    assert [each.name for each in plan_of("old.onnx", data=tmp_path / "item.npz").stages[0].inputs] == ["x"]


@pytest.mark.parametrize(
    ("inputs", "items", "words"),
    [
        ("float16[1] x", [{"x": [1e9]}], "outside that type"),
        ("map(int64, float) x", [{"x/keys": ["a"], "x/values": [1]}], "whole numbers"),
        ("map(int64, float) x", [{"x/keys": [1, 2], "x/values": [1]}], "2 keys and 1 values"),
        ("seq(float[1]) x", [{"x/0": [1], "x/2": [1]}], "without gaps"),
        ("int64[1, N] x, int64[1] x_lengths", [{"x": [[1]]}, {"x": [[1, 2]]}], "lacks 'x_lengths'"),
    ],
)
def test_data_that_would_be_fed_wrongly_is_refused(plan_of, tmp_path, inputs, items, words):
    write_model(tmp_path / "other.onnx", f"({inputs}) => (float[1] y) {{ y = Identity(x) }}")
    (tmp_path / "data").mkdir()
    for number, item in enumerate(items):
        np.savez(tmp_path / "data" / f"{number}.npz", **item)
    with pytest.raises(BadWorkload, match=words):
        plan_of("other.onnx", data=tmp_path / "data")


def test_a_value_is_not_lost_to_an_earlier_stages_spare_output(plan_of, tmp_path):
    write_model(tmp_path / "two.onnx", "(float[2] a) => (float[2] b, float[2] c) { b = Neg(a) c = Abs(a) }")
    (tmp_path / "w.toml").write_text('[[stage]]\nmodel = "two.onnx"\n[[stage]]\nmodel = "m.onnx"')
    x, z = plan_of("w.toml", values={"z": "0.5"}).stages[1].inputs
    assert (x.from_output, z.from_output, z.generated.low) == ("b", None, 0.5)


def test_a_dotted_input_name_needs_no_quotes_and_every_text_is_fed(plan_of, tmp_path):
    write_model(tmp_path / "text.onnx", '(string[N, 1] "input.1") => (string[N, 1] y) { y = Identity("input.1") }')
    (tmp_path / "w.toml").write_text('[[stage]]\nmodel = "text.onnx"\ninputs.input.1.value = ["a", "b"]')
    assert items_of(plan_of("w.toml")) == [[["a"], ["b"]]]


def test_only_what_comes_through_a_coarse_model_gets_its_tolerance(plan_of, tmp_path, runtime_of):
    branch = "g () => (float[N] out) { q, step, zero = DynamicQuantizeLinear(y) out = DequantizeLinear(q, step, zero) }"
    nodes = f"yes = Constant<value = bool {{1}}>() r = If<then_branch = {branch}, else_branch = {branch}>(yes)"
    write_model(tmp_path / "int8.onnx", f"(float[N] y) => (float[N] r) {{ {nodes} }}")
    (tmp_path / "w.toml").write_text('[[stage]]\nmodel = "m.onnx"\n[[stage]]\nmodel = "int8.onnx"')
    outputs = measure(plan_of("w.toml"), runtime_of("1.20.1"), OUTPUTS_EFFORT, Limits(60), inspect=True).outputs
    assert {name: output.coarse for name, output in outputs.items()} == {"m.y": False, "int8.r": True}
