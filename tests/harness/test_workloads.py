import numpy as np
import onnx
import pytest

from decoders import write_decoder
from models import EXAMPLES, write_model
from ort_harness.errors import BadWorkload
from ort_harness.workload.file_keys import read_table, validate
from ort_harness.workload.loading import Overrides, load_plan

ONE = '[[stage]]\nname = "a"\nmodel = "a.onnx"\n'
TWO = ONE + '[[stage]]\nname = "b"\nmodel = "b.onnx"\n'


@pytest.fixture
def plan_of(tmp_path):
    write_model(tmp_path / "a.onnx", "(float[N,4] x) => (float[N,4] y, int64[2] s) { y = Relu(x) s = Shape(x) }")
    write_model(tmp_path / "b.onnx", "(int64[2] s, float[N,4] z, uint8[3] own) => (float[N,4] w) { w = Reshape(z, s) }")

    def load(text, **overrides):
        path = tmp_path / (text if text.endswith(".onnx") else "w.toml")
        if not text.endswith(".onnx"):
            path.write_bytes(text.encode())
        return load_plan(path, Overrides(**overrides), builtin_folder=tmp_path, scratch=tmp_path)

    return load


def test_inputs_are_wired_by_name_then_by_fit_and_else_generated(plan_of):
    first, second = plan_of(TWO).stages
    by_name, by_fit, own = second.inputs
    assert (by_name.from_output, by_fit.from_output) == ("s", "y")
    assert (own.generated.low, own.generated.high) == (0, 255)
    assert (first.device_outputs, second.device_outputs) == (["y", "s"], [])
    assert (first.inputs[0].generated.low, first.inputs[0].generated.shape) == (-1, [1, 4])


def test_inputs_and_outputs_can_stay_on_the_device(plan_of):
    _, second = plan_of(TWO + 'on_device = ["own", "z", "w"]').stages
    assert (second.device_inputs, second.device_outputs) == (["own"], ["w"])
    with pytest.raises(BadWorkload, match="Did you mean 'own'"):
        plan_of(TWO + 'on_device = "owns"')
    with pytest.raises(BadWorkload, match="needs I/O binding"):
        plan_of(TWO + 'on_device = "own"\nio_binding = false')


def test_a_transformer_gets_usable_inputs(plan_of, tmp_path):
    sizes = "int64[batch_size,sequence_length]"
    graph = f"({sizes} input_ids, {sizes} attention_mask, {sizes} kinds) => (float[] y) {{ y = Gather(t, input_ids) }}"
    write_model(tmp_path / "t.onnx", graph, t=np.zeros((50, 2), np.float32))
    made = [each.generated for each in plan_of("t.onnx", shapes={"batch_size": [3]}).stages[0].inputs]
    assert [(each.shape, each.low, each.high) for each in made] == [
        ([3, 128], 0, 49),
        ([3, 128], 1, 1),
        ([3, 128], 0, 1),
    ]


@pytest.mark.parametrize(
    "line", ['inputs.x.file = "x.npy"', 'inputs.x.file = "x.npz"', 'data = "x.npz"', 'data = "set"']
)
def test_inputs_come_from_files(plan_of, tmp_path, line):
    values = np.arange(8.0).reshape(2, 4)
    np.save(tmp_path / "x.npy", values)
    np.savez(tmp_path / "x.npz", x=values)
    (tmp_path / "set" / "test_data_set_0").mkdir(parents=True)
    onnx.save_tensor(onnx.numpy_helper.from_array(values), tmp_path / "set" / "test_data_set_0" / "input_0.pb")
    loaded = np.load(plan_of(ONE + line).stages[0].inputs[0].file)
    assert (loaded.dtype, loaded.tolist()) == (np.float32, values.tolist())


def test_inputs_are_equal_whatever_their_names_and_order(plan_from, tmp_path):
    def inputs(first, second, like=None):
        graph = f"(int64[4] {first}, int64[4] {second}) => (int64[4] y) {{ y = Sub({first}, {second}) }}"
        write_model(tmp_path / "m.onnx", graph)
        plan = plan_from('[[stage]]\nmodel = "m.onnx"', like)
        return plan, [each.generated for each in plan.stages[0].inputs]

    plan, made = inputs("x", "z")
    assert made[0] != made[1]
    assert inputs("input", "other")[1] == made
    assert inputs("z", "x", like=plan)[1] == made[::-1]
    assert inputs("token_ids", "mask", like=plan)[1] == made


def test_test_data_sets_must_hold_the_same_inputs(plan_of, tmp_path):
    for number, name in enumerate(["s", "own"] * 2 + ["s"]):
        (folder := tmp_path / "set" / f"test_data_set_{number // 2}").mkdir(parents=True, exist_ok=True)
        values = np.ones(2 if name == "s" else 3, np.uint8)
        onnx.save_tensor(onnx.numpy_helper.from_array(values, name), folder / f"input_{number % 2}.pb")
    with pytest.raises(BadWorkload, match="lack input 'own'"):
        plan_of(TWO + 'data = "set"')


def test_a_file_as_windows_saves_it_gives_the_same_plan(plan_of):
    assert plan_of("\ufeff" + TWO.replace("\n", " \r\n")) == plan_of(TWO)


def test_a_command_splits_at_no_break_spaces_outside_quotes(plan_of):
    assert plan_of("command = \"python\u00a0a#1.py 'b\u00a0c'\"").command == ["python", "a#1.py", "b\u00a0c"]


def test_options_may_be_spelt_as_ort_spells_them(plan_of):
    short = ONE + 'providers = "cuda"\nsession_options.graph_optimization_level = "basic"\nconfig.a.b = false'
    long = ONE + 'providers = ["CUDAExecutionProvider"]\nconfig."a.b" = "0"\n'
    assert plan_of(short) == plan_of(long + 'session_options.graph_optimization_level = "ORT_ENABLE_BASIC"')


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        (ONE + "thread = 1", {}, "stage 1: unknown key 'thread'. Did you mean 'threads'"),
        ("[[stages]]", {}, "Did you mean 'stage'"),
        (ONE + "session_options.execution_mod = 'parallel'", {}, "Did you mean 'execution_mode'"),
        (ONE + "inputs.xx.range = [0, 1]", {}, "Did you mean 'x'"),
        (ONE + "providers = ['cdua']", {}, "Did you mean 'cuda'"),
        (TWO + "inputs.z.from = 'a.yy'", {}, "Did you mean 'a.y'"),
        (TWO + "inputs.z.from = 'a.s'", {}, "does not fit"),
        (ONE + "inputs.x.range = [1, 0]", {}, "swap"),
        (ONE + "inputs.x.file = 'a.onnx'", {}, "not a whole .npy"),
        (ONE + ONE, {}, "two stages are named"),
        (ONE, {"shapes": {"x": [2, 5]}}, "does not fit"),
        (ONE, {"shapes": {"batch": [2]}}, "unknown input or dimension 'batch'"),
        (ONE, {"shapes": {"N": [10**11]}}, "smaller shape"),
        (ONE.replace("a.onnx", "w.toml"), {}, "not an ONNX model"),
        (ONE.replace("a.onnx", "gone.onnx"), {}, "cannot read the model"),
        ("seconds =\u00a01", {}, "no-break spaces"),
        ("[[stage]", {}, "not valid TOML"),
        ("a = " + "[" * 9000, {}, "more than 32 deep"),
        (ONE + "config" + ".a" * 3000 + " = 1", {}, "more than 32 deep"),
        ("[stage" + ' . "a"' * 100_000 + "]", {}, "more than 32 deep"),
        (ONE + "config = " + "{a.a.a.a.a.a.a.a.a.a = " * 200 + "1" + "}" * 200, {}, "more than 32 deep"),
        ("seed = " + "9" * 5000, {}, "not valid TOML"),
        ("", {}, "give either"),
        ("command = 'x'\nfigure = 'no group'", {}, "brackets around the number"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_mistake_is_named(plan_of, text, overrides, message):
    with pytest.raises(BadWorkload, match=message):
        plan_of(text, **overrides)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.name)
def test_the_examples_are_valid(path):
    workload = validate(read_table(path), path.name)
    assert workload.stages or workload.command


def test_a_decoders_empty_prompt_is_refused(tmp_path, plan_from):
    write_decoder(tmp_path / "model.onnx")
    with pytest.raises(BadWorkload, match="a prompt in 'input_ids' is empty"):
        plan_from('[[stage]]\nmodel = "model.onnx"\ninputs.input_ids.shape = [1, 0]')
