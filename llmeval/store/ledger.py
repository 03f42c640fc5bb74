"""The table of paid calls."""

import json
import sqlite3
from contextlib import suppress
from typing import Any

import msgspec

from llmeval.core.calls import PaidCall
from llmeval.core.types import Reply
from llmeval.store.commits import Commits
from llmeval.store.database import stored
from llmeval.store.reader import Store
from llmeval.store.rows import DAMAGE, marked

_decode = msgspec.json.Decoder(Reply).decode
_NO_SLOT = None, None, None

_WRITE = """
    REPLACE INTO calls (
        id, run, purpose, variant, position, number, samples, answered, cost, worst_case, saved,
        request, body
    ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
_FIND = """
    SELECT body FROM calls INDEXED BY calls_by_request
    WHERE request = ?1 AND (?2 OR run IN (SELECT value FROM json_each(?3)))
        AND (?4 IS NULL OR run != ?5 OR coalesce(variant, ?4) = ?4)
    ORDER BY run IN (SELECT value FROM json_each(?3)) DESC, id DESC"""
_SPENT = """
    SELECT total(coalesce(cost, worst_case)) FROM calls
    WHERE run IN (SELECT value FROM json_each(?))
        AND purpose IN ('subject', 'judge', 'user', 'earlier')"""
_COUNTED = """
    SELECT count(*) FROM calls
    WHERE run IN (SELECT value FROM json_each(?)) AND purpose = 'counted'"""
_DEAREST = """
    SELECT json_extract(v.body, '$.model'), max(dearest) FROM (
        SELECT variant, max(cost) AS dearest FROM calls
        WHERE run IN (SELECT value FROM json_each(?)) AND purpose = 'subject'
            AND body IS NULL AND cost IS NOT NULL
        GROUP BY variant
    ) JOIN variants v ON v.id = variant GROUP BY 1"""


class StoredLedger:
    """One run's `core.calls.Ledger`. It also finds the replies of the runs that it comes from."""

    def __init__(self, store: Store, run: int, commits: Commits | None = None) -> None:
        self._db, self._run = store.db, run
        self._lineage = json.dumps(store.lineage(run))
        self._commits = commits or Commits(store.db)
        self._commits.buffers.append(self)
        self._opened: list[PaidCall] = []
        self._rows: list[int | None] = []
        self._closed: list[PaidCall] = []
        self._discarded: list[PaidCall] = []
        self._replies: dict[str, Reply] = {}

    def spent(self) -> float:
        """What a budget must count for this run and those that it comes from."""
        return float(self._db.one(_SPENT, [self._lineage])[0])

    def counted(self) -> int:
        """How many requests they have counted against a limit on calls."""
        return int(self._db.one(_COUNTED, [self._lineage])[0])

    def dearest(self) -> dict[str, float]:
        """By a variant's `model`, the most that the call for a try's reply has cost in them."""
        return dict(self._db.rows(_DEAREST, [self._lineage]))

    async def open(self, call: PaidCall) -> None:
        self._opened.append(call)
        await self._commits.committed()

    def close(self, call: PaidCall) -> None:
        self._closed.append(call)
        if call.key and call.reply:
            self._replies[call.key] = call.reply
        self._commits.schedule()

    def discard(self, call: PaidCall) -> None:
        if call.row is None:
            self._opened = [other for other in self._opened if other is not call]
        else:
            self._discarded.append(call)
            self._commits.schedule()

    def find(self, key: str, *, cache: bool) -> Reply | None:
        return self._replies.get(key) or self._find(key, None, cache)

    def find_step(self, key: str, variant: int, *, cache: bool) -> Reply | None:
        return self._find(key, variant, cache)

    def _find(self, key: str, variant: int | None, cache: bool) -> Reply | None:
        if row := self._db.one(_FIND, (key, cache, self._lineage, variant, self._run)):
            with suppress(*DAMAGE):  # asking again mends it
                return _decode(row[0])
        return None

    def flush(self) -> None:
        self._commits.flush()

    def write(self, db: sqlite3.Connection) -> None:
        self._rows = [db.execute(_WRITE, self._row(call)).lastrowid for call in self._opened]
        db.executemany(_WRITE, map(self._row, self._closed))
        if self._discarded:
            db.executemany("DELETE FROM calls WHERE id = ?", [[c.row] for c in self._discarded])

    def clear(self) -> None:
        for call, row in zip(self._opened, self._rows, strict=True):
            call.row = row
        self._opened, self._closed, self._discarded, self._replies = [], [], [], {}

    def _row(self, call: PaidCall) -> tuple[Any, ...]:
        reply = call.reply and marked(call.reply)
        # With a secret taken out, it is no longer the reply that the model gave.
        key = None if reply and reply.redacted else call.key
        return (
            *(call.row, self._run, call.purpose, *(call.slot or _NO_SLOT), call.samples),
            *(call.answered, call.cost, call.worst_case, call.saved, key, reply and stored(reply)),
        )
