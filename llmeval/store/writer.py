"""Writes one run as it happens."""

import asyncio
import sqlite3
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from llmeval.core.errors import ConfigError, StoreError
from llmeval.core.events import Event, Progress
from llmeval.core.jsontext import dumps
from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.core.secrets import redact
from llmeval.core.types import Try
from llmeval.store.calls import Calls
from llmeval.store.caseset import CaseSet
from llmeval.store.database import stored
from llmeval.store.reader import Store
from llmeval.store.reuse import Recall, Slot


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class RunWriter(Calls):
    """A listener that commits what it has heard at the end of each turn of the event loop.

    `variants` pairs each variant with its cases. With `resume`, they replace that run's, whose
    tries move over as `recall` matches them. With `sources`, as `Recall` takes them, the
    run is a rescore of `source`.
    """

    def __init__(
        self,
        store: Store,
        variants: Sequence[tuple[VariantInfo, CaseSet]],
        *,
        origin: str = "run",
        overrides: Sequence[str] = (),
        resume: RunInfo | None = None,
        source: int | None = None,
        sources: Mapping[str, int] | None = None,
    ) -> None:
        super().__init__(store, 0)
        self._resuming = resume is not None
        self._entries: dict[tuple[int, int], Progress] = {}
        self._tries: dict[Slot, Progress] = {}
        self._notices: list[str] = []
        self._due = False
        self._failure: StoreError | None = None
        self._lock = store.lock(resume.id) if resume else None
        if resume and self._lock and not self._lock.acquire(wait=0.5):
            raise ConfigError(f"Run {resume.id} is still running. Wait for it, or stop it first.")
        with self._db.transaction() as db:
            if resume:
                self.run = resume.id
                self._reopen(db, overrides)
            else:
                self.run = db.execute(
                    "INSERT INTO runs (started, state, origin, source, overrides)"
                    " VALUES (?, 'running', ?, ?, ?) RETURNING id",
                    (_now(), origin, source, stored(overrides)),
                ).fetchone()[0]
                if lock := store.lock(self.run):
                    lock.acquire()
                    self._lock = lock
            self.variants = self._add(db, variants)
        self._recall = Recall(store.db, self.run, sources, resuming=self._resuming)

    def _reopen(self, db: sqlite3.Connection, overrides: Sequence[str]) -> None:
        db.execute("UPDATE variants SET current = 0 WHERE run = ?", [self.run])
        db.execute("DELETE FROM summaries WHERE run = ?", [self.run])
        db.execute(
            "UPDATE runs SET state = 'running', finished = NULL, notices = '[]', overrides = ?"
            " WHERE id = ?",
            (stored(overrides), self.run),
        )

    def _add(
        self, db: sqlite3.Connection, variants: Sequence[tuple[VariantInfo, CaseSet]]
    ) -> list[VariantInfo]:
        sets: dict[CaseSet, int | None] = {}
        added = []
        for info, cases in variants:
            if cases not in sets:
                sets[cases] = db.execute(
                    "INSERT INTO case_sets (run) VALUES (?)", [self.run]
                ).lastrowid
                db.executemany(
                    f"INSERT INTO cases VALUES ({sets[cases]}, ?, ?, ?)",
                    ((position, key, redact(body)) for position, key, body in cases.rows()),
                )
            row = db.execute(
                "INSERT INTO variants (run, case_set, label, body) VALUES (?, ?, ?, ?)",
                (self.run, sets[cases], redact(info.label), stored(info)),
            )
            added.append(replace(info, id=row.lastrowid))
        return added

    def __call__(self, event: Event) -> None:
        """Take note of an event. Raises StoreError if earlier ones could not be written."""
        kind, entry = event.kind, event.entry
        if kind == "response_generated" or kind == "try_completed":
            self._tries[entry.variant.id, entry.case.position, event.number or 0] = entry
            if len(entry.tries) == 1 or event.number == 1:
                self._entries[entry.variant.id, entry.case.position] = entry
        elif kind == "entry_completed":
            self._entries[entry.variant.id, entry.case.position] = entry
        elif self._failure:
            raise self._failure
        else:
            return
        self._schedule()

    def _schedule(self) -> None:
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        self._due = False
        try:
            with self._db.transaction() as db:
                db.executemany(
                    "REPLACE INTO tries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    [self._try_row(key, entry) for key, entry in self._tries.items()],
                )
                db.executemany(
                    "INSERT INTO entries VALUES (?, ?, ?, ?)"
                    " ON CONFLICT (variant, position) DO UPDATE SET verdict = excluded.verdict",
                    [(*key, e.verdict, stored(e.messages)) for key, e in self._entries.items()],
                )
                self._write_calls(db)
        except StoreError as error:  # everything stays buffered, for `finish` to try once more
            self._failure = error
            return
        for key, entry in self._tries.items() if self._recall.moved else ():
            if entry.tries[key[2]].status:
                self._recall.settle(key)
        self._failure = None
        self._tries, self._entries, self._calls = {}, {}, []

    def _try_row(self, key: Slot, entry: Progress) -> tuple[Any, ...]:
        attempt = entry.tries[key[2]]
        row, paid = self._recall.moved.get(key) or (None, _paid(attempt))
        return row, *key, attempt.status, paid, entry.request, entry.grading, _body(attempt)

    def recall(self, entry: Progress, *, cache: bool) -> None:
        self._recall.fill(entry, cache=cache)

    def notice(self, text: str) -> None:
        """Keep a warning, or a reason why work stopped, for the run's report."""
        self._notices.append(text)

    def finish(self, state: str) -> None:
        """Write what is left, and close the run as finished, stopped or interrupted."""
        try:
            self._flush()
            if self._failure:
                raise self._failure
            with self._db.transaction() as db:
                db.execute(
                    "UPDATE runs SET state = ?, finished = ?, notices = ? WHERE id = ?",
                    (state, _now(), stored(sorted(self._notices)), self.run),
                )
                if self._resuming:
                    self._drop_emptied(db)
        finally:
            if self._lock:
                self._lock.release()

    def _drop_emptied(self, db: sqlite3.Connection) -> None:
        """Replaced variants stay only while they hold a reply that nothing has taken over."""
        db.execute(
            "DELETE FROM variants WHERE run = ? AND NOT current AND NOT EXISTS (SELECT 1 FROM"
            " tries WHERE variant = variants.id AND json_type(body, '$.reply') IS NOT NULL)",
            [self.run],
        )
        db.execute(
            "DELETE FROM case_sets WHERE run = ?1"
            " AND id NOT IN (SELECT case_set FROM variants WHERE run = ?1)",
            [self.run],
        )


def _body(attempt: Try) -> str:
    whole = dumps(attempt)
    if (
        (body := redact(whole)) != whole
        and attempt.reply
        and stored(attempt.reply) != dumps(attempt.reply)
    ):
        return stored(replace(attempt, reply=replace(attempt.reply, redacted=True)))
    return body


def _paid(attempt: Try) -> float | None:
    """What a try's own request cost. Earlier turns of a conversation are among the calls."""
    reply = attempt.reply
    if reply is None or attempt.cached:
        return 0
    if reply.cost is None or not reply.earlier:
        return reply.cost
    return reply.cost - sum(turn.cost or 0 for turn in reply.earlier)
