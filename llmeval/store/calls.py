"""Keeps the replies that are not tries: a judge's, or an early turn of a conversation."""

import sqlite3
from typing import Any

import msgspec

from llmeval.core.events import Progress
from llmeval.core.types import Reply
from llmeval.store.database import stored
from llmeval.store.reader import Store

_decode = msgspec.json.Decoder(Reply).decode


class Calls:
    """Files replies under a run, each as it comes. `purpose` keeps them out of the run's cost."""

    def __init__(self, store: Store, run: int, purpose: str | None = None) -> None:
        self._db, self.run, self._purpose = store.db, run, purpose
        self._calls: list[tuple[Any, ...]] = []

    def recall(self, entry: Progress, *, cache: bool) -> None:
        """Outside a run there are no tries to recall."""

    def recall_call(self, request: str, *, cache: bool) -> Reply | None:
        """The usable reply that this run, or with `cache` any run, has to a request."""
        for _, _, usable, _, key, body in self._calls:
            if usable and key == request:
                return _decode(body)
        row = self._db.one(
            "SELECT body FROM calls INDEXED BY calls_by_request"
            " WHERE request = ? AND usable AND (? OR run = ?) ORDER BY rowid DESC",
            (request, cache, self.run),
        )
        return _decode(row[0]) if row else None

    def keep_call(self, request: str, reply: Reply, purpose: str, *, usable: bool) -> None:
        purpose = self._purpose or purpose
        self._calls.append((self.run, purpose, usable, reply.cost, request, stored(reply)))
        self._schedule()

    def _schedule(self) -> None:
        with self._db.transaction() as db:
            self._write_calls(db)
        self._calls = []

    def _write_calls(self, db: sqlite3.Connection) -> None:
        db.executemany("INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?)", self._calls)
