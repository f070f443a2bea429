"""`record`, with a candidate's environment standing in for the user's own."""

import os
import sys
import tomllib

import numpy as np
import onnx
import pytest

from models import write_model
from ort_bisect import api
from ort_bisect.errors import BadRequest
from ort_harness.effort import OUTPUTS_EFFORT
from ort_harness.process.measure import measure
from ort_harness.process.watching import Limits
from ort_harness.workload.loading import Overrides, load_plan
from scratch_repo import eventually, is_gone, read_pid

PROGRAM = """
import os, numpy as np, onnxruntime as ort
assert os.environ["CUSTOMISED"]
options = ort.SessionOptions()
options.intra_op_num_threads = 1
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
options.add_session_config_entry("session.intra_op.allow_spinning", "0")
options.add_free_dimension_override_by_name("unused", 1)
scale = ort.InferenceSession("scale.onnx", options, disabled_optimizers=["ConstantFolding"])
content = open("neg.onnx", "rb").read()
os.remove("neg.onnx")
neg, idle = ort.InferenceSession(content), ort.InferenceSession("idle.onnx")
for size in range(1, 41):
    scale.run(None, {"file": np.full((size, 300), size, np.float32)})
binding, values = neg.io_binding(), np.array([7, 8], np.float32)
binding.bind_input("x", "cpu", 0, np.float32, [2], values.ctypes.data)
binding.bind_output("y")
neg.run_with_iobinding(binding)
print("done")
"""


def test_a_recording_replays_without_the_program(product, runtime_of, tmp_path):
    runtime, folder = runtime_of("1.21.0"), product.folder
    graph = "(float[N, 300] file) => (float[N, 300] y) { y = Mul(file, w) }"
    scale = write_model(folder / "scale.onnx", graph, w=np.full(300, 2, np.float32))
    onnx.save(onnx.load(scale), scale, save_as_external_data=True, location="weights")
    for name, operator in (("neg", "Neg"), ("idle", "Abs")):
        write_model(folder / f"{name}.onnx", f"(float[N] x) => (float[N] y) {{ y = {operator}(x) }}")
    product.write("sitecustomize.py", "import os; os.environ['CUSTOMISED'] = '1'")
    paths = os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])
    command = ["--", runtime.python, product.write("app.py", PROGRAM)]

    said = product("record", "--out", tmp_path / "out", *command, PYTHONPATH=paths).stdout
    assert "the first 32 of 40 calls" in said and "may be private" in said and "'idle'" in said and "done" not in said
    assert "add_free_dimension_override_by_name" in said
    stage = tomllib.loads((tmp_path / "out" / "workload.toml").read_text())["stage"][0]
    assert stage["session_options"] == {"intra_op_num_threads": 1, "graph_optimization_level": "basic"}
    assert stage["config"] == {"session.intra_op.allow_spinning": "0"}
    assert stage["disabled_optimizers"] == ["ConstantFolding"]

    folder.rename(tmp_path / "gone")
    plan = load_plan(tmp_path / "out" / "workload.toml", Overrides(), builtin_folder=tmp_path, scratch=tmp_path)
    outputs = measure(plan, runtime, OUTPUTS_EFFORT, Limits(120), inspect=True).outputs
    assert [(len(item), item[0, 0]) for item in outputs["scale.y"].items[:3]] == [(1, 2), (2, 4), (3, 6)]
    assert outputs["g.y"].items[0].tolist() == [-7, -8]


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ([], "after --"),
        ([sys.executable, "-c", "pass"], "no ONNX Runtime session"),
        ([sys.executable, "-c", "exit(1)"], "status 1"),
        (["./none"], "cannot start"),
    ],
)
def test_nothing_is_written_for_a_program_that_shows_nothing(tmp_path, command, problem):
    with pytest.raises(BadRequest, match=problem):
        api.record(command, tmp_path / "new" / "out")
    assert not (tmp_path / "new").exists() and not list(tmp_path.glob(".ort-bisect*"))


def test_sequences_maps_and_nested_lists_are_recorded(product, runtime_of, tmp_path):
    graph = """<ir_version: 8, opset_import: ["" : 13, "ai.onnx.ml" : 2]>
    g (seq(float[1, 2]) parts, map(int64, float) row, float[1, 2] x) => (float[4, 2] y) {
        joined = ConcatFromSequence<axis = 0>(parts)
        cells = ai.onnx.ml.DictVectorizer<int64_vocabulary = [2, 10]>(row)
        y = Concat<axis = 0>(joined, cells, x) }"""
    onnx.save(onnx.parser.parse_model(graph), product.folder / "m.onnx")
    feeds = '{"parts": list(np.float32([[[1, 2]], [[3, 4]]])), "row": {10: 6.0, 2: 5.0}, "x": [[7.0, 8.0]]}'
    program = f"import numpy as np, onnxruntime as ort; ort.InferenceSession('m.onnx').run(None, {feeds})"
    runtime = runtime_of("1.21.0")
    product("record", "--out", tmp_path / "out", "--", runtime.python, "-c", program)
    plan = load_plan(tmp_path / "out" / "workload.toml", Overrides(), builtin_folder=tmp_path, scratch=tmp_path)
    outputs = measure(plan, runtime, OUTPUTS_EFFORT, Limits(120), inspect=True).outputs
    assert outputs["y"].items[0].ravel().tolist() == list(range(1, 9))


def test_a_workload_that_is_there_is_left_alone(tmp_path):
    (tmp_path / "workload.toml").write_text("mine")
    with pytest.raises(BadRequest, match="exists"):
        api.record(["touch", str(tmp_path / "ran")], tmp_path)
    assert (tmp_path / "workload.toml").read_text() == "mine" and not (tmp_path / "ran").exists()


def test_a_killed_recording_leaves_neither_the_program_nor_its_inputs(product, runtime_of, tmp_path):
    write_model(product.folder / "neg.onnx", "(float[N] x) => (float[N] y) { y = Neg(x) }")
    program = """
import os, time, numpy as np, onnxruntime as ort
ort.InferenceSession("neg.onnx").run(None, {"x": np.ones(3, np.float32)})
print(os.getpid(), file=open("pid", "w"), flush=True)
time.sleep(600)
"""
    (temporary := tmp_path / "tmp").mkdir()
    command = ["--", runtime_of("1.21.0").python, "-c", program]
    process = product.start("record", "--out", "out", *command, TMPDIR=str(temporary))
    pid = read_pid(product.folder / "pid")
    process.kill()
    process.communicate()
    eventually(lambda: is_gone(pid) and not list(temporary.glob("*/ort-bisect-*")))
    assert {file.name for file in product.folder.iterdir()} == {"neg.onnx", "pid"}
