"""On real wheels."""

import re
import zipfile
from itertools import count

import numpy as np
import onnx
import pytest

from models import REGRESSIONS, write_model
from ort_bisect import api
from ort_bisect.commands import confirm_piece, shrink, try_script
from ort_bisect.shrink.out_folder import OutFolder
from ort_common.system.shell import split_words
from ort_harness.errors import OutOfTime
from ort_harness.process.scripts import run_script
from scratch_repo import ScratchRepo

pytestmark = pytest.mark.wheels

ON_THE_CPU = ("--device", "cpu", "--python", "3.10", "--threads", "1")
POOLING = """(float[1, 1, 5, 5] x) => (float[1, 1, ?, ?] y) {
    a = Mul(x, private)
    b = MaxPool<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(a)
    y = Add(b, private) }"""


def test_a_changed_output_comes_down_to_its_node_and_can_be_packed(product):
    write_model(product.folder / "private.onnx", POOLING, private=np.float32(3))
    arguments = "1.20.1", "1.21.0", "-w", "private.onnx", "--metric", "output", "--out", "small one", *ON_THE_CPU
    shrunk = product.json("shrink", *arguments, "--repo", product.folder)
    assert shrunk["notes"][-1].startswith("issue.md lists no likeliest commits, since")
    assert (shrunk["verdict"], shrunk["trials"], shrunk["confirmation"]["verdict"]) == ("shrunk", 1, "regression")
    assert shrunk["nodes"] == [{"op_type": "MaxPool", "stage": "private", "name": "the maker of b"}]
    model = onnx.load(product.folder / "small one" / "model.onnx")
    assert (len(model.graph.node), len(model.graph.initializer)) == (1, 0)
    assert 2 < np.abs(np.load(product.folder / "small one" / shrunk["files"][1]["name"])).max() <= 3

    issue, script = ((product.folder / "small one" / name).read_text() for name in ("issue.md", "repro.py"))
    assert script in issue and "MaxPool <" in script and "np.load" not in script
    assert re.search(
        r"it printed:\s+```text\n.* 1.20.1: shape \(1, 1, 4, 4\).*\n.* 1.21.0: shape \(1, 1, 3, 3\)", issue
    )
    assert "cut from 3 nodes. 1.21.0 gives other outputs for the whole model" in issue
    assert "| instructions |" in issue and "quantized" not in issue and "private" not in issue

    product(*split_words(shrunk["bundle"])[1:])
    packed = zipfile.ZipFile(product.folder / "small one.zip").namelist()
    assert [sum(name.endswith(suffix) for name in packed) for suffix in (".onnx", ".npy")] == [1, 1]


def test_the_issue_quotes_none_of_your_own_inputs(product, monkeypatch):
    monkeypatch.delenv("ORT_BISECT_REPO")
    write_model(product.folder / "m.onnx", POOLING.replace("1, 1, 5, 5", "1, 1, 1, 1"), private=np.float32(1))
    np.save(product.folder / "x.npy", np.full([1, 1, 1, 1], 7331, np.float32))
    workload = product.write("w.toml", '[[stage]]\nmodel = "m.onnx"\ninputs.x.file = "x.npy"')
    options = "-w", workload, "--metric", "output", "--releases-only", *ON_THE_CPU
    assert "give --repo a clone" in product.json("shrink", "1.20.1", "1.21.0", *options)["notes"][-1]
    issue = (product.folder / "shrunk/issue.md").read_text()
    assert "np.load" in issue and "machine above it printed" in issue and "7331" not in issue


def test_the_issue_of_a_crash_has_the_error_and_the_likeliest_commit(product, tmp_path):
    repo = ScratchRepo(tmp_path / "repo")
    repo.git("tag", "v1.16.3", repo.commit({}))
    repo.commit({"onnxruntime/core/session/other.cc": "Work();"})
    culprit = repo.commit({"onnxruntime/core/optimizer/bn.h": 'RewriteRule("MatMul_BatchNormalization_Fusion")'})
    repo.git("tag", "v1.17.0")
    options = ["-w", REGRESSIONS / "matmul_bn.onnx", "--metric", "crash", "--repo", repo.folder, *ON_THE_CPU]
    product("shrink", "1.16.3", "1.17.0", *options)
    issue = (product.folder / "shrunk/issue.md").read_text()
    assert (
        "onnxruntime 1.16.3: it ran\nonnxruntime 1.17.0: the script exited with status 1: [ONNXRuntimeError]" in issue
    )
    assert "did not show" not in issue
    assert issue.count("First input does not have rank 2") == 2
    assert f"|\n| {culprit[:10]} |" in issue.partition("Likeliest commits")[2]


def test_an_unconfirmed_cut_is_written_unless_a_confirmed_one_is_there(tmp_path, monkeypatch):
    monkeypatch.setattr(confirm_piece, "SHARE_FOR_COMPARING", 0)
    monkeypatch.setattr(shrink, "_seconds_for_cutting", lambda sampler: 0)
    model, db = write_model(tmp_path / "m.onnx", POOLING, private=np.float32(3)), tmp_path / "runs.db"
    options = api.Options(workload=model, metric="output", device="cpu", python="3.10", db=db, max_time=600)
    shrunk = api.shrink("1.20.1", "1.21.0", out=tmp_path / "small", options=options)
    assert (shrunk.verdict, shrunk.exit_status, shrunk.confirmation) == ("inconclusive", 3, None)
    assert [each.op_type for each in shrunk.nodes] == ["MaxPool"]
    assert {each.name for each in shrunk.files} == {"model.onnx", "inputs/model-1.npy", "workload.toml"}
    assert (tmp_path / "small/model.onnx").exists() and "too little time" in shrunk.summary

    (tmp_path / "confirmed").mkdir()
    (tmp_path / "confirmed/issue.md").write_text("earlier")
    with OutFolder(tmp_path / "small").holding(tmp_path / "confirmed"):
        pass
    shrunk = api.shrink("1.20.1", "1.21.0", out=tmp_path / "small", options=options)
    assert (shrunk.verdict, shrunk.folder) == ("inconclusive", None) and "keeps its earlier" in shrunk.summary
    assert [each.name for each in (tmp_path / "small").glob("[!.]*.*")] == ["issue.md"]


def test_the_rounds_of_the_script_that_fit_in_the_time_are_quoted(tmp_path, monkeypatch):
    runs = count()

    def for_three_runs(*arguments):
        if next(runs) == 3:
            raise OutOfTime
        return run_script(*arguments)

    monkeypatch.setattr(try_script, "run_script", for_three_runs)
    how = {"device": "cpu", "python": "3.10", "threads": 1, "min_effect": 50, "no_remedies": True}
    options = api.Options(workload=REGRESSIONS / "lrn.onnx", db=tmp_path / "runs.db", releases_only=True, **how)
    api.shrink("1.20.1", "1.21.0", out=tmp_path / "small", options=options)
    printed = re.findall(r"^onnxruntime (\S+): ", (tmp_path / "small/issue.md").read_text(), re.MULTILINE)
    assert printed == ["1.20.1", "1.21.0"]


def test_without_a_regression_nothing_is_written(tmp_path):
    model, out = REGRESSIONS / "maxpool_ceil.onnx", tmp_path / "small"
    options = api.Options(workload=model, metric="output", device="cpu", python="3.10", db=tmp_path / "runs.db")
    shrunk = api.shrink("1.20.1", "1.20.1", out=out, options=options)
    assert (shrunk.verdict, shrunk.exit_status, out.exists()) == ("none", 3, False)


def test_a_program_is_to_be_recorded_first(tmp_path):
    with pytest.raises(api.BAD_INPUT, match="ort-bisect record"):
        api.shrink("1.20.1", "1.21.0", out=tmp_path, options=api.Options(command=["python", "serve.py"]))


def test_a_variable_that_only_a_function_needed_goes_with_it(product):
    product.write("feed.py", "import os\nos.environ['TOKEN']\ndef feed(*_): return {}")
    stages = f"[[stage]]\nfunction = 'feed.py:feed'\n[[stage]]\nmodel = '{REGRESSIONS / 'pad_avgpool.onnx'}'"
    workload = product.write("w.toml", f'env.TOKEN = "planted"\n{stages}')
    shrunk = product.json("shrink", "1.19.2", "1.20.0", "--metric", "output", "-w", workload, *ON_THE_CPU)
    assert "planted" not in (product.folder / "shrunk/workload.toml").read_text()
    assert shrunk["notes"][0].startswith("The files hold only what is listed")
