"""Opens the results file, brings it up to date, and turns SQLite's faults into advice."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from llmeval.core.errors import StoreError
from llmeval.core.jsontext import dumps
from llmeval.core.secrets import redact
from llmeval.store.migrations import APPLICATION_ID, MIGRATIONS

WAIT = 120  # seconds that one process waits for another's write
_BATCH = 64  # rows

_ADVICE = {
    "SQLITE_FULL": "Free some disk space. What was stored before is whole.",
    "SQLITE_IOERR": "The disk may be full. What was stored before is whole.",
    "SQLITE_BUSY": "Another program keeps it locked. Close that and try again.",
    "SQLITE_NOTADB": "Move the file away to start a new one.",
    "SQLITE_CORRUPT": "Restore it from a copy, or move it away to start a new one.",
}


def is_disk_fault(error: StoreError) -> bool:
    """Whether an error means that the disk is full or cannot be written."""
    code = getattr(error.__cause__, "sqlite_errorname", "")
    return code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN"))


def stored(value: Any) -> str:
    """A value as a column holds it: JSON, without secrets."""
    return redact(dumps(value))


class Database:
    """One connection, to `path` or else to a temporary file. Use it from one thread at a time.

    Any thread may close it, as the main one does after Ctrl-C while another is still at work.

    A file that cannot be brought up to date, on a full or read-only disk, is read from a copy in
    memory. Writing to it then raises the error that the disk gave.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._name = path.resolve().as_uri() if path else ""
        if path and not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists():
            self._name += "?immutable=1"  # or even a reader would have to create files beside it
        self._unwritable: StoreError | None = None
        self._in_use = threading.RLock()
        self._connect(self._name)
        try:
            self._prepare()
        except StoreError as error:
            self.close()
            if not (path and is_disk_fault(error)):
                raise
            self._read_into_memory()
            self._unwritable = error

    def _connect(self, name: str) -> None:
        with self._using():
            self._connection = sqlite3.connect(
                name, uri=True, timeout=WAIT, isolation_level=None, check_same_thread=False
            )
        self._close = weakref.finalize(self, _close, self._connection, self._in_use)

    def _prepare(self) -> None:
        version = self._version()
        if "immutable" not in self._name:
            self._enter_wal_mode()
        if version < len(MIGRATIONS):
            self._migrate()
            if version:
                with suppress(StoreError):  # it only gives back the space of the old tables
                    self.one("VACUUM")
        # In WAL mode this still survives a killed process, without a disk flush per reply.
        self.one("PRAGMA synchronous = NORMAL")
        self.one("PRAGMA foreign_keys = ON")

    def _migrate(self) -> None:
        with self.transaction() as db:
            version = self._version()  # another process may have won
            if version == 1 and self.path and _has_format_1_run(self.path.parent):
                raise StoreError(
                    f"A run of an older llmeval is still writing to {self.path}. "
                    "Wait for it, or stop it first."
                )
            for migration in MIGRATIONS[version:]:
                migration(db)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _read_into_memory(self) -> None:
        self._connect(":memory:")
        with self._using(), closing(sqlite3.connect(self._name, uri=True)) as source:
            source.execute("PRAGMA locking_mode = EXCLUSIVE")  # which needs no file beside it
            source.execute("SELECT count(*) FROM sqlite_master")  # the backup would wait for ever
            source.backup(self._connection)
        self._migrate()
        self.one("PRAGMA foreign_keys = ON")

    def shrink_in_memory(self, delete: Callable[[], None]) -> None:
        """Call `delete` on a copy in memory, and write what is left over the file.

        This is for a disk so full that SQLite cannot log a deletion. No run may be going on.
        """
        assert self.path
        self.close()
        self._unwritable = None
        self._read_into_memory()
        delete()
        self.one("VACUUM")
        try:
            _overwrite(self.path, self._connection.serialize())
        except OSError as error:
            raise StoreError(f"Cannot write {self.path}: {error.strerror}.") from None

    def _enter_wal_mode(self) -> None:
        """SQLite does not wait its turn for this one change, so two first runs could collide."""
        deadline = time.monotonic() + WAIT
        with self._using():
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
    def _using(self) -> Iterator[None]:
        """Keep the connection open during a block, and turn its faults into advice."""
        try:
            with self._in_use:
                yield
        except sqlite3.Error as error:
            code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            advice = _ADVICE.get(code, "Check that its folder exists and can be written.")
            raise StoreError(f"{self.path or 'Temporary store'}: {error}. {advice}") from error

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of the block's writes happen, or none."""
        if self._unwritable:
            raise self._unwritable
        with self._using(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    def rows(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Any]:
        """A query's rows, read as they are needed."""
        with self._using():
            cursor = self._connection.execute(sql, values)
            batch = cursor.fetchmany(_BATCH)
        yield from batch
        while len(batch) == _BATCH:
            with self._using():
                batch = cursor.fetchmany(_BATCH)
            yield from batch

    def one(self, sql: str, values: Sequence[Any] = ()) -> Any:
        """A query's first row, or None."""
        with self._using():
            return self._connection.execute(sql, values).fetchone()

    def write(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """One statement for each row, in one transaction."""
        with self.transaction() as db:
            db.executemany(sql, rows)

    def define(self, sql: str) -> None:
        """One statement that changes the schema, such as for an index."""
        with self.transaction() as db:
            db.execute(sql)

    def close(self) -> None:
        self._close()


def _close(connection: sqlite3.Connection, in_use: "threading.RLock") -> None:
    """Closing it under a thread that is using it would crash Python, so a busy one stays open."""
    if in_use.acquire(timeout=1):
        try:
            connection.close()
        finally:
            in_use.release()


def _has_format_1_run(folder: Path) -> bool:
    """Whether a run is going on that a migration would break. It holds an SQLite lock on a file."""
    for lock in folder.glob("run-*.lock"):
        try:
            uri = f"{lock.resolve().as_uri()}?mode=ro"
            with closing(sqlite3.connect(uri, uri=True, timeout=0)) as connection:
                connection.execute("SELECT count(*) FROM sqlite_master")
        except sqlite3.Error as error:
            if error.sqlite_errorname == "SQLITE_BUSY":
                return True
    return False


def _overwrite(path: Path, content: bytes) -> None:
    """Replace a database in the space that it has. Until that is done, a spare copy is kept."""
    import tempfile

    spare = None
    with suppress(OSError):  # the temporary folder may be on the same disk
        handle, spare = tempfile.mkstemp(prefix="llmeval-", suffix=".db")
        with open(handle, "wb") as file:
            file.write(content)
    with path.open("rb+") as file:
        for ending in "-wal", "-shm":
            Path(f"{path}{ending}").unlink(missing_ok=True)
        file.write(content)
        file.truncate()
        os.fsync(file)
    if spare:
        os.unlink(spare)
