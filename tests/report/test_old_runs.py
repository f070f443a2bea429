"""Stores and bundles of earlier releases, whose runs hold only English.

Commit cdeb183 wrote the store of schema 1 and the bundle of format 1, with an empty plotly.js to keep that small. They
hold their question only as a command line. Commit 4634114 wrote the store of schema 2: a search, a comparison of
outputs with remedies, a trend and a crash, with the folder's name and the machine's id replaced.
"""

import json
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from ort_bisect.options import Options
from ort_bisect.question import Question, read_question
from ort_profiles.runs import load_run
from ort_profiles.store import Store
from recordings import DATA, SETUP, Cli
from shared_files import leaks, unzipped

COMMAND = (
    "ort-bisect run 1.19.2 1.20.0 --device cpu -w workload.toml --min-effect 60 --threads 1 --python 3.10 "
    "--find-fix --releases-only"
)


@pytest.mark.parametrize("source", ["schema-1.db", "format-1.zip"])
def test_it_opens_and_gives_a_report_and_a_bundle(cli, tmp_path, source):
    if source.endswith(".db"):
        shutil.copyfile(DATA / "stored" / source, cli.db)
    else:
        cli("import", DATA / "stored" / source)
    assert cli.value("SELECT count(*) FROM sample") == 24
    cli("report", tmp_path / "issue.md")
    text = (tmp_path / "issue.md").read_text()
    assert all(words in text for words in (COMMAND, "changed by 0.071x", "on going back from 1.20.0 to 1.19.2"))
    cli("bundle", tmp_path / "again.zip")
    with zipfile.ZipFile(tmp_path / "again.zip") as archive:
        assert description(archive.read("issue.md").decode()) == description(text)


def description(issue):
    """Only a bundle's issue goes on with a script."""
    return issue.partition("<!-- ort-bisect")[0]


def without_later_keys(value, stored):
    if isinstance(stored, dict):
        return {key: without_later_keys(value[key], inner) for key, inner in stored.items()}
    if isinstance(stored, list):
        return [without_later_keys(*pair) for pair in zip(value, stored, strict=True)]
    return value


def stored_and_shared(cli, folder, run_id, *options):
    shutil.copyfile(DATA / "stored/schema-2.db", cli.db)
    cli("bundle", folder / "out.zip", "--run", run_id, *options)
    files = unzipped(folder / "out.zip")
    assert leaks(files, (b"example-user", b'": "password', b"MatMulBnFusion")) == []
    return json.loads(cli.value(f"SELECT result FROM run WHERE id = {run_id}")), files


@pytest.mark.parametrize("run_id", [1, 2, 3], ids=["run", "outputs", "trend"])
def test_a_run_of_schema_2_is_shown_whole_here_and_by_whoever_imports_it(cli, tmp_path, run_id):
    stored, files = stored_and_shared(cli, tmp_path, run_id)
    shared = json.loads(files["run.json"])["result"]
    assert without_later_keys(shared, stored) == stored
    with Store.open(cli.db) as store:
        assert load_run(store, run_id).result.summary == stored["summary"]
    theirs = Cli(tmp_path / "theirs.db")
    theirs("import", tmp_path / "out.zip")
    theirs("report", tmp_path / "theirs.md")
    assert description((tmp_path / "theirs.md").read_text()) == description(files["issue.md"].decode())


def test_the_error_in_an_old_note_stays_out(cli, tmp_path):
    stored, files = stored_and_shared(cli, tmp_path, 4)
    shared = json.loads(files["run.json"])["result"]
    assert shared["summary"] == stored["summary"]
    (note,) = shared["notes"]
    assert re.fullmatch(r"On 1\.17\.0, stage 'matmul_bn' raised .*\(hidden\)\.", note)


@pytest.mark.parametrize(
    ("run_id", "names", "kept"),
    [
        (1, [b"LRN_0"], "LRN slowed from 327 µs to 1.84 ms an item (5.62x): node node_1 on float[1,32,56,56]."),
        (2, [b"AveragePool_1", b"Pad_0"], "The first result that differs is that of a AveragePool node."),
    ],
)
def test_an_old_finding_can_lose_its_names(cli, tmp_path, run_id, names, kept):
    _, files = stored_and_shared(cli, tmp_path, run_id, "--hide-names")
    assert leaks(files, names) == []
    assert kept in json.loads(files["findings.json"])["findings"][0]["text"]


def test_whoever_imports_an_old_run_can_still_hide_its_names(cli, tmp_path):
    stored_and_shared(cli, tmp_path, 2)
    theirs = Cli(tmp_path / "theirs.db")
    theirs("import", tmp_path / "out.zip")
    theirs("bundle", tmp_path / "hidden.zip", "--hide-names")
    assert leaks(unzipped(tmp_path / "hidden.zip"), [b"AveragePool_1", b"Pad_0", b"Output 'y'", b"pad_avgpool"]) == []


@pytest.mark.parametrize("error", ["onnxruntime.capi.onnxruntime_pybind11_state.Fail", "KeyError", "AssertionError"])
def test_the_type_of_an_old_error_is_shown(cli, tmp_path, error):
    shutil.copyfile(DATA / "stored/schema-2.db", cli.db)
    with Store.open(cli.db) as store:
        stored = "onnxruntime.capi.onnxruntime_pybind11_state.Fail"
        store.db.execute("UPDATE run SET result = replace(result, ?, ?)", (stored, error))
    cli("bundle", tmp_path / "out.zip", "--run", 4)
    assert f"raised {error}: (hidden)".encode() in unzipped(tmp_path / "out.zip")["run.json"]


def test_the_options_of_an_old_command_line_are_read():
    arguments = ["compare", "a.whl", "--wheels=x", "b", "--wheels", "y", "--build-flag", "--f", "--", "--threads=9"]
    question = read_question(replace(SETUP, arguments=arguments))
    assert question == Question(["a.whl", "b"], Options(device="cpu", wheels=["x", "y"], build_flags=["--f"]))


def test_stored_options_come_back_as_they_were_given():
    options = Options(
        workload=Path("/m.onnx").absolute(), device="cpu", shapes={"x": [1]}, ranges={"": (0, 1)}, evidence=("a", "b")
    )
    options = replace(options, db=Path("/a.db").absolute(), fail_on=[], request_headers=[])
    options = replace(
        options, command=[], packages=[], wheels=[], archives=[], build_flags=[], patches=[], operators=[], arguments=[]
    )
    question = Question(["1.13.1", "1.14.0"], options)
    assert read_question(replace(SETUP, question=question.as_json())) == question
