"""One SQLite file that holds runs, samples and profiles."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from sqlite_utils import Database

from ort_profiles import schema
from ort_profiles.errors import BadData, StoreUnavailable

LOCK_WAIT_SECONDS = 600
_DAMAGED = {sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT}
_UNAVAILABLE = {
    sqlite3.SQLITE_FULL: "Free some disk space, here and in TMPDIR",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space",
    sqlite3.SQLITE_BUSY: "Close the program that holds it",
    sqlite3.SQLITE_READONLY: "Make it and its folder writable, or choose another with --db",
    sqlite3.SQLITE_CANTOPEN: "Make it and its folder writable, or choose another with --db",
}


class Store:
    """Every write is one transaction, so other commands may share the file and a killed one damages nothing."""

    def __init__(self, path: Path, db: Database) -> None:
        self.path = path
        self.db = db

    @classmethod
    def open(cls, path: Path | str, *, create: bool = True) -> Self:
        path = Path(path)
        if create:
            path.parent.mkdir(parents=True, exist_ok=True)
        elif not path.exists():
            raise BadData(
                f"There is no store at {path}. Use `run`, `compare` or `import` first, or name one with --db."
            )
        with _explained(path):
            connection = sqlite3.connect(path.absolute(), timeout=LOCK_WAIT_SECONDS)
            store = cls(path, Database(connection, execute_plugins=False))
            try:
                store._migrate()
            except BaseException:
                store.close()
                raise
        return store

    @classmethod
    def temporary(cls) -> Self:
        """A store in a nameless file that is gone once it is closed."""
        store = cls(Path("(temporary)"), Database(sqlite3.connect(""), execute_plugins=False))
        store._migrate()
        return store

    @contextmanager
    def transaction(self, *, lock: bool = True) -> Iterator[Database]:
        """Commit on success. Without `lock` others may write meanwhile, which suits temporary tables."""
        if self.db.conn.in_transaction:
            yield self.db
            return
        with _explained(self.path), self.db.conn:
            self.db.conn.execute("BEGIN IMMEDIATE" if lock else "BEGIN")
            yield self.db

    def rows(self, query: str, *parameters: object) -> list[dict[str, Any]]:
        with _explained(self.path):
            return list(self.db.query(query, parameters))

    def close(self) -> None:
        self.db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.close()
        if isinstance(error, sqlite3.Error):
            with _explained(self.path):
                raise error

    def _migrate(self) -> None:
        if self._version() < schema.VERSION:
            with self.transaction() as db:
                # Another command may have done it while this one waited for the lock.
                schema.migrate(db, self._version())

    def _version(self) -> int:
        application, version, objects = self.db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application != schema.APPLICATION_ID and (application or version or objects):
            raise BadData(f"{self.path} is another program's database. Choose a different file with --db.")
        if version > schema.VERSION:
            raise BadData(
                f"{self.path} was written by a newer ort-bisect (schema {version}; this one reads up to "
                f"{schema.VERSION}). Upgrade ort-bisect, or choose a different file with --db."
            )
        return int(version)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if primary_code in _DAMAGED:
            raise BadData(f"{path} is damaged or is not a store ({error}). Choose another file with --db.") from error
        if primary_code in _UNAVAILABLE:
            raise StoreUnavailable(
                f"Cannot use the store {path}: {error}. What it held is intact. {_UNAVAILABLE[primary_code]}."
            ) from error
        raise
