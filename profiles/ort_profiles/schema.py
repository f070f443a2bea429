"""The store's tables and views. A released migration is never edited: append another."""

from collections.abc import Callable

from sqlite_utils import Database

APPLICATION_ID = int.from_bytes(b"ORTB")

TABLES = (
    """CREATE TABLE run (
        id INTEGER PRIMARY KEY, started_at REAL NOT NULL, command TEXT NOT NULL,
        good TEXT NOT NULL, bad TEXT NOT NULL, metric TEXT NOT NULL, unit TEXT NOT NULL, device TEXT NOT NULL,
        arguments TEXT NOT NULL, machine TEXT NOT NULL, settings TEXT NOT NULL, workloads TEXT NOT NULL,
        verdict TEXT, result TEXT, imported INTEGER NOT NULL DEFAULT 0)""",
    """CREATE TABLE sample (
        id INTEGER PRIMARY KEY, run_id INTEGER NOT NULL REFERENCES run (id), candidate TEXT NOT NULL,
        block INTEGER NOT NULL, purpose TEXT NOT NULL, taken_at REAL NOT NULL, value REAL, error TEXT,
        figures TEXT NOT NULL, stages TEXT NOT NULL)""",
    "CREATE INDEX sample_by_run ON sample (run_id)",
    """CREATE TABLE profile (
        id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, digest TEXT NOT NULL, run_id INTEGER REFERENCES run (id),
        machine TEXT, one_clock INTEGER NOT NULL, context TEXT NOT NULL,
        slices INTEGER NOT NULL, first_timing INTEGER NOT NULL, first_label INTEGER NOT NULL)""",
    """CREATE TABLE label (
        id INTEGER PRIMARY KEY, profile_id INTEGER NOT NULL REFERENCES profile (id),
        name TEXT NOT NULL, category TEXT NOT NULL, kind TEXT NOT NULL, stage TEXT, thread INTEGER,
        op_type TEXT, provider TEXT, shape TEXT, device INTEGER, stream INTEGER, stream_kind TEXT, bytes INTEGER)""",
    """CREATE TABLE timing (
        id INTEGER PRIMARY KEY, ts INTEGER NOT NULL, dur INTEGER NOT NULL,
        label_id INTEGER NOT NULL REFERENCES label (id), item INTEGER, warmup INTEGER NOT NULL)""",
)


def slice_query(first_timing: int = 0, condition: str = "TRUE") -> str:
    return f"""
        SELECT timing.id - {first_timing} AS id, ts, dur, label.name AS name, category, profile.name AS profile,
               stage, warmup, item, kind, thread, op_type, provider, shape, device, stream, stream_kind, bytes
        FROM timing CROSS JOIN label ON label.id = label_id CROSS JOIN profile ON profile.id = profile_id
        WHERE {condition}"""


def _per_item(kinds: str, columns: str) -> str:
    return f"""
        SELECT profile, stage, {columns}, count(*) AS calls, sum(dur) AS total, avg(dur) AS mean,
               1.0 * sum(dur) / count(DISTINCT item) AS per_item
        FROM slice WHERE kind IN ({kinds}) AND NOT warmup
        GROUP BY profile, stage, {columns} ORDER BY profile, total DESC"""


SLICE_VIEWS = {
    "stage_time": _per_item("'run', 'stage'", "category"),
    "operator_time": _per_item("'node'", "op_type, provider"),
    "node_time": _per_item("'node'", "name, op_type, provider"),
    "kernel_time": _per_item("'kernel'", "name"),
    "stream_use": _per_item("'kernel', 'upload', 'download', 'copy', 'memset'", "device, stream, stream_kind, kind"),
}


def _result_list(key: str, *fields: str) -> str:
    columns = ", ".join(f"json_extract(entry.value, '$.{field}') AS {field}" for field in fields)
    return f"""
        SELECT run.id AS run_id, entry.key + 1 AS rank, {columns}
        FROM run, json_each(CASE WHEN json_valid(result) THEN result END, '$.{key}') AS entry"""


RUN_VIEWS = {
    "call": """
        SELECT run_id, candidate, sample_id, block, purpose, span AS name, stage, duration.value AS dur
        FROM timed_calls JOIN sample ON sample.id = sample_id, json_each(durations) AS duration""",
    "step": _result_list("steps", "last_good", "first_bad", "ratio", "interval"),
    "finding": _result_list("findings", "kind", "subject", "share", "text", "advice"),
}


def _first_release(db: Database) -> None:
    for statement in TABLES:
        db.execute(statement)


def _question_as_options(db: Database) -> None:
    db.execute("ALTER TABLE run ADD COLUMN question TEXT NOT NULL DEFAULT '{}'")


def _timed_calls(db: Database) -> None:
    db.execute(
        """CREATE TABLE timed_calls (
            id INTEGER PRIMARY KEY, sample_id INTEGER NOT NULL REFERENCES sample (id), span TEXT NOT NULL,
            stage TEXT, count INTEGER NOT NULL, total INTEGER NOT NULL, durations TEXT NOT NULL)"""
    )
    db.execute("CREATE INDEX timed_calls_by_sample ON timed_calls (sample_id)")


MIGRATIONS: tuple[Callable[[Database], None], ...] = (
    _first_release,
    _question_as_options,
    _timed_calls,
)
VERSION = len(MIGRATIONS)


def migrate(db: Database, version: int) -> None:
    """Bring a store of `version` up to date, inside the caller's transaction. Views are made afresh."""
    for migration in MIGRATIONS[version:]:
        migration(db)
    for name, query in {"slice": slice_query(), **SLICE_VIEWS, **RUN_VIEWS}.items():
        db.create_view(name, query, replace=True)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {VERSION}")
