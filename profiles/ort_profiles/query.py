"""A user's own SQL, read-only."""

import marshal
import sqlite3
import tempfile
from array import array
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from ort_profiles import schema
from ort_profiles.errors import BadData
from ort_profiles.profiles import profile_row
from ort_profiles.store import Store

_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_READING_PRAGMAS = {"table_info", "table_xinfo", "table_list", "index_list", "index_info", "foreign_key_list"}
_STEPS_BETWEEN_SIGNAL_CHECKS = 100_000
_ROWS_PER_BATCH = 100


class Rows(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]


def run_query(store: Store, query: str, profile: str | None = None) -> Rows:
    """Under `profile`, `slice` and the views on it hold that profile alone, with ids from 0 in time order."""
    with stream_query(store, query, profile) as (columns, rows):
        return Rows(columns, list(rows))


@contextmanager
def stream_query(
    store: Store, query: str, profile: str | None = None
) -> Iterator[tuple[list[str], Iterator[tuple[Any, ...]]]]:
    """The columns and rows of `run_query`, in bounded memory.

    Rows wait in a file. An open cursor would lock a running search out of the store for as long as a pager is open.
    """
    with tempfile.TemporaryFile() as waiting:
        sizes = array("q")
        with _only_profile(store, profile), _read_only(store.db.conn), closing(store.db.conn.execute(query)) as cursor:
            if cursor.description is None:
                raise BadData("The query is empty. Try: SELECT * FROM stage_time")
            columns = [column[0] for column in cursor.description]
            while batch := cursor.fetchmany(_ROWS_PER_BATCH):
                sizes.append(waiting.write(marshal.dumps(batch)))
        waiting.seek(0)
        yield columns, (row for size in sizes for row in marshal.loads(waiting.read(size)))


@contextmanager
def _only_profile(store: Store, profile: str | None) -> Iterator[None]:
    views = {}
    if profile is not None:
        row = profile_row(store, profile)
        first, last = row["first_timing"], row["first_timing"] + row["slices"] - 1
        # A temporary view hides the stored one of its name, but not from other stored views.
        views = {"slice": schema.slice_query(first, f"timing.id BETWEEN {first} AND {last}"), **schema.SLICE_VIEWS}
    for name, view in views.items():
        store.db.execute(f"CREATE TEMP VIEW {name} AS {view}")
    try:
        yield
    finally:
        for name in views:
            store.db.execute(f"DROP VIEW temp.{name}")


@contextmanager
def _read_only(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("PRAGMA query_only = ON")
    connection.set_authorizer(_authorize)
    # Python sees Ctrl-C only while it runs code of its own.
    connection.set_progress_handler(lambda: None, _STEPS_BETWEEN_SIGNAL_CHECKS)
    try:
        yield
    except (sqlite3.Error, UnicodeEncodeError) as error:
        code = getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_INTERRUPT:
            raise KeyboardInterrupt from error
        if code in (sqlite3.SQLITE_AUTH, sqlite3.SQLITE_READONLY):
            raise BadData("`sql` only reads. To change the store, open it with sqlite3.") from error
        raise BadData(
            f"The query failed: {error}. `SELECT name, sql FROM sqlite_master` lists tables and columns."
        ) from error
    finally:
        connection.set_progress_handler(None, 0)
        connection.set_authorizer(None)
        connection.execute("PRAGMA query_only = OFF")


def _authorize(action: int, first: str | None, *_: str | None) -> int:
    """`query_only` alone would allow ATTACH and VACUUM INTO, which make files."""
    describes_schema = action == sqlite3.SQLITE_PRAGMA and (first or "").lower() in _READING_PRAGMAS
    # The first use of a table-valued function such as json_each asks for this, and writes nothing.
    declares_function = action == sqlite3.SQLITE_UPDATE and first == "sqlite_master"
    return sqlite3.SQLITE_OK if action in _READING or describes_schema or declares_function else sqlite3.SQLITE_DENY
