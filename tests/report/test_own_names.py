"""The names of stages, graphs and folders, and what models hold outside their tensors."""

import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from models import write_model
from ort_bisect.share.models import randomise_weights, require_weights_beside
from ort_bisect.share.report.content import Content
from ort_bisect.share.selection import Selection
from ort_bisect.share.stage_names import stage_aliases
from ort_bisect.shrink.contents import describe_model
from ort_common.sentences import named, say
from ort_harness.plan import InputPlan, Plan, StagePlan
from ort_profiles.errors import BadData
from ort_profiles.records import Result, Run, Sample, StageTimes
from recordings import DATA, SETUP, Cli
from shared_files import everything_shared, leaks

SIDES = ["1.19.2", "1.20.0", "--device", "cpu", "--python", "3.10", "--metric", "output"]
PROGRAM = """
import numpy as np, onnx_files, onnxruntime as ort
for session in [ort.InferenceSession(each) for each in onnx_files.MODELS]:
    session.run(None, {"x": np.random.default_rng(0).random((1, 4, 16, 16), np.float32)})
"""


def with_graph_name(name):
    model = onnx.load(next(DATA.glob("**/pad_avgpool.onnx")))
    model.graph.name = name
    return model.SerializeToString()


@pytest.mark.wheels
def test_a_programs_folders_are_never_shared_and_its_graphs_and_models_can_be_hidden(product, cli, tmp_path):
    paths = ["acme-prod/scorer.onnx", "zeta/scorer.onnx"]
    for path in paths:
        (product.folder / path).parent.mkdir()
        (product.folder / path).write_bytes(with_graph_name("graph"))
    product.write("onnx_files.py", f"MODELS = {[*paths, with_graph_name('fraudnet')]!r}")
    said = product("compare", *SIDES, "--db", cli.db, "--", "python", product.write("app.py", PROGRAM), status=1).stdout
    assert "acme" in said
    files = everything_shared(cli, tmp_path)
    assert leaks(files, [b"acme", b"zeta"]) == [] and b"folder1-scorer" in files["run.json"]
    assert leaks(everything_shared(cli, tmp_path, "--hide-names"), [b"acme", b"zeta", b"scorer", b"fraudnet"]) == []


@pytest.mark.wheels
def test_a_bundle_with_hidden_names_imports_and_runs(product, cli, tmp_path, runtime_of):
    (product.folder / "fraudnet.onnx").write_bytes(with_graph_name("graph"))
    write_model(product.folder / "zeta.onnx", "(float[A, B, C, D] y) => (float[A, B, C, D] z) { z = Neg(y) }")
    workload = product.write("acme.toml", '[[stage]]\nmodel = "fraudnet.onnx"\n[[stage]]\nmodel = "zeta.onnx"')
    product("compare", *SIDES, "--db", cli.db, "-w", workload, status=1)
    assert leaks(everything_shared(cli, tmp_path, "--hide-names"), [b"acme", b"zeta", b"fraudnet"]) == []
    Cli(tmp_path / "theirs.db")("import", tmp_path / "out.zip")
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        archive.extractall(theirs := tmp_path / "theirs")
    (theirs / "models").mkdir()
    for number, name in enumerate(["fraudnet", "zeta"], 1):
        (product.folder / f"{name}.onnx").rename(theirs / f"models/stage{number}.onnx")
    repro = [runtime_of("1.20.0").python, theirs / "repro.py", "--seconds", "0.1"]
    assert "'stage2' on CPU" in subprocess.check_output(repro, text=True)


def test_only_what_may_be_a_folder_is_taken_out_of_a_stages_name():
    names = ["acme-model", "acme-model-2", "model", "mobilenet-v2", "scorer", "scorer-2", "text-model"]
    sample = Sample("1.13.1", 0, "compare", 0, 1, stages=dict.fromkeys(names, StageTimes(1)))
    run = Run(1, 0, replace(SETUP, workloads=[]), [sample], None)
    assert stage_aliases(run, [], [], hide_names=False) == {"acme-model": "folder1-model"}


@pytest.mark.parametrize("files", [("Acme_Corp-net", "zeta-net"), ("zeta-net", "zeta-net")])
def test_folders_are_taken_out_of_a_recorded_workloads_stages(files):
    names = ["Acme Corp-net", "zeta-net"]
    plan = Plan("w", stages=[StagePlan(name, f"models/{file}.onnx") for name, file in zip(names, files, strict=True)])
    assert list(stage_aliases(None, [plan], [], hide_names=False)) == names


def test_a_stage_that_only_a_sentence_names_is_hidden_too():
    note = say("In short: {how}", how=say("stage '{stage}' fails", stage=named("fraudnet")))
    run = Run(1, 0, replace(SETUP, workloads=[]), [], Result(verdict="regression", summary=say("No."), notes=[note]))
    shared = Selection(run, [], Path()).shared(hide_names=True)
    assert shared.run.result.notes == ["In short: stage 'stage1' fails"]


def test_a_report_with_hidden_names_does_not_name_the_inputs_that_it_lacks():
    plan = Plan("w", stages=[StagePlan("model", "model.onnx", inputs=[InputPlan("salary", file="x.npy")])])
    run = Run(1, 0, replace(SETUP, workloads=[plan.as_json()]), [], None)
    plain, hidden = (Content(Selection(run, [], Path()).shared(hide_names=each)) for each in (False, True))
    assert "salary" in plain.missing_inputs
    assert "left out" in hidden.missing_inputs and "salary" not in hidden.missing_inputs


def of_one_node(*arguments, **attributes):
    return helper.make_model(helper.make_graph([helper.make_node(*arguments, **attributes)], "g", [], []))


@pytest.mark.parametrize("attribute", [{"value_string": "acme"}, {"value_strings": ["acme", "zeta"]}])
def test_random_weights_make_up_constant_texts(attribute):
    randomise_weights(model := of_one_node("Constant", [], ["y"], **attribute))
    assert b"acme" not in model.SerializeToString()


@pytest.mark.parametrize("attribute", [{"bias": [0.1, 0.2]}, {"pool_int64s": [7, 9]}, {"stopwords": ["acme"]}])
def test_random_weights_refuse_a_short_list_that_is_no_setting(attribute):
    randomise_weights(of_one_node("Own", ["x"], ["y"], pads=[1, 1], mode="edge", activations=["Relu"]))
    with pytest.raises(BadData, match="attributes"):
        randomise_weights(of_one_node("Own", ["x"], ["y"], **attribute))


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ('(string[1] x) => (bool[1] y) { y = RegexFullMatch<pattern = "Example Customer">(x) }', "1 of your labels"),
        (
            '() => (float[3] y) { y = own.Bias() } <domain: "own", opset_import: ["": 20]> '
            "Bias<w: floats = [0.1, 0.2, 0.3]>() => (y) { y = Constant<value_floats: floats = @w>() }",
            "3 of your weights",
        ),
    ],
)
def test_a_short_text_and_a_functions_defaults_are_no_settings(tmp_path, text, held):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20, "own": 1]> graph {text}')
    onnx.save(model, tmp_path / "m.onnx")
    assert held in describe_model(tmp_path / "m.onnx")
    with pytest.raises(BadData, match="attributes"):
        randomise_weights(model)


@pytest.mark.parametrize("location", ["../key", "/absolute/key"])
def test_weights_from_outside_the_models_folder_are_refused(tmp_path, location):
    tensor = onnx.numpy_helper.from_array(np.ones(4, np.uint8))
    onnx.external_data_helper.set_external_data(tensor, location)
    with pytest.raises(BadData, match="outside its folder"):
        require_weights_beside(of_one_node("Constant", [], ["y"], value=tensor), tmp_path / "m.onnx")
