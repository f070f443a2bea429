import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from ort_common.timed_calls import MOST_KEPT, Span
from ort_harness.timed_calls import timed_calls
from ort_profiles import schema
from ort_profiles.records import CandidateLevel, Result, Sample, StageTimes
from ort_profiles.runs import add_sample, finish_run, load_run, start_run
from ort_profiles.store import Store
from recordings import DATA, SETUP, node, session, write
from stored_run import BAD, GOOD, store_run

COMMIT = "ab12" * 10


def store_samples(db, *samples, command="run"):
    """Each sample is a candidate, a block, and the durations of its stages."""
    with Store.open(db) as store:
        run_id = start_run(store, replace(SETUP, command=command, good="old", bad="new"))
        for candidate, block, by_stage in samples:
            stages = dict.fromkeys(by_stage, StageTimes(1))
            calls = timed_calls(np.sum(list(by_stage.values()), axis=0), by_stage)
            add_sample(store, run_id, Sample(candidate, block, "search", 0, 1, stages=stages, timed_calls=calls))
        names = dict.fromkeys(candidate for candidate, *_ in samples)
        levels = [CandidateLevel(name, "commit" if name == COMMIT else "release") for name in names]
        finish_run(store, run_id, Result("range", "Slower.", candidates=levels, sides=("old", "new")))


def lines(table):
    return [" ".join(line.split()) for line in table.strip().splitlines()]


def test_thinned_calls_keep_their_percentiles_and_extremes(cli):
    processes = np.random.default_rng(0).lognormal(13, 0.5, (4, 20_000)).round()
    store_samples(cli.db, *(("old", 1, {"infer": each}) for each in processes))
    (row,) = cli.json("percentiles", "--stage", "infer")
    assert [row[key] for key in ("count", "total", "min", "max")] == [
        processes.size,
        processes.sum(),
        processes.min(),
        processes.max(),
    ]
    assert [row["p50"], row["p90"], row["p99"]] == pytest.approx(np.percentile(processes, [50, 90, 99]), rel=0.01)
    assert cli.value("SELECT count(*) FROM call WHERE stage = 'infer'") == 4 * MOST_KEPT
    assert cli.value("SELECT percentile(dur, 99) FROM call WHERE stage = 'infer'") == pytest.approx(row["p99"])


def test_timed_calls_stand_for_stages_and_the_profile_for_nodes(cli, tmp_path):
    store_run(cli.db, tmp_path)
    heading, _, _, *rows = lines(cli("percentiles").out)
    assert heading == f"A is run1-{GOOD}, B is run1-{BAD}"
    assert rows[:2] == ["timed latency 1.6 ms 1.9 ms 1.19x +300 µs", "timed infer call 1.6 ms 1.9 ms 1.19x +300 µs"]
    assert rows[2].startswith("profiled infer LRN_1_kernel_time")
    assert not [row for row in rows if "model_run" in row or "fence" in row]
    for options in (["--source", "profiled"], ["--name", "model_run"], ["--include-warmup"]):
        table = cli("percentiles", *options).out
        assert "model_run" in table and "timed" not in table
    every_row = cli.json("percentiles", "--profile", f"run1-{GOOD}")
    assert [(row["source"], row["name"]) for row in every_row[:3]] == [
        ("timed", "latency"),
        ("timed", "call"),
        ("profiled", "model_run"),
    ]
    assert {(row["profile"], row["run"], row["candidate"]) for row in every_row} == {(f"run1-{GOOD}", 1, GOOD)}


def test_the_stage_that_changed_most_comes_first_whichever_way(cli):
    old, new = {"large": [9000], "slower": [100], "faster": [700]}, {"large": [9001], "slower": [300], "faster": [200]}
    store_samples(cli.db, ("old", 1, old), ("new", 1, new))
    assert [row["stage"] for row in cli.json("percentiles")] == 2 * [None, "faster", "slower", "large"]


def test_a_node_counts_as_often_as_it_runs_and_also_if_only_one_side_has_it(cli, tmp_path):
    old = [node("once", "Conv", 100), *[node("looped", "Add", 10)] * 20]
    new = [node("once", "Conv", 130), *[node("looped", "Add", 15)] * 20, node("new", "Cast", 50)]
    cli("import", write(tmp_path / "old.json", session([old] * 6)), write(tmp_path / "new.json", session([new] * 6)))
    table = cli("percentiles", "--profile", "old", "--profile", "new").out
    assert [line.split()[2] for line in lines(table) if "kernel_time" in line] == [
        "looped_kernel_time",
        "new_kernel_time",
        "once_kernel_time",
    ]


def test_two_sides_are_taken_from_the_rounds_that_hold_both(cli):
    quiet, busy = {"infer": [100]}, {"infer": [900] * 5}
    store_samples(cli.db, ("old", 1, quiet), ("new", 1, {"infer": [200]}), ("old", 2, busy), (COMMIT, 2, busy))
    assert [row["p50"] for row in cli.json("percentiles", "--stage", "infer")] == [100, 200]
    assert "same rounds" not in cli("percentiles", "--candidate", "old", "--candidate", COMMIT[:8]).out
    assert "not timed in the same rounds" in cli("percentiles", "--candidate", "new", "--candidate", COMMIT).out
    assert "It measured: old, new" in cli("percentiles", "--candidate", "typo", status=2).err


@pytest.mark.parametrize(("share", "is_said"), [(0.01, False), (0.6, True)])
def test_waits_that_were_taken_off_are_mentioned(cli, share, is_said):
    calls = timed_calls([100] * 9, {}, Span.TIME_PER_ITEM)
    with Store.open(cli.db) as store:
        sample = Sample(SETUP.good, 1, "ends", 0, 100, figures={"wait_share": share}, timed_calls=calls)
        add_sample(store, start_run(store, SETUP), sample)
    assert ("busy" in cli("percentiles").out) == is_said


@pytest.mark.parametrize("purposes", [("confirm", "search"), ("compare", "look"), ("ends", "remedy")])
def test_processes_that_only_steered_or_experimented_are_left_out(cli, purposes):
    with Store.open(cli.db) as store:
        run_id = start_run(store, SETUP)
        for block, (purpose, durations) in enumerate(zip(purposes, ([100], [900] * 5), strict=True)):
            for side in (SETUP.good, SETUP.bad):
                add_sample(store, run_id, Sample(side, block, purpose, 0, 1, timed_calls=timed_calls(durations, {})))
    assert [row["max"] for row in cli.json("percentiles")] == [100, 100]


def test_a_trend_has_a_row_for_each_release(cli):
    store_samples(cli.db, ("old", 1, {"infer": [1]}))
    store_samples(cli.db, *((name, 1, {"infer": [500]}) for name in ("old", "middle", "new")), command="trend")
    assert lines(cli("percentiles", "--run", "2", "--stage", "infer").out)[3:] == [
        f"timed infer call {name} 1 500 ns 500 ns" for name in ("old", "middle", "new")
    ]
    assert "no run 3" in cli("percentiles", "--run", "3", status=2).err


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_store_keeps_its_rows_and_takes_timed_calls(cli, version):
    shutil.copyfile(DATA / f"stored/schema-{version}.db", cli.db)
    with closing(sqlite3.connect(cli.db)) as connection:
        before = connection.execute("SELECT * FROM sample").fetchall()
    assert {row["source"] for row in cli.json("percentiles")} == {"profiled"}
    with Store.open(cli.db) as store:
        assert store.db.execute("PRAGMA user_version").fetchone() == (schema.VERSION,)
        assert store.db.execute("SELECT * FROM sample").fetchall() == before
        assert not any(sample.timed_calls for sample in load_run(store).samples)
    store_samples(cli.db, ("old", 1, {"infer": [5, 7]}))
    assert [row["p50"] for row in cli.json("percentiles", "--source", "timed")] == [6, 6]
