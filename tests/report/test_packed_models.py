"""`bundle --models` packs the files that were measured, without what is private in them."""

import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from ort_bisect.share.measured_files import with_checksums
from ort_harness.workload.loading import Overrides, load_plan
from ort_profiles.importing import import_profile
from ort_profiles.records import ProfileFile, Result
from ort_profiles.runs import finish_run, start_run
from ort_profiles.store import Store
from recordings import DATA, SETUP, Cli, node, session, write
from shared_files import leaks, unzipped

WEIGHTS = np.arange(512, dtype=np.float32)


def value(name):
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["/zfs/acme/size"], doc_string="acme")


@pytest.fixture
def model(cli, tmp_path):
    """A stored run of a model that says `acme` wherever a model can."""
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    body = [helper.make_node("Neg", ["/srv/acme/a"], ["/srv/acme/b"], "/srv/acme/Neg", doc_string="acme")]
    function = helper.make_function("local", "F", ["/srv/acme/a"], ["/srv/acme/b"], body, opsets, doc_string="acme")
    inner = helper.make_node("Add", ["/mnt/acme/x", "/mnt/acme/w"], ["/root/acme/sum"], "/root/acme/Add")
    weights = [numpy_helper.from_array(WEIGHTS, "/mnt/acme/w")]
    branch = helper.make_graph([inner], "acme", [], [value("/root/acme/sum")], weights, doc_string="acme")
    nodes = [
        helper.make_node("Constant", [], ["unused"], value_string="/mnt/acme/labels.txt"),
        helper.make_node("Constant", [], ["c"], value=numpy_helper.from_array(np.array(True))),
        helper.make_node("If", ["c"], ["z"], "/tank/acme/choice", then_branch=branch, else_branch=branch),
        helper.make_node("F", ["z"], ["y"], domain="local"),
    ]
    graph = helper.make_graph(nodes, "acme", [value("/mnt/acme/x")], [value("y")])
    notes = {"producer_name": "acme", "domain": "com.acme", "doc_string": "acme"}
    made = helper.make_model(graph, opset_imports=opsets, functions=[function], **notes)
    helper.set_model_props(made, {"owner": "acme"})
    path = tmp_path / "m.onnx"
    onnx.save(made, path, save_as_external_data=True, location="acme.bin")

    plan = load_plan(path, Overrides(shapes={"/mnt/acme/x": [512]}), builtin_folder=tmp_path, scratch=tmp_path)
    with Store.open(cli.db) as store:
        run_id = start_run(store, replace(SETUP, workloads=[with_checksums(plan)]))
        events = session([[node("/root/acme/Add", "Add", 5), node("/tank/acme/choice", "If", 9)]] * 3)
        name = import_profile(store, "p", [ProfileFile(write(tmp_path / "p.json", events))])
        finish_run(store, run_id, Result("none", "No change.", profiles=(name, name)))
    return path


def test_it_computes_the_same_under_the_names_in_the_profiles(cli, tmp_path, model):
    cli("bundle", tmp_path / "out.zip", "--models")
    files = unzipped(tmp_path / "out.zip")
    assert leaks(files, [b"acme"]) == []
    packed = onnx.load_from_string(files["models/m.onnx"])
    onnx.checker.check_model(packed)
    (result,) = ReferenceEvaluator(packed).run(None, {packed.graph.input[0].name: np.ones(512, np.float32)})
    assert result.tolist() == (-1 - WEIGHTS).tolist()
    assert packed.graph.input[0].name.encode() in files["workload.toml"]

    theirs, choice = Cli(tmp_path / "theirs.db"), packed.graph.node[2]
    theirs("import", tmp_path / "out.zip")
    profiled = {row["name"].removesuffix("_kernel_time") for row in theirs.json("sql", "SELECT name FROM node_time")}
    assert profiled == {choice.name, choice.attribute[0].g.node[0].name}


@pytest.mark.parametrize("option", ["--models", "--random-weights"])
@pytest.mark.parametrize("name", ["m.onnx", "acme.bin"])
def test_a_changed_or_missing_file_is_refused(cli, tmp_path, model, option, name):
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert f"{name} has changed since the run" in cli("bundle", tmp_path / "out.zip", option, status=2).err
    (tmp_path / name).unlink()
    assert "is gone" in cli("bundle", tmp_path / "out.zip", option, status=2).err
    assert not (tmp_path / "out.zip").exists()
    (tmp_path / name).write_bytes(content)
    cli("bundle", tmp_path / "out.zip", option)


def test_a_run_without_checksums_is_bundled_without_models(cli, tmp_path):
    shutil.copyfile(DATA / "stored/schema-1.db", cli.db)
    assert "without checksums" in cli("bundle", tmp_path / "out.zip", "--models", status=2).err
    cli("bundle", tmp_path / "out.zip")
