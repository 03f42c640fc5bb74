"""Opens the results file, brings it up to date, and turns SQLite's faults into advice."""

import os
import sqlite3
import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from llmeval.core.errors import StoreError
from llmeval.core.jsontext import dumps
from llmeval.core.secrets import redact
from llmeval.store.migrations import APPLICATION_ID, MIGRATIONS

WAIT = 120  # seconds that one process waits for another's write

_ADVICE = {
    "SQLITE_FULL": "Free some disk space. What was stored before is whole.",
    "SQLITE_IOERR": "The disk may be full. What was stored before is whole.",
    "SQLITE_BUSY": "Another program keeps it locked. Close that and try again.",
    "SQLITE_NOTADB": "Move the file away to start a new one.",
    "SQLITE_CORRUPT": "Restore it from a copy, or move it away to start a new one.",
}


def stored(value: Any) -> str:
    """A value as a column holds it: JSON, without secrets."""
    return redact(dumps(value))


class Database:
    """One connection, to `path` or else to a temporary file. Use it from one thread at a time."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        name = path.resolve().as_uri() if path else ""
        if path and not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists():
            name += "?immutable=1"  # or even a reader would have to create files beside it
        with self._explained():
            self._connection = sqlite3.connect(
                name, uri=True, timeout=WAIT, isolation_level=None, check_same_thread=False
            )
        weakref.finalize(self, self._connection.close)
        try:
            self._prepare()
        except StoreError:
            self.close()
            raise

    def _prepare(self) -> None:
        if self._version() < len(MIGRATIONS):
            self._enter_wal_mode()
            with self.transaction() as db:
                for migration in MIGRATIONS[self._version() :]:  # another process may have won
                    for statement in migration:
                        db.execute(statement)
                db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        # In WAL mode this still survives a killed process, without a disk flush per reply.
        self.one("PRAGMA synchronous = NORMAL")
        self.one("PRAGMA foreign_keys = ON")

    def _enter_wal_mode(self) -> None:
        """SQLite does not wait its turn for this one change, so two first runs could collide."""
        deadline = time.monotonic() + WAIT
        with self._explained():
            while True:
                try:
                    self._connection.execute("PRAGMA journal_mode = WAL")
                    return
                except sqlite3.OperationalError as error:
                    if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                        raise
                    time.sleep(0.01)

    def _version(self) -> int:
        owner, version, tables = self.one(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        )
        if tables and owner != APPLICATION_ID:
            raise StoreError(f"{self.path} is another program's database. Move it away.")
        if version > len(MIGRATIONS):
            raise StoreError(
                f"{self.path} was written by a newer llmeval (format {version}; this one reads up "
                f"to {len(MIGRATIONS)}). Upgrade llmeval. The file has not been changed."
            )
        return int(version)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            advice = _ADVICE.get(code, "Check that its folder exists and can be written.")
            raise StoreError(f"{self.path or 'Temporary store'}: {error}. {advice}") from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of the block's writes happen, or none."""
        with self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    def rows(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Any]:
        """A query's rows, read as they are needed."""
        with self._explained():
            cursor = self._connection.execute(sql, values)
            while batch := cursor.fetchmany(64):
                yield from batch

    def one(self, sql: str, values: Sequence[Any] = ()) -> Any:
        """A query's first row, or None."""
        with self._explained():
            return self._connection.execute(sql, values).fetchone()

    def write(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """One statement for each row, in one transaction."""
        with self.transaction() as db:
            db.executemany(sql, rows)

    def close(self) -> None:
        self._connection.close()


class Lock:
    """Held by the process that works on a run, and dropped by the system if that process dies."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None

    def acquire(self, wait: float = 0) -> bool:
        """Take the lock, unless another holder keeps it for `wait` seconds."""
        connection = sqlite3.connect(self._path, timeout=wait, check_same_thread=False)
        try:
            connection.execute("PRAGMA journal_mode = OFF")
            connection.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            connection.close()
            return False
        self._connection = connection
        return True

    def is_held(self) -> bool:
        """Whether anyone holds it now."""
        if not self._path.exists():
            return False
        if self._connection is None and self.acquire():
            self._drop()
            return False
        return True

    def release(self) -> None:
        self._drop()
        self._path.unlink(missing_ok=True)

    def _drop(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
