import csv
import io
import json
import tracemalloc
from contextlib import redirect_stdout

import numpy as np
import pytest

from ort_bisect.cli.app import app
from ort_profiles.query import stream_query
from ort_profiles.runs import start_run
from ort_profiles.store import Store
from recordings import CPU_PROFILE, DATA, NSIGHT_BAD, NSIGHT_GOOD, SETUP, node, session, write

DECILES = """SELECT decile, max(dur) AS dur FROM (
    SELECT dur, NTILE(10) OVER (ORDER BY dur) AS decile FROM slice WHERE name = 'model_run' AND id > 100
) GROUP BY decile"""


def test_percentiles_agree_with_the_file(cli):
    cli("import", CPU_PROFILE)
    runs = [each["dur"] * 1000 for each in json.loads(CPU_PROFILE.read_text()) if each["name"] == "model_run"][1:]
    row = cli.json("percentiles")[0]
    assert (row["name"], row["count"], row["total"]) == ("model_run", 14, sum(runs))
    assert [row["p50"], row["p90"]] == pytest.approx(np.percentile(runs, [50, 90]))
    assert (row["p95"], row["p99"]) == (None, None)
    assert float(next(csv.DictReader(io.StringIO(cli("percentiles", "--csv").out)))["p50"]) == row["p50"]


def test_two_profiles_stand_side_by_side(cli):
    cli("import", NSIGHT_GOOD, NSIGHT_BAD)
    table = cli("percentiles", "--profile", "1.13.1", "--profile", "1.14.0", "--name", "infer").out
    assert "infer infer 5.18 ms 8.35 ms 1.61x" in " ".join(table.split())


def test_what_is_not_there_is_an_error_with_a_next_step(cli):
    cli("import", CPU_PROFILE)
    assert "ort-bisect list" in cli("percentiles", "--profile", "typo", status=2).err
    assert "--include-warmup" in cli("percentiles", "--name", "session_initialization", status=2).err
    assert "neither a file nor a profile" in cli("diff", "typo", CPU_PROFILE, status=2).err
    assert "no such column" in cli("sql", "SELECT typo FROM slice", status=2).err


def test_a_query_written_for_perfetto_runs_as_it_is(cli):
    path = DATA / "ort-profiles/gpu-1.14.0-infer.json"
    cli("import", NSIGHT_GOOD, path)
    events = sorted(json.loads(path.read_text()), key=lambda each: (each["ts"], -each["dur"]))
    longest = max(each["dur"] for each in events[101:] if each["name"] == "model_run")
    rows = cli.json("sql", DECILES, "--profile", path.stem)
    assert (len(rows), rows[-1]["dur"]) == (10, longest * 1000)
    assert cli.value("SELECT count(*) FROM kernel_time", "--profile", path.stem) == 0


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM timing",
        "WITH a AS (SELECT 1) UPDATE profile SET name = 'x'",
        "DROP VIEW slice",
        "PRAGMA user_version = 9",
        "PRAGMA query_only = OFF",
        "SELECT 1; DELETE FROM timing",
        "ATTACH '{folder}/made.db' AS made",
        "VACUUM INTO '{folder}/made.db'",
        "",
    ],
)
def test_sql_only_reads(cli, tmp_path, query):
    cli("import", CPU_PROFILE)
    before = cli.db.read_bytes()
    cli("sql", query.format(folder=tmp_path), status=2)
    assert cli.db.read_bytes() == before
    assert list(tmp_path.iterdir()) == [cli.db]


def test_rows_stream_in_bounded_memory_and_lock_nobody_out(cli):
    query = "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 30000) SELECT i, zeroblob(1000) FROM n"
    tracemalloc.start()
    try:
        with Store.open(cli.db) as store, stream_query(store, query) as (_, rows), Store.open(cli.db) as other:
            assert next(rows)[0] == start_run(other, SETUP) == 1
            assert sum(1 for _ in rows) == 29_999
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


def test_json_keeps_every_column_and_value(cli):
    cli("import", CPU_PROFILE)
    assert cli.json("sql", "SELECT 1 a, 2 a, x'ff' b, 1e999 c") == [{"a": 1, "a:1": 2, "b": "ff", "c": "inf"}]


def test_names_stay_text(cli, tmp_path):
    name = "=cmd|[red]x[/blue]\x1b[2J"
    for side, dur in (("good", 100), ("bad", 900)):
        cli("import", write(tmp_path / f"{side}.json", session([[node(name, name, dur)]] * 9)))
    for arguments in (["percentiles"], ["diff", "good", "bad"], ["sql", "SELECT name FROM slice"]):
        assert "=cmd|[red]x[/blue]\\x1b[2J" in cli(*arguments).out
    assert cli("sql", "SELECT op_type, -1 FROM operator_time", "--csv").out.endswith("'=cmd|[red]x[/blue]\\x1b[2J,-1\n")
    assert cli.value("SELECT max(op_type) FROM slice") == name


@pytest.mark.parametrize("form", ["--csv", "--json"])
def test_printed_rows_are_not_held_in_memory(cli, tmp_path, form):
    cli("import", CPU_PROFILE)
    cli("sql", "SELECT 1", form)
    query = "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5000) SELECT i, hex(zeroblob(1000)) FROM n"
    with (tmp_path / "rows").open("w") as rows, redirect_stdout(rows):
        tracemalloc.start()
        app(["sql", query, form, "--db", str(cli.db)], standalone_mode=False)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < 2e6 < 1e7 < (tmp_path / "rows").stat().st_size
