"""The tables of batch jobs and their requests, which last until a run has used their results."""

import json
import sqlite3
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from llmeval.core.batches import KEPT_FOR, BatchJob, BatchRequest
from llmeval.core.calls import PaidCall
from llmeval.core.errors import ConfigError
from llmeval.core.secrets import redact
from llmeval.core.types import Reply, Slot
from llmeval.store.database import stored
from llmeval.store.reader import Store
from llmeval.store.rows import marked

_decode = msgspec.json.Decoder(list[Reply]).decode

_IN_RUNS = "run IN (SELECT value FROM json_each(:runs))"
_JOBS = f"SELECT name FROM batch_jobs WHERE {_IN_RUNS} AND state = :state"
_OWN_JOBS = f"""
    SELECT name FROM batch_jobs WHERE {_IN_RUNS}
        AND (SELECT origin FROM runs WHERE id = run) = :origin"""
_CALLS = "SELECT call FROM batch_requests WHERE job = ?"
_REQUESTS = """
    SELECT r.number, r.key, r.token_limit, r.replies, r.error,
        c.id, c.purpose, c.variant, c.position, c.number, c.samples, c.worst_case, c.answered,
        c.cost, c.saved
    FROM batch_requests r CROSS JOIN calls c ON c.id = r.call"""
_BY_KEY = f"""{_REQUESTS} CROSS JOIN batch_jobs j ON j.name = r.job
    WHERE r.key = :key AND j.{_IN_RUNS}"""
_ADD_JOB = """
    INSERT INTO batch_jobs VALUES (?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (name) DO UPDATE SET size = excluded.size"""
_ADD_CALL = """
    INSERT INTO calls (run, purpose, variant, position, number, samples, answered, worst_case)
    VALUES (?, ?, ?, ?, ?, ?, 0, ?)"""
_SETTLE_CALL = """
    UPDATE calls SET samples = ?, answered = ?, cost = ?, worst_case = ?, saved = ? WHERE id = ?"""
_REQUEST = "WHERE job = ? AND number = ?"
_HELD_A_SECRET = "the reply held a secret, so it was not kept whole until it could be graded."


class StoredBatches:
    """One run's `core.batches.BatchStore`. It also has the jobs of the `adopted` runs."""

    def __init__(self, store: Store, run: int, adopted: Sequence[int] = ()) -> None:
        self._store, self._db, self._run = store, store.db, run
        self.adopted = adopted
        self._related = [*store.lineage(run), *adopted]
        self._runs = {"runs": json.dumps(self._related), "origin": store.run(run).origin}
        rows = store.db.rows("SELECT id FROM variants WHERE run = ?", [run])
        self._variants = {variant for (variant,) in rows}
        self._unmasked: dict[int | None, list[Reply]] = {}  # by call, for as long as this process

    def remove_unsent(self) -> None:
        """Forget the jobs that a kill kept from being submitted, with their worst case."""
        for (name,) in list(self._db.rows(_JOBS, self._with(state="queued"))):
            self.remove(BatchJob(name=name, model=""))

    def spent(self) -> float:
        """The cost, or else the worst case, of the jobs that runs of its own kind have left."""
        sql = f"""
            SELECT total(coalesce(c.cost, c.worst_case)) FROM batch_requests r
            CROSS JOIN calls c ON c.id = r.call WHERE r.job IN ({_OWN_JOBS})"""
        return float(self._db.one(sql, self._with())[0])

    def unfinished(self) -> list[BatchJob]:
        sql = f"""
            SELECT name, model, size, state, sent, remote FROM batch_jobs
            WHERE {_IN_RUNS} AND state IN ('sending', 'sent')"""
        fields = BatchJob.__struct_fields__
        rows = self._db.rows(sql, self._with())
        return [BatchJob(**dict(zip(fields, row, strict=True))) for row in rows]

    def models(self) -> set[str]:
        """The identities of the models that have jobs, collected or not."""
        sql = f"SELECT model FROM batch_jobs WHERE {_IN_RUNS} AND state != 'queued'"
        return {model for (model,) in self._db.rows(sql, self._with())}

    def labels(self) -> set[str]:
        """The variants whose own replies are in a job."""
        sql = f"""
            SELECT DISTINCT v.label FROM batch_jobs j CROSS JOIN batch_requests r ON r.job = j.name
            CROSS JOIN calls c ON c.id = r.call CROSS JOIN variants v ON v.id = c.variant
            WHERE j.{_IN_RUNS} AND j.state != 'queued' AND c.purpose = 'subject' AND r.error IS NULL
        """
        return {label for (label,) in self._db.rows(sql, self._with())}

    def elsewhere(self) -> list[int]:
        """Other runs that have jobs to collect."""
        return [run for run in jobs_to_collect(self._store) if run not in self._related]

    def _with(self, **values: Any) -> Any:
        return self._runs | values

    def add(self, job: BatchJob, requests: Sequence[BatchRequest]) -> None:
        with self._db.transaction() as db:
            db.execute(
                _ADD_JOB,
                (job.name, self._run, job.model, job.size, job.state, job.sent, job.remote),
            )
            for number, request in enumerate(requests, job.size - len(requests)):
                call, slot = request.call, request.call.slot or (None, None, None)
                values = self._run, call.purpose, *slot, call.samples, call.worst_case
                row = db.execute(_ADD_CALL, values).lastrowid
                db.execute(
                    "INSERT INTO batch_requests VALUES (?, ?, ?, ?, ?, NULL, NULL)",
                    (job.name, number, request.key, row, request.token_limit),
                )

    def update(self, job: BatchJob) -> None:
        sql = "UPDATE batch_jobs SET state = ?, sent = ?, remote = ? WHERE name = ?"
        self._db.write(sql, [(job.state, job.sent, job.remote, job.name)])

    def remove(self, job: BatchJob) -> None:
        with self._db.transaction() as db:
            db.execute(f"DELETE FROM calls WHERE id IN ({_CALLS})", [job.name])
            _drop_summary(db, job)
            db.execute("DELETE FROM batch_jobs WHERE name = ?", [job.name])

    def find(self, key: str, slot: Slot | None) -> BatchRequest | None:
        spare = None
        for row in list(self._db.rows(_BY_KEY, self._with(key=key))):
            owner = Slot(*row[7:10])
            if slot is None or owner == slot:
                return self._request(row)
            if owner.variant not in self._variants:  # it was made for a run that this continues
                spare = spare or row
        if not (spare and slot):
            return None
        sql = "UPDATE calls SET variant = ?, position = ?, number = ? WHERE id = ?"
        self._db.write(sql, [(*slot, spare[5])])
        return self.find(key, slot)

    def open_requests(self, job: BatchJob, numbers: Iterable[int]) -> dict[int, BatchRequest]:
        sql = f"""{_REQUESTS} WHERE r.job = ? AND r.number IN (SELECT value FROM json_each(?))
            AND r.replies IS NULL AND r.error IS NULL"""
        rows = self._db.rows(sql, [job.name, json.dumps(list(numbers))])
        return {row[0]: self._request(row) for row in rows}

    def _request(self, row: Sequence[Any]) -> BatchRequest:
        key, limit, body, error, call_id, purpose = row[1:7]
        slot, (samples, worst, answered, cost, saved) = row[7:10], row[10:]
        call = PaidCall(
            purpose=purpose,
            slot=None if slot[0] is None else Slot(*slot),
            samples=samples,
            worst_case=worst,
            answered=bool(answered),
            cost=cost,
            saved=saved,
            row=call_id,
        )
        replies = self._unmasked.get(call_id) or (_decode(body) if body else None)
        if replies and any(reply.redacted for reply in replies):
            replies, error = None, _HELD_A_SECRET
        return BatchRequest(key=key, call=call, token_limit=limit, replies=replies, error=error)

    def settle(self, job: BatchJob, requests: Mapping[int, BatchRequest]) -> None:
        with self._db.transaction() as db:
            for number, request in requests.items():
                call = request.call
                figures = call.samples, call.answered, call.cost, call.worst_case, call.saved
                db.execute(_SETTLE_CALL, (*figures, call.row))
                if request.replies:
                    sql, value = "UPDATE batch_requests SET replies = ?", self._body(request)
                elif request.error:
                    sql = "UPDATE batch_requests SET error = ?"
                    value = redact(request.error, message=True)
                else:
                    db.execute(f"DELETE FROM batch_requests {_REQUEST}", (job.name, number))
                    continue
                db.execute(f"{sql} {_REQUEST}", (value, job.name, number))
            _drop_summary(db, job)

    def _body(self, request: BatchRequest) -> str:
        assert request.replies
        replies = [marked(reply) for reply in request.replies]
        if any(reply.redacted for reply in replies):
            self._unmasked[request.call.row] = request.replies
        return stored(replies)

    def forget(self, *, replies: bool) -> None:
        """Forget the errors of the collected jobs, and perhaps their `replies` too.

        A rescore leaves those of the run that it grades, which may yet be resumed.
        """
        jobs = f"{_OWN_JOBS} AND state = 'collected'"
        if replies:
            sql = f"DELETE FROM batch_jobs WHERE name IN ({jobs})"
        else:
            sql = f"DELETE FROM batch_requests WHERE error IS NOT NULL AND job IN ({jobs})"
        self._db.write(sql, [self._with()])


def jobs_to_collect(store: Store) -> dict[int, list[str]]:
    """By run, the ids of the jobs that a provider has, or may have, and that are not collected."""
    sql = "SELECT run, remote, name FROM batch_jobs WHERE state IN ('sending', 'sent') ORDER BY run"
    found: dict[int, list[str]] = {}
    for run, remote, name in store.db.rows(sql):
        found.setdefault(run, []).append(remote or name)
    return found


def runs_with_jobs(store: Store) -> list[int]:
    """The runs that have jobs, collected or not, that are not too old for a provider to know."""
    sql = "SELECT DISTINCT run FROM batch_jobs WHERE sent > ? OR state = 'queued' ORDER BY run"
    return [run for (run,) in store.db.rows(sql, [time.time() - KEPT_FOR])]


def refuse_uncollected(store: Store, run: int) -> None:
    """Raise ConfigError if replies of a run, or of one that it comes from, are still in jobs."""
    waiting = jobs_to_collect(store)
    for number in store.lineage(run):
        if number in waiting and store.run(number).origin == "run":
            raise ConfigError(
                f"Run {number} has batch jobs that are paid for, but not collected. "
                f'First collect them with "llmeval run --resume {number}".'
            )


def _drop_summary(db: sqlite3.Connection, job: BatchJob) -> None:
    """The job may be an earlier run's, whose cost has now changed."""
    sql = "DELETE FROM summaries WHERE run = (SELECT run FROM batch_jobs WHERE name = ?)"
    db.execute(sql, [job.name])
