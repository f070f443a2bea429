import html
import re
import shutil
import subprocess
import zipfile
from dataclasses import replace

import numpy as np
import onnx
import pytest
from markdown_it import MarkdownIt
from onnx import helper

from ort_bisect import api
from ort_bisect.share.measured_files import with_checksums
from ort_bisect.verdict.tables import as_text
from ort_harness.workload.loading import Overrides, load_plan
from ort_profiles.records import Result, Step
from ort_profiles.runs import finish_run, start_run
from ort_profiles.store import Store
from recordings import DATA, SETUP
from shared_files import leaks, unzipped

pytestmark = pytest.mark.wheels

MODELS = DATA / "regressions"


@pytest.fixture
def python(runtime_of):
    return runtime_of("1.20.1").python


def store(cli, folder, workload, good="1.19.2", bad="1.20.0", metric="time"):
    plan = load_plan(workload, Overrides(), builtin_folder=folder / "built-in", scratch=folder)
    arguments = ["run", good, bad, "--releases-only"]
    setup = replace(SETUP, good=good, bad=bad, metric=metric, arguments=arguments, workloads=[with_checksums(plan)])
    with Store.open(cli.db) as opened:
        result = Result("range", "It changed.", [Step(good, bad, None, None)], sides=(good, bad))
        finish_run(opened, start_run(opened, setup), result)


def reproduce(cli, folder, python, *options):
    cli("bundle", folder / "out.zip", *options)
    with zipfile.ZipFile(folder / "out.zip") as archive:
        archive.extractall(folder / "theirs")
    command = [python, "-I", folder / "theirs/repro.py", "--seconds", "0"]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)


def test_the_built_in_pipeline_reproduces_from_its_bundle_alone(cli, tmp_path, python):
    store(cli, tmp_path, None)
    lines = reproduce(cli, tmp_path, python).stdout.splitlines()
    assert lines[0].startswith("onnxruntime 1.20.1: ")
    assert [line.split()[0] for line in lines[1:]] == ["'copy'", "'preprocess'", "'infer'"]


def test_a_repro_says_what_was_not_shared(cli, tmp_path, python):
    (tmp_path / "decode.py").write_text("def decode(inputs): pass")
    np.save(tmp_path / "x.npy", np.full((1, 32, 56, 56), 0.123, np.float32))
    (tmp_path / "w.toml").write_text(
        f"""[[stage]]\nfunction = "decode.py:decode"
            [[stage]]\nname = "it's \\"odd\\""\nmodel = "{MODELS.as_posix()}/lrn.onnx"\ninputs.x.file = "x.npy\""""
    )
    store(cli, tmp_path, tmp_path / "w.toml")
    assert "made without models" in reproduce(cli, tmp_path, python).stderr
    printed = reproduce(cli, tmp_path, python, "--models").stdout
    assert all(text in printed for text in ("'decode' was a Python function", "'x' was not shared", "ms an item"))


def test_random_weights_are_bundled_if_they_still_show_the_change(cli, tmp_path):
    store(cli, tmp_path, MODELS / "matmul_bn.onnx", "1.16.3", "1.17.0", metric="crash")
    assert "With random weights" in cli("bundle", tmp_path / "out.zip", "--random-weights").err
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        shared = archive.read("models/matmul_bn.onnx")
    assert not any(tensor.raw_data in shared for tensor in onnx.load(MODELS / "matmul_bn.onnx").graph.initializer)


def test_nothing_is_written_if_they_do_not(cli, tmp_path):
    store(cli, tmp_path, MODELS / "layernorm.onnx", "1.20.1", "1.20.1", metric="output")
    assert "does not show" in cli("bundle", tmp_path / "out.zip", "--random-weights", status=2).err
    assert not (tmp_path / "out.zip").exists()


def test_a_model_named_with_paths_runs_from_its_bundle(cli, tmp_path, python):
    x, y = (helper.make_tensor_value_info(f"/tank/acme/{name}", 1, [8]) for name in ("clip", "result"))
    graph = helper.make_graph([helper.make_node("Relu", [x.name], [y.name], "/mnt/acme/Relu")], "g", [x], [y])
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), tmp_path / "m.onnx")
    store(cli, tmp_path, tmp_path / "m.onnx")
    assert "ms an item" in reproduce(cli, tmp_path, python, "--models").stdout
    files = unzipped(tmp_path / "out.zip")
    assert leaks(files, [b"acme"]) == []
    assert not [name for name in files if name.startswith("runner/")]
    assert files["repro.py"].count(b"\n") <= 40 and files["repro.py"] in files["issue.md"]


def test_a_fix_found_through_the_api_is_reported_as_it_was_answered(cli, tmp_path):
    model = shutil.copy(MODELS / "cumsum_ax0.onnx", tmp_path)
    (tmp_path / "w.toml").write_text(
        'seconds = 0.02\nenv.HUB = "https://me:Zq7x@localhost/"\n[[stage]]\nmodel = "cumsum_ax0.onnx"'
    )
    given = {"device": "cpu", "threads": 1, "python": "3.10", "min_effect": 100, "db": cli.db}
    options = api.Options(no_remedies=True, workload=tmp_path / "w.toml", find_fix=True, releases_only=True, **given)
    outcome = api.run("1.19.2", "1.20.0", options=options)
    assert b"Zq7x" not in cli.db.read_bytes()

    cli("bundle", tmp_path / "out.zip", "--models")
    files = unzipped(tmp_path / "out.zip")
    assert b"Going back" not in files["report.html"]
    assert b"faster-op" in files["report.html"]
    assert b"run 1.19.2 1.20.0 " in files["issue.md"] and b"--find-fix" in files["issue.md"]
    said = [outcome.summary, *outcome.notes, *(text for each in outcome.findings for text in (each.text, each.advice))]
    # What tells the user to run ort-bisect again is of no use to a report's reader.
    said = [text for text in said if " --" not in text and "ort-bisect" not in text]
    said += ["".join(cells) for cells in as_text(outcome.comparisons[0])]
    for page in (files["report.html"].decode(), MarkdownIt().enable("table").render(files["issue.md"].decode())):
        shown = html.unescape(re.sub(r"<.*?>|\n", "", page.partition("<script")[0]))
        assert [text for text in said if text not in shown] == []

    shutil.copy(MODELS / "lrn.onnx", model)
    assert "has changed since" in cli("bundle", tmp_path / "out.zip", "--models", status=2).err
