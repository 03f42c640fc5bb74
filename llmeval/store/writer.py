"""Writes one run as it happens."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from llmeval.core.errors import ConfigError
from llmeval.core.events import Event, Progress
from llmeval.core.runs import Origin, Revision, RunState, VariantInfo
from llmeval.core.secrets import redact
from llmeval.core.types import Data
from llmeval.store.caseset import CaseSet
from llmeval.store.commits import Commits
from llmeval.store.database import stored
from llmeval.store.ledger import StoredLedger
from llmeval.store.reader import Store
from llmeval.store.rows import WRITE_TRY, try_row
from llmeval.store.texts import Packer, save_texts
from llmeval.usercode import FileChange

_WRITE_ENTRY = """
    INSERT INTO entries (variant, position, verdict, request, grading, messages)
    VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (variant, position)
    DO UPDATE SET verdict = excluded.verdict, request = excluded.request, grading = excluded.grading
"""
_NAME = "UPDATE runs SET name = ? WHERE id = ?"
# A run that is resumed at another commit keeps its first, from which the tree then differed.
_NOTE_REVISION = """
    UPDATE runs SET git_commit = coalesce(git_commit, ?1),
        dirty = ?2 OR coalesce(dirty OR git_commit != ?1, 0)
    WHERE id = ?3"""
_PACKERS = 32  # variants whose long texts are remembered
_WRITE_FILE = "REPLACE INTO files VALUES (?, ?, ?, ?)"
_FORGET_FILE = "DELETE FROM files WHERE variant = ? AND reader = ? AND path = ?"


class RunStart(Data, frozen=True, kw_only=True):
    """How a run came about."""

    origin: Origin = "run"
    overrides: Sequence[str] = ()
    source: int | None = None
    """The run that a new one continues, or whose replies it grades again."""
    reopens: int | None = None
    """An unfinished run to go on with. It must have the same variants and cases."""
    name: str | None = None
    revision: Revision | None = None
    """For a rescore, that of the run which made the replies."""


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class RunWriter:
    """A listener that stores what it hears, at the end of each turn of the event loop.

    `variants` pairs each variant with its cases. The attribute of that name gives them their ids.
    """

    def __init__(
        self, store: Store, start: RunStart, variants: Sequence[tuple[VariantInfo, CaseSet]]
    ) -> None:
        self._store, self._reopened = store, start.reopens is not None
        self._case_sets: dict[CaseSet, int | None] = {}
        self._notices: list[str] = []
        self._packers: dict[int, Packer] = {}
        self._texts: dict[str, str] = {}
        self._logs: dict[tuple[int, str, int], tuple[object, int]] = {}
        self.clear()
        if start.reopens is None:
            self._create(start, variants)
        else:
            self._reopen(start.reopens, start.overrides, [info for info, _ in variants])
        if start.name:
            store.db.write(_NAME, [(redact(start.name), self.run)])
        if start.revision:
            self.note_revision(start.revision)
        self._commits = Commits(store.db)
        self._commits.buffers.append(self)
        self.ledger = StoredLedger(store, self.run, self._commits)

    def _create(self, start: RunStart, variants: Sequence[tuple[VariantInfo, CaseSet]]) -> None:
        with self._store.db.transaction() as db:
            self.run: int = db.execute(
                "INSERT INTO runs (started, state, origin, source, overrides)"
                " VALUES (?, 'running', ?, ?, ?) RETURNING id",
                (_now(), start.origin, start.source, stored(start.overrides)),
            ).fetchone()[0]
            self._lock = self._store.lock(self.run, wait=1)
            self.variants = [self._insert(db, info, cases) for info, cases in variants]

    def _reopen(self, run: int, overrides: Sequence[str], planned: Sequence[VariantInfo]) -> None:
        self.run, before = run, self._store.variants(run)
        try:
            self._lock = self._store.lock(run, wait=0.5)
        except TimeoutError:
            raise ConfigError(f"Run {run} is still running. Wait for it, or stop it.") from None
        self.variants = [replace(new, id=old.id) for old, new in zip(before, planned, strict=True)]
        with self._store.db.transaction() as db:
            if not db.execute(
                "UPDATE runs SET state = 'running', finished = NULL, notices = '[]', overrides = ?"
                " WHERE id = ? AND state != 'finished'",
                (stored(overrides), run),
            ).rowcount:
                raise ConfigError(f"Run {run} has been finished or deleted meanwhile.")
            db.execute("DELETE FROM summaries WHERE run = ?", [run])
            for info in self.variants:
                db.execute(
                    "UPDATE variants SET body = ? WHERE id = ?", (_variant_body(info), info.id)
                )

    def add(self, info: VariantInfo, cases: CaseSet) -> VariantInfo:
        """Add a variant to the run, and return it with its id."""
        with self._store.db.transaction() as db:
            self.variants.append(self._insert(db, info, cases))
        return self.variants[-1]

    def _insert(self, db: sqlite3.Connection, info: VariantInfo, cases: CaseSet) -> VariantInfo:
        if cases not in self._case_sets:
            case_set = db.execute("INSERT INTO case_sets (run) VALUES (?)", [self.run]).lastrowid
            db.executemany(
                "INSERT INTO cases VALUES (?, ?, ?, ?)", self._cases(db, case_set, cases)
            )
            self._case_sets[cases] = case_set
        return replace(info, id=insert_variant(db, self.run, self._case_sets[cases], info))

    def _cases(self, db: sqlite3.Connection, case_set: int | None, cases: CaseSet) -> Iterator[Any]:
        packer = Packer()
        for position, key, body in cases.rows():
            packed = packer.pack_json(redact(body))
            save_texts(db, self.run, packer.take_new())
            yield case_set, position, key, packed

    def __call__(self, event: Event) -> None:
        """Take note of an event. Raises StoreError if earlier ones could not be written."""
        kind, entry = event.kind, event.entry
        place = entry.variant.id, entry.case.position
        if kind == "response_generated" or kind == "try_completed":
            self._tries[*place, event.number or 0] = entry
            if len(entry.tries) == 1 or event.number == 1:
                self._entries[place] = entry
        elif kind == "entry_completed":
            self._entries[place] = entry
        else:
            self._commits.check()
            if not (kind == "entry_started" and self._reopened):
                return
            # All of its tries are replaced at once, so that none keeps scores by older checks.
            self._restarted.append(place)
            self._entries[place] = entry
            self._tries |= {(*place, number): entry for number in entry.tries}
        self._commits.schedule()

    def note_files(self, variant: int, reader: str, log: Sequence[FileChange]) -> None:
        """Store what is new in a growing log of the data files that the user's code has read."""
        key = variant, reader, id(log)
        _, noted = self._logs.get(key, (log, 0))
        if new := log[noted:]:
            self._logs[key] = log, noted + len(new)  # the log is kept, so that its id stays its own
            self._files |= {(variant, reader, path): content for path, content in new}
            self._commits.schedule()

    def write(self, db: sqlite3.Connection) -> None:
        if self._restarted:
            db.executemany("DELETE FROM tries WHERE variant = ? AND position = ?", self._restarted)
        db.executemany(
            WRITE_TRY,
            [
                (variant, position, *try_row(entry.tries[number], self._packer(entry.variant)))
                for (variant, position, number), entry in self._tries.items()
            ],
        )
        db.executemany(_WRITE_ENTRY, map(self._entry_row, self._entries.values()))
        for file, content in self._files.items():
            db.execute(*((_WRITE_FILE, (*file, content)) if content else (_FORGET_FILE, file)))
        for packer in self._packers.values():
            self._texts |= packer.take_new()
        save_texts(db, self.run, self._texts)

    def clear(self) -> None:
        self._restarted: list[tuple[int, int]] = []
        self._entries: dict[tuple[int, int], Progress] = {}
        self._tries: dict[tuple[int, int, int], Progress] = {}
        self._files: dict[tuple[int, str, str], str | None] = {}
        self._texts = {}
        if len(self._packers) > _PACKERS:
            self._packers = {}

    def _packer(self, variant: VariantInfo) -> Packer:
        if variant.id not in self._packers:
            # As they are stored, or a part with a secret in it would not be found in a message.
            shared = stored((variant.template, variant.settings.get("vars", {})))
            self._packers[variant.id] = Packer(*json.loads(shared))
        return self._packers[variant.id]

    def _entry_row(self, entry: Progress) -> tuple[Any, ...]:
        messages = self._packer(entry.variant).pack_json(stored(entry.messages), entry.case.input)
        place = entry.variant.id, entry.case.position
        return *place, entry.verdict, entry.request, entry.grading, messages

    def note_revision(self, revision: Revision) -> None:
        """Store the state of the project's git repository."""
        self._store.db.write(_NOTE_REVISION, [(*revision, self.run)])

    def notice(self, text: str) -> None:
        """Keep a warning, or a reason why work stopped, for the run's report."""
        self._notices.append(text)

    def finish(self, state: RunState) -> None:
        """Write what is left, and close the run as finished, stopped or interrupted."""
        try:
            self._commits.flush()
            notices = stored(sorted(redact(text, message=True) for text in self._notices))
            sql = "UPDATE runs SET state = ?, finished = ?, notices = ? WHERE id = ?"
            self._store.db.write(sql, [(state, _now(), notices, self.run)])
        finally:
            if self._lock and (path := self._store.lock_path(self.run)):
                self._lock.release()
                path.unlink(missing_ok=True)


def insert_variant(
    db: sqlite3.Connection, run: int, case_set: int | None, info: VariantInfo
) -> int:
    """Store a variant with the hashes of its files, and return its id."""
    row: int = db.execute(
        "INSERT INTO variants (run, case_set, label, body) VALUES (?, ?, ?, ?) RETURNING id",
        (run, case_set, redact(info.label), _variant_body(info)),
    ).fetchone()[0]
    for reader, files in info.files.items():
        db.executemany(_WRITE_FILE, [(row, reader, *file) for file in files.items()])
    return row


def _variant_body(info: VariantInfo) -> str:
    """A variant as its row holds it, without what is worked out or stored elsewhere."""
    return stored(replace(info, id=0, name="", files={}))
