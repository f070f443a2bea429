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
from ort_harness.input_wording import describe_inputs
from ort_harness.measure import measure
from ort_harness.process import Limits
from ort_harness.workload import Overrides, load_plan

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
    write_model(tmp_path / "e.onnx", graph, table=np.zeros((2, 500), np.float32))
    convert = "import onnxruntime as o; s = o.SessionOptions(); s.optimized_model_filepath = 'e.ort'; "
    python = runtime_of("1.20.1").python
    subprocess.run([python, "-c", convert + "o.InferenceSession('e.onnx', s)"], cwd=tmp_path, check=True)
    (original,), (converted,) = plan_of("e.onnx").stages, plan_of("e.ort").stages
    assert replace(converted, model=original.model) == original
    assert converted.inputs[0].generated.high == 499
    assert model_operators(converted.model) == {"Gather"}
    content = (tmp_path / "e.ort").read_bytes()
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
