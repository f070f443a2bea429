"""Runs and their samples, into the store and out again."""

import json
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import msgspec

from ort_common.timed_calls import TimedCalls
from ort_profiles.errors import BadData
from ort_profiles.records import Result, Run, RunSetup, Sample
from ort_profiles.result_json import result_as_json, result_from_json
from ort_profiles.store import Store

_JSON_COLUMNS = {
    "arguments",
    "question",
    "machine",
    "settings",
    "workloads",
    "figures",
    "stages",
    "durations",
    "result",
}


def start_run(store: Store, setup: RunSetup) -> int:
    return _insert(store, "run", {**asdict(setup), "started_at": time.time()})


def add_sample(store: Store, run_id: int, sample: Sample) -> None:
    """Store a sample. It is on disk when this returns."""
    row = asdict(replace(sample, timed_calls=[])) | {"run_id": run_id}
    del row["timed_calls"]
    with store.transaction() as db:
        sample_id = _insert(store, "sample", row)
        db.conn.executemany(
            "INSERT INTO timed_calls (sample_id, span, stage, count, total, durations) "
            "VALUES (:sample_id, :span, :stage, :count, :total, :durations)",
            [_encoded(vars(each)) | {"sample_id": sample_id} for each in sample.timed_calls],
        )


def finish_run(store: Store, run_id: int, result: Result, evidence: Sequence[object] = ()) -> None:
    """`evidence` is what the run ranked commits by. It is kept beside the result, and is no part of what is shared."""
    stored = result_as_json(result) | ({"evidence": evidence} if evidence else {})
    with store.transaction() as db:
        db.table("run").update(run_id, _encoded({"verdict": result.verdict, "result": stored}))


def load_evidence(store: Store) -> list[tuple[int, RunSetup, object]]:
    """The id, setup and evidence of each run that has some, newest first."""
    # SQLite's own JSON functions refuse a result that holds an infinity.
    rows = map(_decoded, store.rows("""SELECT * FROM run WHERE instr(result, '"evidence"') ORDER BY id DESC"""))
    return [
        (row["id"], msgspec.convert(row, RunSetup), evidence)
        for row in rows
        if (evidence := row["result"].get("evidence")) is not None
    ]


def add_imported_run(store: Store, run: Run) -> int:
    """Store a bundle's run, unless it is here already. Its result follows once its profiles have their names."""
    with store.transaction():
        for known in store.rows(
            "SELECT id FROM run WHERE started_at = ? AND json_extract(machine, '$.id') IS ? "
            "AND (SELECT count(*) FROM sample WHERE run_id = run.id) = ?",
            run.started_at,
            run.setup.machine.get("id"),
            len(run.samples),
        ):
            return int(known["id"])
        run_id = _insert(store, "run", {**asdict(run.setup), "started_at": run.started_at, "imported": True})
        for sample in run.samples:
            add_sample(store, run_id, sample)
        return run_id


def load_run(store: Store, run_id: int | None = None) -> Run:
    """That run, or the latest."""
    rows = store.rows("SELECT * FROM run WHERE id = coalesce(?, (SELECT max(id) FROM run))", run_id)
    if not rows:
        which = "no run" if run_id is None else f"no run {run_id}"
        raise BadData(f"{store.path} holds {which}. `ort-bisect list` shows what it holds.")
    row = _decoded(rows[0])
    return Run(
        id=row["id"],
        started_at=row["started_at"],
        setup=msgspec.convert(row, RunSetup),
        samples=_samples(store, row["id"]),
        result=row["result"] and result_from_json(row["result"]),
        imported=bool(row["imported"]),
    )


def list_runs(store: Store) -> list[dict[str, Any]]:
    return store.rows(
        """SELECT id, strftime('%Y-%m-%dT%H:%M:%SZ', started_at, 'unixepoch') AS started, command, good, bad,
                  coalesce((SELECT group_concat(value, ' ') FROM json_each(workloads, '$[0].command')),
                           json_extract(settings, '$.workload')) AS workload,
                  metric, device, verdict, (SELECT count(*) FROM sample WHERE run_id = run.id) AS samples,
                  json_extract(machine, '$.id') AS machine, imported
           FROM run ORDER BY id"""
    )


def _samples(store: Store, run_id: int) -> list[Sample]:
    rows = store.rows("SELECT * FROM sample WHERE run_id = ? ORDER BY id", run_id)
    calls = _timed_calls(store, run_id)
    return [replace(msgspec.convert(_decoded(row), Sample), timed_calls=calls[row["id"]]) for row in rows]


def _timed_calls(store: Store, run_id: int) -> defaultdict[int, list[TimedCalls]]:
    """By the sample's id."""
    by_sample = defaultdict(list)
    for row in store.rows(
        "SELECT own.* FROM timed_calls AS own JOIN sample ON sample.id = sample_id WHERE run_id = ? ORDER BY own.id",
        run_id,
    ):
        by_sample[row["sample_id"]].append(msgspec.convert(_decoded(row), TimedCalls))
    return by_sample


def _insert(store: Store, table: str, record: dict[str, Any]) -> int:
    with store.transaction() as db:
        row_id = db.table(table).insert(_encoded(record)).last_pk
    assert isinstance(row_id, int)
    return row_id


def _encoded(record: dict[str, Any]) -> dict[str, Any]:
    return {name: json.dumps(value) if name in _JSON_COLUMNS else _storable(value) for name, value in record.items()}


def _storable(value: object) -> object:
    # A file name that is not UTF-8 reaches Python with surrogates, which SQLite refuses.
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _decoded(row: dict[str, Any]) -> dict[str, Any]:
    return {column: json.loads(value) if value and column in _JSON_COLUMNS else value for column, value in row.items()}
