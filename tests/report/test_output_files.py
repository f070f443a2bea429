"""What `report` and `bundle` replace, what they leave, and what they say they took."""

import os
import shutil
import zipfile

import pytest

from ort_profiles.runs import start_run
from ort_profiles.store import Store
from recordings import CPU_PROFILE, DATA, SETUP, Cli
from shared_files import unzipped
from stored_run import store_run

OURS = [("report", "r.html"), ("report", "r.md"), ("report", "r.json"), ("bundle", "r.zip")]


@pytest.fixture(autouse=True)
def with_a_run(cli, tmp_path):
    store_run(cli.db, tmp_path)


def assert_left_alone(cli, command, path, *options):
    before, neighbours = path.read_bytes(), set(path.parent.iterdir())
    assert "left as it is" in cli(command, *options, path, status=2).err
    assert (path.read_bytes(), set(path.parent.iterdir())) == (before, neighbours)


def test_a_model_named_after_random_weights_is_not_the_output(cli, tmp_path):
    shutil.copy(DATA / "regressions/lrn.onnx", tmp_path / "mine.onnx")
    assert_left_alone(cli, "bundle", tmp_path / "mine.onnx", "--random-weights")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("README.md", "# Mine\n\n    ort-bisect report README.md\n"),
        ("issue.md", "### Describe the issue\n\nIt is slow.\n\n### To reproduce\n\n    ort-bisect run 1 2\n"),
        ("index.html", "<!DOCTYPE html>\n<title>ort-bisect: my notes</title>\n</html>\n"),
        ("profile.json", "[]"),
    ],
)
def test_a_users_file_stays(cli, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    for command in ("report", "bundle"):
        assert_left_alone(cli, command, tmp_path / name)


def test_the_store_other_zips_and_pipes_stay(cli, tmp_path):
    assert_left_alone(cli, "bundle", cli.db)
    with zipfile.ZipFile(tmp_path / "mine.zip", "w") as archive:
        archive.writestr("manifest.json", "{}")
    assert_left_alone(cli, "bundle", tmp_path / "mine.zip")
    os.mkfifo(tmp_path / "pipe")
    cli("bundle", tmp_path / "pipe", status=2)
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize(("command", "name"), OURS)
def test_our_own_file_is_replaced_even_through_a_link(cli, tmp_path, command, name):
    cli(command, tmp_path / name)
    before, link = (tmp_path / name).read_bytes(), tmp_path / f"link-{name}"
    link.symlink_to(name)
    cli(command, link, "--hide-names")
    assert link.is_symlink()
    assert (tmp_path / name).read_bytes() != before


def test_what_the_user_edited_is_theirs(cli, tmp_path):
    for name in ("r.md", "r.html"):
        cli("report", tmp_path / name)
        (tmp_path / name).write_text((tmp_path / name).read_text().replace("times slower", "times slower, sadly,"))
        assert_left_alone(cli, "report", tmp_path / name)
    cli("bundle", tmp_path / "r.zip")
    with zipfile.ZipFile(tmp_path / "r.zip", "a") as archive:
        archive.writestr("my notes.txt", "a week's work")
    assert_left_alone(cli, "bundle", tmp_path / "r.zip")


def test_a_bundle_of_the_first_release_and_its_unsealed_reports_may_be_somebody_elses(cli, tmp_path):
    files = unzipped(DATA / "stored/format-1.zip")
    assert_left_alone(cli, "bundle", shutil.copyfile(DATA / "stored/format-1.zip", tmp_path / "old.zip"))
    for name in ("report.html", "issue.md"):
        (tmp_path / name).write_bytes(files[name])
        assert_left_alone(cli, "report", tmp_path / name)


def test_an_edited_trace_stays(cli, tmp_path):
    cli("report", path := tmp_path / "r.json")
    path.write_text(path.read_text().replace("process_name", "my_own_name"))
    assert_left_alone(cli, "report", path)


def test_a_received_bundle_stays(cli, tmp_path):
    cli("bundle", tmp_path / "sent.zip", "--models")
    assert_left_alone(cli, "bundle", shutil.copyfile(tmp_path / "sent.zip", tmp_path / "copy.zip"))
    theirs = Cli(tmp_path / "theirs.db")
    theirs("import", tmp_path / "sent.zip")
    assert_left_alone(theirs, "bundle", tmp_path / "sent.zip")


def test_a_place_that_cannot_be_is_refused(cli, tmp_path):
    assert ".html" in cli("report", tmp_path / "report.pdf", status=2).err
    assert "no folder" in cli("report", tmp_path / "absent/report.html", status=2).err


@pytest.mark.parametrize(("command", "name"), [OURS[1], OURS[3]])
def test_they_say_what_they_took(cli, tmp_path, command, name):
    with Store.open(cli.db) as store:
        start_run(store, SETUP)
    cli("import", CPU_PROFILE)
    latest = cli(command, tmp_path / name).out
    assert "from run 2 (run 1.13.1 1.14.0, time, " in latest
    assert "unfinished" in latest
    assert cli.json(command, tmp_path / name, "--run", 1)["run"] == 1
    assert "from the profile cpu-1.23.2" in cli(command, tmp_path / name, "--profile", "cpu-1.23.2").out
