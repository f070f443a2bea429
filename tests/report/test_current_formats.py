"""The store of schema 3 and the bundle of format 2, which every later release must open whole.

0.2.0 wrote the store: a search, a comparison of outputs with remedies, a trend and a crash, with the machine's id
replaced. The bundle is that of its first run, with an empty plotly.js to keep it small.
"""

import json
import shutil

import pytest

from ort_profiles.runs import load_run
from ort_profiles.store import Store
from recordings import DATA, Cli
from shared_files import leaks, unzipped

SEARCH = "1.21.0 runs lrn.onnx 4.1 times slower than 1.20.1"


@pytest.mark.parametrize(
    ("run_id", "samples", "words"),
    [
        (1, 14, [SEARCH, "LRN slowed from 694 µs to 3.14 ms"]),
        (2, 33, ["gives other outputs for pad_avgpool.onnx", "With Pad_Fusion off"]),
        (3, 23, ["Use 1.20.1 for lrn.onnx"]),
        (4, 26, ["fails to run matmul_bn.onnx", "First input does not have rank 2"]),
    ],
    ids=["run", "outputs", "trend", "crash"],
)
def test_a_run_of_schema_3_is_shown_and_shared(cli, tmp_path, run_id, samples, words):
    shutil.copyfile(DATA / "stored/schema-3.db", cli.db)
    with Store.open(cli.db) as store:
        assert len(load_run(store, run_id).samples) == samples
    cli("bundle", tmp_path / "out.zip", "--run", run_id)
    files = unzipped(tmp_path / "out.zip")
    assert [each for each in words if each not in files["issue.md"].decode().replace("\\", "")] == []
    assert leaks(files, [b"example-user"]) == []


def test_a_single_stage_has_one_p99_from_all_its_timed_calls(cli, tmp_path):
    shutil.copyfile(DATA / "stored/schema-3.db", cli.db)
    cli("report", tmp_path / "issue.md", "--run", 1)
    (row,) = [line for line in (tmp_path / "issue.md").read_text(encoding="utf-8").splitlines() if "p99" in line]
    assert row.startswith("| lrn | p99 |")


def test_a_bundle_of_format_2_gives_the_figures_of_its_store(cli, tmp_path):
    shutil.copyfile(DATA / "stored/schema-3.db", cli.db)
    theirs = Cli(tmp_path / "theirs.db")
    theirs("import", DATA / "stored/format-2.zip")
    ours, imported = (each.json("percentiles", "--run", 1) for each in (cli, theirs))
    assert {row["source"] for row in imported} == {"timed", "profiled"}
    assert [(row["count"], row["p50"]) for row in imported] == [(row["count"], row["p50"]) for row in ours]
    assert json.loads(theirs.value("SELECT result FROM run"))["steps"][0]["first_bad"] == "1.21.0"
    theirs("report", tmp_path / "issue.md")
    assert SEARCH in (tmp_path / "issue.md").read_text(encoding="utf-8")
