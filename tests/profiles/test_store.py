import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from ort_profiles import schema
from ort_profiles.errors import BadData
from ort_profiles.records import CandidateLevel, Finding, Result, Sample, StageTimes, Step
from ort_profiles.runs import add_sample, finish_run, load_evidence, load_run, start_run
from ort_profiles.store import Store
from recordings import CPU_PROFILE, NSIGHT_GOOD, SETUP, node, session, write

SAMPLE = Sample("1.13.1", 0, "search", 1.5, 5e6, figures={"time": 5e6}, stages={"infer": StageTimes(1, 2, 3, 4)})
WRITER = """
import sys
from pathlib import Path
from ort_profiles.records import RunSetup, Sample
from ort_profiles.runs import add_sample, start_run
from ort_profiles.store import Store
with Store.open(Path(sys.argv[1])) as store:
    run = start_run(store, RunSetup("run", "a", "b", "time", "ns", "cpu", [], {}, {}, []))
    for block in range(int(sys.argv[2])):
        add_sample(store, run, Sample("a", block, "search", 0, 1))
        print(block, flush=True)
"""
COMMAND = [sys.executable, "-c", "from ort_bisect.cli import main; main()"]


def test_a_run_comes_back_as_it_was_stored(cli):
    result = Result(
        "range",
        "Slower.",
        steps=[Step("1.13.1", "1.14.0", 1.6, (1.5, 1.7))],
        findings=[Finding("slower-op", "Resize", "text", figures={"nodes": [1]})],
        candidates=[CandidateLevel("1.13.1", "release", ratio=1.0, interval=(0.9, 1.1))],
        sides=("1.13.1", "1.14.0"),
    )
    with Store.open(cli.db) as store:
        run_id = start_run(store, SETUP)
        add_sample(store, run_id, SAMPLE)
        assert load_run(store).result is None
        finish_run(store, run_id, result)
        run = load_run(store, run_id)
    assert (run.setup, run.samples, run.result) == (SETUP, [SAMPLE], result)
    assert cli.value("SELECT first_bad FROM step") == "1.14.0"
    assert cli.value("SELECT subject FROM finding") == "Resize"
    assert cli.json("list")["runs"][0]["verdict"] == "range"


def test_an_older_store_is_migrated_and_a_newer_one_refused(cli, monkeypatch):
    cli("import", CPU_PROFILE)
    with monkeypatch.context() as later_release:
        later_release.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, lambda db: db.execute("CREATE TABLE new (a)")))
        later_release.setattr(schema, "VERSION", schema.VERSION + 1)
        assert cli.value("SELECT count(*) FROM slice LEFT JOIN new") == 167
    before = cli.db.read_bytes()
    assert "newer ort-bisect" in cli("list", status=2).err
    assert cli.db.read_bytes() == before


@pytest.mark.parametrize("content", [NSIGHT_GOOD.read_bytes(), b"my notes\n" * 100], ids=["sqlite", "text"])
def test_a_foreign_file_is_not_taken_for_a_store(cli, content):
    cli.db.write_bytes(content)
    assert "--db" in cli("import", CPU_PROFILE, status=2).err
    assert cli.db.read_bytes() == content


def test_reading_makes_no_store(cli):
    with pytest.raises(BadData, match="no store"):
        Store.open(cli.db, create=False)
    assert cli.json("list") == {"runs": [], "profiles": []}
    cli("diff", CPU_PROFILE, CPU_PROFILE)
    assert not cli.db.exists()


def test_commands_can_create_and_fill_one_store_at_once(cli):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, cli.db, "15"], stdout=subprocess.DEVNULL) for _ in "abc"]
    importers = [subprocess.Popen([*COMMAND, "import", NSIGHT_GOOD, "--db", cli.db]) for _ in "ab"]
    assert [process.wait() for process in writers + importers] == [0] * 5
    assert cli.value("SELECT count(*) FROM sample") == 45
    assert cli.value("SELECT count(*) FROM profile") == 1


def test_kill_9_loses_no_sample_that_was_added(cli):
    with subprocess.Popen([sys.executable, "-c", WRITER, cli.db, "100000"], stdout=subprocess.PIPE) as writer:
        added = [writer.stdout.readline() for _ in range(10)]
        writer.kill()
        added += writer.stdout.readlines()
    with Store.open(cli.db) as store:
        assert len(load_run(store).samples) in (len(added), len(added) + 1)


def test_kill_9_during_an_import_leaves_the_store_as_it_was(cli, tmp_path):
    cli("import", CPU_PROFILE)
    before, size = cli.dump(), cli.db.stat().st_size
    large = write(tmp_path / "large.json", session([[node("n", "Relu", 5)] * 20] * 100))
    # With a cache of one page, rows reach the file before the commit that never comes.
    script = f"""
import os, pathlib
from ort_profiles.importing import ProfileFile, Store, import_profile
store = Store.open(pathlib.Path({str(cli.db)!r}))
store.db.execute("PRAGMA cache_size = 1")
with store.transaction():
    import_profile(store, "large", [ProfileFile(pathlib.Path({str(large)!r}))])
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -signal.SIGKILL
    assert cli.db.stat().st_size > size
    assert cli.value("SELECT count(*) FROM profile") == 1
    assert cli.dump() == before


def test_a_full_disk_is_explained_and_nothing_is_lost(cli):
    cli("import", CPU_PROFILE)
    resource = pytest.importorskip("resource")
    before, size = cli.dump(), cli.db.stat().st_size
    done = subprocess.run(
        [*COMMAND, "import", NSIGHT_GOOD, "--db", cli.db],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, "Traceback" in done.stderr, "space" in done.stderr) == (4, False, True)
    assert cli.dump() == before


def test_every_view_works_in_plain_sqlite(cli):
    cli("import", CPU_PROFILE, NSIGHT_GOOD)
    with closing(sqlite3.connect(cli.db)) as connection:
        for view in ("slice", *schema.SLICE_VIEWS):
            assert connection.execute(f"SELECT count(*) FROM {view}").fetchone()[0] > 0


def test_evidence_is_read_beside_a_result_that_holds_an_infinity(tmp_path):
    with Store.open(tmp_path / "runs.db") as store:
        for result in ('{"ratio": Infinity, "evidence": [1]}', '{"ratio": Infinity}'):
            store.db.execute("UPDATE run SET result = ? WHERE id = ?", [result, start_run(store, SETUP)])
        assert [(run, evidence) for run, _, evidence in load_evidence(store)] == [(1, [1])]
