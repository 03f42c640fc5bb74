"""Reads runs back, and deletes them."""

import json
import sqlite3
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from llmeval.core.errors import ConfigError, StoreError, shown
from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.core.types import Entry, Message, Try
from llmeval.store.caseset import decode_case
from llmeval.store.database import Database, Lock

FOLDER = ".llmeval"

decode_try = msgspec.json.Decoder(Try).decode
decode_messages = msgspec.json.Decoder(list[Message]).decode

_ENTRIES = """
    SELECT c.body, e.verdict, {messages}, (
        SELECT '[' || group_concat(t.body) || ']' FROM tries t
        WHERE t.variant = v.id AND t.position = c.position
    )
    FROM variants v JOIN cases c USING (case_set)
    LEFT JOIN entries e ON e.variant = v.id AND e.position = c.position
    WHERE v.id = ? {only} ORDER BY c.position"""
# Given two paths, json_extract answers in JSON, which keeps `true` apart from 1.
_EXPECTATIONS = """
    SELECT DISTINCT json_extract(c.body, '$.expected', '$.expected')
    FROM variants v JOIN cases c USING (case_set)
    WHERE v.id = ? AND json_type(c.body, '$.expected') IS NOT NULL LIMIT ?"""
_decode_tries = msgspec.json.Decoder(list[Try]).decode


class Store:
    """The runs of the project in `root`; with no root, a store that vanishes when closed.

    Without `create`, a project that has no results yet is an error.
    """

    def __init__(self, root: Path | None, *, create: bool = False) -> None:
        self.root = root
        self._folder = root / FOLDER if root else None
        path = self._folder / "results.db" if self._folder else None
        if path and not path.exists():
            if not create:
                raise ConfigError(f'There are no runs in {root} yet. Start one with "llmeval run".')
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                (path.parent / ".gitignore").write_text("*\n")
            except OSError as error:
                raise StoreError(f"Cannot create {path}: {error.strerror}.") from None
        self.db = Database(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()

    def lock(self, run: int) -> Lock | None:
        """What marks a run as being worked on."""
        return Lock(self._folder / f"run-{run}.lock") if self._folder else None

    def runs(self) -> list[RunInfo]:
        """Every run, oldest first."""
        return [self._run(row) for row in list(self.db.rows("SELECT * FROM runs ORDER BY id"))]

    def run(self, name: int | str | None = None) -> RunInfo:
        """The run with this id, or the latest."""
        if name is None or name == "latest":
            if row := self.db.one("SELECT * FROM runs ORDER BY id DESC"):
                return self._run(row)
            raise ConfigError('There are no runs yet. Start one with "llmeval run".')
        if row := self.db.one("SELECT * FROM runs WHERE id = ?", [str(name)]):
            return self._run(row)
        raise ConfigError(f'There is no run {shown(name)}. "llmeval runs" lists them.')

    def _run(self, row: Any) -> RunInfo:
        number, started, finished, state, origin, source, overrides, notices = row
        if state == "running" and (lock := self.lock(number)) and not lock.is_held():
            state = "interrupted"
        return RunInfo(
            id=number,
            started=started,
            finished=finished,
            state=state,
            origin=origin,
            source=source,
            overrides=json.loads(overrides),
            notices=json.loads(notices),
        )

    def variants(self, run: int) -> list[VariantInfo]:
        """A run's variants, in the order of its sweep."""
        rows = self.db.rows("SELECT id, body FROM variants WHERE run = ? AND current", [run])
        found = [replace(msgspec.json.decode(body, type=VariantInfo), id=id) for id, body in rows]
        return sorted(found, key=lambda variant: variant.id)

    def entries(
        self,
        variant: VariantInfo,
        positions: Collection[int] | None = None,
        *,
        messages: bool = True,
    ) -> Iterator[Entry]:
        """Every case of a variant in order, or those at `positions`, even if it has no try yet.

        A try that was never scored has no status. Leaving out `messages` is quicker.
        """
        values: list[object] = [variant.id]
        only = ""
        if positions is not None:
            only = "AND c.position IN (SELECT value FROM json_each(?))"
            values.append(json.dumps(list(positions)))
        sql = _ENTRIES.format(messages="e.messages" if messages else "NULL", only=only)
        for case, verdict, sent, body in self.db.rows(sql, values):
            tries = _decode_tries(body) if body else []
            if len(tries) > 1:
                tries.sort(key=lambda attempt: attempt.number)
            verdict = verdict or variant.verdict_so_far(tries)
            yield Entry(decode_case(case), decode_messages(sent) if sent else [], tries, verdict)

    def expectations(self, variant: VariantInfo, limit: int) -> list[Any]:
        """The first `limit` different expectations among a variant's cases."""
        rows = self.db.rows(_EXPECTATIONS, [variant.id, limit])
        return [json.loads(twice)[0] for (twice,) in rows]

    def spent(self, run: int, purpose: str) -> tuple[float, int]:
        """US dollars that a run paid, and how many paid replies had no known price."""
        total = "SELECT total(paid), count(*) - count(paid) FROM "
        known, unknown = self.db.one(total + "calls WHERE run = ? AND purpose = ?", [run, purpose])
        if purpose == "subject":
            tries = "tries WHERE variant IN (SELECT id FROM variants WHERE run = ?)"
            more = self.db.one(total + tries, [run])
            known, unknown = known + more[0], unknown + more[1]
        return known, unknown

    def summary(self, run: int, kind: str) -> str | None:
        """What `keep_summary` was given, unless the run has changed since."""
        row = self.db.one("SELECT body FROM summaries WHERE run = ? AND kind = ?", [run, kind])
        return str(row[0]) if row else None

    def keep_summary(self, run: RunInfo, kind: str, body: str) -> None:
        """Remember something derived from a run. It is only a cache, so this may do nothing."""
        if run.state == "running" or self.run(run.id) != run:
            return
        try:
            self.db.write("REPLACE INTO summaries VALUES (?, ?, ?)", [(run.id, kind, body)])
        except StoreError as error:  # a full or read-only disk must not keep a report from showing
            if not isinstance(error.__cause__, sqlite3.OperationalError):
                raise

    def delete(self, runs: Collection[RunInfo]) -> None:
        """Remove runs with their replies, and give the space back. Reviews stay."""
        for run in runs:
            if run.state == "running":
                raise ConfigError(f"Run {run.id} is still running. Stop it before deleting it.")
        self.db.write("DELETE FROM runs WHERE id = ?", [(run.id,) for run in runs])
        for run in runs:
            if lock := self.lock(run.id):
                lock.release()
        if runs and all(run.state != "running" for run in self.runs()):
            self.db.one("VACUUM")
