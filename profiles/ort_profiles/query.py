"""A user's own SQL, read-only. It runs on APSW's SQLite, since Python's own lacks the percentile functions."""

import marshal
import re
import tempfile
from array import array
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple

import apsw

from ort_profiles import schema
from ort_profiles.errors import BadData
from ort_profiles.profiles import profile_row
from ort_profiles.store import LOCK_WAIT_SECONDS, Store

_READING = {apsw.SQLITE_SELECT, apsw.SQLITE_READ, apsw.SQLITE_FUNCTION, apsw.SQLITE_RECURSIVE}
_READING_PRAGMAS = {"table_info", "table_xinfo", "table_list", "index_list", "index_info", "foreign_key_list"}
_READ_ONLY = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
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
        with _connection(store, profile) as connection:
            columns, rows = _columns(connection, query), connection.execute(query)
            while batch := list(islice(rows, _ROWS_PER_BATCH)):
                sizes.append(waiting.write(marshal.dumps(batch)))
        waiting.seek(0)
        yield columns, (row for size in sizes for row in marshal.loads(waiting.read(size)))


def _columns(connection: apsw.Connection, query: str) -> list[str]:
    statements = []

    def describe(cursor: apsw.Cursor, statement: str, _bindings: object) -> bool:
        statements.append((statement, [name for name, _ in cursor.get_description()]))
        return False

    cursor = connection.cursor()
    cursor.exec_trace = describe
    with suppress(apsw.ExecTraceAbort):
        cursor.execute(query)
    statement, columns = statements[0] if statements else ("", [])
    if not columns:
        raise BadData("The query is empty. Try: SELECT * FROM stage_time")
    if re.sub(r"--.*|/\*[\s\S]*?\*/|[;\s]", "", query[len(statement) :]):
        raise BadData("That is more than one query. Give one at a time.")
    return columns


def _views_of(store: Store, profile: str) -> dict[str, str]:
    """A temporary view hides the stored one of its name, but not from other stored views."""
    row = profile_row(store, profile)
    first, last = row["first_timing"], row["first_timing"] + row["slices"] - 1
    return {"slice": schema.slice_query(first, f"timing.id BETWEEN {first} AND {last}"), **schema.SLICE_VIEWS}


@contextmanager
def _connection(store: Store, profile: str | None) -> Iterator[apsw.Connection]:
    views = {} if profile is None else _views_of(store, profile)
    try:
        with closing(apsw.Connection(store.path.absolute().as_uri(), flags=_READ_ONLY)) as connection:
            connection.set_busy_timeout(1000 * LOCK_WAIT_SECONDS)
            for name, view in views.items():
                connection.execute(f"CREATE TEMP VIEW {name} AS {view}")
            connection.authorizer = _authorize
            # Python sees Ctrl-C only while it runs code of its own.
            connection.set_progress_handler(lambda: False, _STEPS_BETWEEN_SIGNAL_CHECKS)
            yield connection
    except (apsw.AuthError, apsw.ReadOnlyError) as error:
        raise BadData("`sql` only reads. To change the store, open it with sqlite3.") from error
    except (apsw.Error, UnicodeError) as error:
        raise BadData(
            f"The query failed: {error}. `SELECT name, sql FROM sqlite_master` lists tables and columns."
        ) from error


def _authorize(action: int, first: str | None, *_: str | None) -> int:
    """Allows only reading. A read-only connection alone would allow ATTACH and VACUUM INTO, which make files."""
    describes_schema = action == apsw.SQLITE_PRAGMA and (first or "").lower() in _READING_PRAGMAS
    # The first use of a table-valued function such as json_each asks for this, and writes nothing.
    declares_function = action == apsw.SQLITE_UPDATE and first == "sqlite_master"
    return apsw.SQLITE_OK if action in _READING or describes_schema or declares_function else apsw.SQLITE_DENY
