"""Gathers the writes of one turn of the event loop into one transaction."""

import asyncio
import sqlite3
from typing import Protocol

from llmeval.core.errors import StoreError
from llmeval.store.database import Database


class Buffer(Protocol):
    """Rows that wait to be written."""

    def write(self, db: sqlite3.Connection) -> None:
        """Write them, and keep them in case the transaction fails."""

    def clear(self) -> None:
        """Forget them, now that they are committed."""


class Commits:
    """Commits its `buffers` together. After a failure they keep their rows for the next attempt."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.buffers: list[Buffer] = []
        self.failure: StoreError | None = None
        self._due: asyncio.Event | None = None

    def schedule(self) -> asyncio.Event:
        """Commit at the end of this turn of the event loop. The event is set afterwards."""
        if self._due is None:
            self._due = asyncio.Event()
            asyncio.get_running_loop().call_soon(self._commit_if_due)
        return self._due

    async def committed(self) -> None:
        """Wait until what is buffered has been committed. Raises StoreError if it was not."""
        await self.schedule().wait()
        self.check()

    def flush(self) -> None:
        """Commit now. Raises StoreError."""
        self._commit()
        self.check()

    def check(self) -> None:
        """Raise the last commit's StoreError, if it had one."""
        if self.failure:
            raise self.failure

    def _commit_if_due(self) -> None:
        if self._due:
            self._commit()

    def _commit(self) -> None:
        due, self._due = self._due, None
        try:
            with self._db.transaction() as db:
                for buffer in self.buffers:
                    buffer.write(db)
        except StoreError as error:
            self.failure = error
        else:
            self.failure = None
            for buffer in self.buffers:
                buffer.clear()
        finally:
            if due:
                due.set()
