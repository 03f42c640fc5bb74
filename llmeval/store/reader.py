"""Reads runs back, and deletes them."""

import json
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec
from msgspec.structs import replace

from llmeval.core.errors import ConfigError, StoreError, shown
from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.core.types import Case, Entry, Try
from llmeval.core.variant_names import named
from llmeval.store.database import Database, is_disk_fault
from llmeval.store.rows import DAMAGE, TRY_COLUMNS, RowReader

if TYPE_CHECKING:
    from filelock import BaseFileLock

FOLDER = ".llmeval"

_RUNS = """
    SELECT id, started, finished, state, origin, source, overrides, notices,
        name, git_commit, dirty, imported
    FROM runs"""
_CASES = """
    SELECT c.position, c.body, e.verdict, {messages}
    FROM variants v JOIN cases c USING (case_set)
    LEFT JOIN entries e ON e.variant = v.id AND e.position = c.position
    WHERE v.id = ? {only} ORDER BY c.position"""
_TRIES = f"""
    SELECT position, {TRY_COLUMNS} FROM tries c
    WHERE variant = ? {{only}} ORDER BY position, number"""
# Given two paths, json_extract answers in JSON, which keeps `true` apart from 1.
_EXPECTATIONS = """
    SELECT DISTINCT json_extract(c.body, '$.expected', '$.expected')
    FROM variants v JOIN cases c USING (case_set)
    WHERE v.id = ? AND json_valid(c.body) AND json_type(c.body, '$.expected') IS NOT NULL LIMIT ?"""
# What a run spent, with those that it continues, still counts for one that continues it.
_HAND_ON_SPENDING = """
    INSERT INTO calls (run, purpose, answered, worst_case)
    SELECT id, 'earlier', 0, (
        SELECT total(coalesce(cost, worst_case)) FROM calls
        WHERE run IN (SELECT value FROM json_each(?2))
            AND purpose IN ('subject', 'judge', 'user', 'earlier')
    ) FROM runs WHERE source = ?1 AND origin IN ('run', 'race', 'optimize')"""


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
        self.rows = RowReader(self.db)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()

    def lock_path(self, run: int) -> Path | None:
        """The file that is locked while a run is being worked on."""
        return self._folder / f"run-{run}.lock" if self._folder else None

    def lock(self, run: int, wait: float) -> "BaseFileLock | None":
        """Take a run's lock, which the system drops if this process dies. Raises TimeoutError."""
        from filelock import FileLock

        if (path := self.lock_path(run)) is None:
            return None
        lock = FileLock(path, thread_local=False)
        lock.acquire(timeout=wait)
        return lock

    def _is_abandoned(self, run: int) -> bool:
        """Whether the process that worked on a run has died."""
        if (path := self.lock_path(run)) is None:
            return False
        try:
            if path.exists() and (lock := self.lock(run, wait=0)):
                lock.release()
        except TimeoutError:
            return False
        except OSError:  # a read-only copy of a store
            pass
        return True

    def runs(self) -> list[RunInfo]:
        """Every run, oldest first."""
        return [self._run(row) for row in list(self.db.rows(f"{_RUNS} ORDER BY id"))]

    def run(self, name: int | str | None = None) -> RunInfo:
        """The run with this id, or the latest.

        The latest is never an imported run, and an optimization only if all others are.
        """
        if name is None or name == "latest":
            sql = f"{_RUNS} WHERE imported IS NULL ORDER BY origin = 'optimize', id DESC"
            if row := self.db.one(sql):
                return self._run(row)
            if imported := self.runs():
                raise ConfigError(
                    "There are only imported runs, and those never count as the latest. Name one "
                    f'by its number, such as {imported[-1].id}, or start one with "llmeval run".'
                )
            raise ConfigError('There are no runs yet. Start one with "llmeval run".')
        if row := self.db.one(f"{_RUNS} WHERE id = ?", [str(name)]):
            return self._run(row)
        raise ConfigError(f'There is no run {shown(name)}. "llmeval runs" lists them.')

    def _run(self, row: Any) -> RunInfo:
        number, started, finished, state, origin, source, overrides, notices = row[:8]
        name, commit, dirty, imported = row[8:]
        if state == "running" and self._is_abandoned(number):
            state = "interrupted"
        try:
            lists = msgspec.json.decode(f"[{overrides},{notices}]", type=list[list[str]])
        except DAMAGE:  # it must still be listed, so that it can be deleted
            lists, state = [[], ["Its row in the store is damaged."]], "interrupted"
        return RunInfo(
            id=number,
            started=started,
            finished=finished,
            state=state,
            origin=origin,
            source=source,
            overrides=lists[0],
            notices=lists[1],
            name=name,
            commit=commit,
            dirty=None if dirty is None else bool(dirty),
            imported=imported,
        )

    def lineage(self, run: int) -> list[int]:
        """A run, and those that it continues or grades again, the latest first."""
        runs = [run]
        while (row := self.db.one("SELECT source FROM runs WHERE id = ?", runs[-1:])) and row[0]:
            runs.append(row[0])
        return runs

    @contextmanager
    def _reading(self, variant: int) -> Iterator[None]:
        try:
            yield
        except DAMAGE as error:
            (run,) = self.db.one("SELECT run FROM variants WHERE id = ?", [variant])
            raise StoreError(
                f"Run {run} has a damaged row in {self.db.path} ({error}). Restore the file from "
                f'a copy, or remove the run with "llmeval delete {run}".'
            ) from None

    def variants(self, run: int) -> list[VariantInfo]:
        """A run's variants, in the order of its sweep."""
        sql = "SELECT id, body FROM variants WHERE run = ? AND current ORDER BY id"
        return named([self._variant(*row) for row in list(self.db.rows(sql, [run]))])

    def _variant(self, id: int, body: str) -> VariantInfo:
        files: dict[str, dict[str, str]] = {}
        sql = "SELECT reader, path, hash FROM files WHERE variant = ?"
        for reader, path, content in self.db.rows(sql, [id]):
            files.setdefault(reader, {})[path] = content
        with self._reading(id):
            return replace(msgspec.json.decode(body, type=VariantInfo), id=id, files=files)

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
        cases = _CASES.format(messages="e.messages" if messages else "NULL", only=only)
        rows, try_rows = self.rows, self.db.rows(_TRIES.format(only=only), values)
        with self._reading(variant.id):
            row = next(try_rows, None)
            for position, case, verdict, sent in self.db.rows(cases, values):
                tries: list[Try] = []
                while row and row[0] == position:
                    tries.append(rows.attempt(row[1:]))
                    row = next(try_rows, None)
                verdict = verdict or variant.verdict_so_far(tries)
                yield Entry(rows.case(case), rows.messages(sent) if sent else [], tries, verdict)

    def cases(self, variant: VariantInfo) -> Iterator[Case]:
        """A variant's cases in order, without their tries."""
        with self._reading(variant.id):
            for _, body, *_ in self.db.rows(_CASES.format(messages="NULL", only=""), [variant.id]):
                yield self.rows.case(body)

    def hashes(self, variant: VariantInfo, position: int) -> tuple[str, str] | None:
        """The request's and the grading's keys of a case; None if it was never begun."""
        sql = "SELECT request, grading FROM entries WHERE variant = ? AND position = ?"
        row = self.db.one(sql, [variant.id, position])
        return (row[0], row[1]) if row and row[0] else None

    def expectations(self, variant: VariantInfo, limit: int) -> list[Any]:
        """The first `limit` different expectations among a variant's cases."""
        rows = self.db.rows(_EXPECTATIONS, [variant.id, limit])
        return [json.loads(twice)[0] for (twice,) in rows]

    def work_done(self, variant: VariantInfo) -> tuple[int, int]:
        """How many of a variant's cases have a try, and how many tries it has."""
        sql = "SELECT count(DISTINCT position), count(*) FROM tries WHERE variant = ?"
        cases, tries = self.db.one(sql, [variant.id])
        return cases, tries

    def spent(self, run: int, purpose: str) -> tuple[float, int, int]:
        """US dollars paid for a purpose, replies of unknown price, and failed calls likewise."""
        sql = """
            SELECT total(cost), total(samples * (cost IS NULL AND answered)),
                total(cost IS NULL AND NOT answered)
            FROM calls WHERE run = ? AND purpose = ?"""
        known, unknown, failed = self.db.one(sql, [run, purpose])
        return known, int(unknown), int(failed)

    def has_tool_results(self, run: int, label: str) -> bool:
        """Whether resuming a run could replay what the Python tools of a variant returned."""
        sql = """
            SELECT 1 FROM calls c JOIN variants v ON v.id = c.variant
            WHERE c.run = ? AND c.purpose = 'tool' AND v.label = ?"""
        return any(self.db.one(sql, [earlier, label]) for earlier in self.lineage(run))

    def saved(self, run: int) -> float:
        """US dollars that prompt caching saved a run, less what writing the cache cost."""
        sql = """
            SELECT total(saved) FROM calls
            WHERE run = ? AND purpose NOT IN ('comparison', 'review')"""
        return float(self.db.one(sql, [run])[0])

    def unconfirmed(self, run: int) -> float:
        """The most that a run under a budget may have paid for calls whose cost it never heard."""
        sql = """
            SELECT total(worst_case) FROM calls
            WHERE run = ? AND cost IS NULL AND purpose IN ('subject', 'judge', 'user')"""
        return float(self.db.one(sql, [run])[0])

    def summary(self, run: int, kind: str) -> str | None:
        """What `keep_summary` was given, unless the run has changed since."""
        sql = "SELECT body FROM summaries WHERE run = ? AND kind = ? AND json_valid(body)"
        row = self.db.one(sql, [run, kind])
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
        if not runs:
            return
        idle = all(run.state != "running" for run in self.runs())

        def remove() -> None:
            with self.db.transaction() as db:
                for number in sorted({run.id for run in runs}):
                    db.execute(_HAND_ON_SPENDING, (number, json.dumps(self.lineage(number))))
                    db.execute("DELETE FROM runs WHERE id = ?", [number])
                db.execute("DELETE FROM texts WHERE key NOT IN (SELECT key FROM text_uses)")

        try:
            remove()
            if idle:
                self.db.one("VACUUM")
        except StoreError as error:
            if not (idle and is_disk_fault(error)):
                raise
            self.db.shrink_in_memory(remove)
        for run in runs:
            if path := self.lock_path(run.id):
                path.unlink(missing_ok=True)
