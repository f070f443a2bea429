"""A store of schema 1 and a bundle of format 1, which hold their question only as a command line.

Commit cdeb183 wrote both, with an empty plotly.js to keep the bundle small.
"""

import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from ort_bisect.options import Options
from ort_bisect.question import Question, read_question
from recordings import DATA, SETUP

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
        assert archive.read("issue.md").decode() == text


def test_the_options_of_an_old_command_line_are_read():
    arguments = ["compare", "a.whl", "--wheels=x", "b", "--wheels", "y", "--build-flag", "--f", "--", "--threads=9"]
    question = read_question(replace(SETUP, arguments=arguments))
    assert question == Question(["a.whl", "b"], Options(device="cpu", wheels=["x", "y"], build_flags=["--f"]))


def test_stored_options_come_back_as_they_were_given():
    options = Options(
        workload=Path("/m.onnx"), device="cpu", shapes={"x": [1]}, ranges={"": (0, 1)}, evidence=("a", "b")
    )
    options = replace(options, db=Path("/a.db"))
    options = replace(
        options, command=[], packages=[], wheels=[], archives=[], build_flags=[], patches=[], operators=[], arguments=[]
    )
    question = Question(["1.13.1", "1.14.0"], options)
    assert read_question(replace(SETUP, question=question.as_json())) == question
