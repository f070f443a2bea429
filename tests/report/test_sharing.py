import json
import zipfile
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from ort_bisect.share.models import randomise_weights
from ort_harness.workload.loading import Overrides, load_plan
from ort_profiles.errors import BadData
from ort_profiles.runs import load_run
from ort_profiles.store import Store
from recordings import DATA, NSIGHT_BAD, NSIGHT_GOOD, Cli, edited
from shared_files import everything_shared, leaks, unzipped
from stored_run import PRIVATE, store_run

PLANTED = (b"planted-fake-secret-7f3a9c", b"example-host", b"example-user")


def test_what_nsight_recorded_of_the_host_is_not_shared(cli, tmp_path):
    assert all(secret in NSIGHT_BAD.read_bytes() for secret in PLANTED)
    note = """INSERT INTO NVTX_EVENTS (start, end, eventType, text, globalTid)
              SELECT start + 1, end - 1, 59, 'read /srv/example-user/my clips/a.mp4', globalTid FROM NVTX_EVENTS"""
    cli("import", NSIGHT_GOOD, edited(NSIGHT_BAD, tmp_path / "new.sqlite", note))
    files = everything_shared(cli, tmp_path, "--profile", "1.13.1", "--profile", "new")
    assert leaks(files, (*PLANTED, b"my clips", str(tmp_path).encode())) == []
    assert b"Upload overlap fell" in files["report.html"]


def test_nothing_local_in_a_run_is_shared_and_settings_are(cli, tmp_path):
    store_run(cli.db, tmp_path)
    assert PRIVATE.encode() in cli.db.read_bytes()
    files = everything_shared(cli, tmp_path)
    weights = max(
        (tensor.raw_data for tensor in onnx.load(DATA / "regressions/cnn_lrn.onnx").graph.initializer), key=len
    )
    assert leaks(files, (PRIVATE.encode(), str(tmp_path).encode(), weights[:64])) == []
    for kept in (b"intra_op_num_threads = 1", b'OMP_NUM_THREADS = "3"', b"allow_spinning"):
        assert kept in files["workload.toml"]
    assert b"ort-bisect run 1.20.1 1.21.0 --device cpu -w workload.toml --min-effect 7" in files["issue.md"]


def test_hidden_names_leave_the_findings_standing(cli, tmp_path):
    store_run(cli.db, tmp_path)
    names = (b"LRN_1", b"_nchwc")
    assert leaks(everything_shared(cli, tmp_path), names)
    files = everything_shared(cli, tmp_path, "--hide-names")
    assert leaks(files, names) == []
    assert json.loads(files["findings.json"])["findings"][0]["subject"] == "LRN"


@pytest.mark.parametrize("source", ["run", "profiles"])
def test_another_machine_gets_the_same_answers(cli, tmp_path, source):
    if source == "run":
        store_run(cli.db, tmp_path)
    else:
        cli("import", NSIGHT_GOOD, NSIGHT_BAD)
    names = [row["name"] for row in cli.json("list")["profiles"]]
    printed = cli("bundle", tmp_path / "out.zip").out
    assert all(name in printed for name in unzipped(tmp_path / "out.zip"))
    other = Cli(tmp_path / "other.db")
    other("import", tmp_path / "out.zip")
    for question in (["percentiles"], ["diff", *names], ["sql", "SELECT * FROM slice"]):
        assert other.json(*question) == cli.json(*question)
    other("report", tmp_path / "theirs.html")
    assert (tmp_path / "theirs.html").read_bytes() == unzipped(tmp_path / "out.zip")["report.html"]
    for store in (cli, other):
        before = store.dump()
        store("import", tmp_path / "out.zip")
        assert store.dump() == before


def test_with_its_models_the_bundled_workload_is_the_same_workload(cli, tmp_path):
    plan = store_run(cli.db, tmp_path)
    cli("bundle", tmp_path / "out.zip", "--models")
    assert leaks(unzipped(tmp_path / "out.zip"), [PRIVATE.encode()]) == []
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        archive.extractall(tmp_path / "theirs")
    theirs = load_plan(tmp_path / "theirs/workload.toml", Overrides(), builtin_folder=tmp_path, scratch=tmp_path)
    assert replace(theirs.stages[0], model=None, config_entries={}) == replace(
        plan.stages[0], model=None, config_entries={}
    )
    assert onnx.load(theirs.stages[0].model).graph.initializer == onnx.load(plan.stages[0].model).graph.initializer


def test_a_received_run_cannot_make_a_bundle_of_local_files(cli, tmp_path):
    store_run(cli.db, tmp_path)
    with Store.open(cli.db) as store:
        store.db.execute("UPDATE run SET imported = 1")
        assert load_run(store).setup.workloads[0]["stages"][0]["model"].startswith(str(tmp_path))
    assert "came in a bundle" in cli("bundle", tmp_path / "out.zip", "--models", status=2).err
    assert not (tmp_path / "out.zip").exists()


def test_raw_files_go_in_only_when_attached(cli, tmp_path):
    cli("import", NSIGHT_BAD)
    cli("bundle", tmp_path / "out.zip", "--attach", NSIGHT_BAD)
    assert {name for name, _ in leaks(unzipped(tmp_path / "out.zip"), PLANTED)} == {"attached/1.14.0.sqlite"}


def test_random_weights_replace_every_weight_and_keep_shapes():
    secret = np.arange(1, 13, dtype=np.float32) * 0.37

    def constant(name, values):
        return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(values))

    branch = helper.make_graph([constant("inner", secret)], "branch", [], [], [numpy_helper.from_array(secret, "deep")])
    nodes = [
        constant("scales", np.array([1, 2], np.float32)),
        helper.make_node("Constant", [], ["listed"], value_floats=secret.tolist()),
        helper.make_node("Resize", ["x", "", "scales"], ["y"]),
        helper.make_node("If", ["c"], ["z"], then_branch=branch, else_branch=branch),
    ]
    arrays = {"half": secret.astype(np.float16), "bytes": np.arange(99, dtype=np.int8), "shape": np.array([3, -1])}
    initializers = [numpy_helper.from_array(values, name) for name, values in arrays.items()]
    model = helper.make_model(helper.make_graph(nodes, "g", [], [], initializers))
    randomise_weights(model)
    saved = model.SerializeToString()
    assert not any(values.tobytes() in saved for values in (*secret, arrays["half"], arrays["bytes"]))
    after = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    assert {name: (each.dtype, each.shape) for name, each in after.items()} == {
        n: (a.dtype, a.shape) for n, a in arrays.items()
    }
    assert (after["half"] > 0).all()
    assert after["shape"].tolist() == [3, -1]
    assert numpy_helper.to_array(model.graph.node[0].attribute[0].t).tolist() == [1, 2]


def test_a_model_that_learnt_in_attributes_is_refused():
    trees = helper.make_node("LinearRegressor", ["x"], ["y"], domain="ai.onnx.ml", coefficients=[1.5, 2.5])
    with pytest.raises(BadData, match="attributes"):
        randomise_weights(helper.make_model(helper.make_graph([trees], "g", [], [])))


@pytest.mark.wheels
def test_an_error_quoted_in_a_verdict_is_not_shared(cli, product, tmp_path):
    program = f"import onnxruntime; assert onnxruntime.__version__ != '1.14.0', {PRIVATE!r}"
    options = ["--metric=crash", "--device=cpu", "--db", cli.db, "--", "python", "-c", program]
    assert PRIVATE in product("compare", "1.13.1", "1.14.0", *options, status=1).stdout
    cli("bundle", tmp_path / "out.zip")
    assert leaks(unzipped(tmp_path / "out.zip"), [PRIVATE.encode()]) == []
    assert b"1.14.0 fails to run the program" in unzipped(tmp_path / "out.zip")["issue.md"]
    assert b"On 1.14.0, the command exited with status 1: (hidden)." in unzipped(tmp_path / "out.zip")["issue.md"]
