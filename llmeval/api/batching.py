"""Runs work in passes, between which batch jobs are submitted and collected.

The first pass queues the subjects' requests. The next grades their replies and queues the judges',
and so on, until no entry waits.
"""

from collections.abc import Iterable, Sequence

from llmeval.api.planning import Plan
from llmeval.core.calls import Ledger
from llmeval.core.errors import plural
from llmeval.core.events import Progress
from llmeval.core.types import Case
from llmeval.engine import Client, Scheduler, Work
from llmeval.engine.batch_jobs import BatchJobs
from llmeval.engine.batch_queue import BatchQueue
from llmeval.engine.case_runner import Stored
from llmeval.store.batches import StoredBatches
from llmeval.store.waiting import WaitingEntries


class Passes:
    """Makes a run's `client` use batch jobs. Without `wait`, it submits them and returns."""

    def __init__(
        self,
        plan: Plan,
        batches: StoredBatches,
        ledger: Ledger,
        client: Client,
        *,
        wait: bool,
    ) -> None:
        self._batches, self._client, self._wait = batches, client, wait
        notices, budget = client.notices, client.budget
        models = [model for job in plan.jobs for model in job.called]
        self._queue = BatchQueue(
            batches, ledger, notices, budget, queues=plan.batch, calls=plan.size
        )
        self._jobs = BatchJobs(batches, models, notices, budget)
        self._waiting = WaitingEntries[Stored]()
        self._keeps_messages = not all(job.subject for job in plan.jobs)
        client.sender.batches = self._queue

    @property
    def description(self) -> str:
        """What it is waiting for, if anything."""
        return self._jobs.description

    def put_aside(self, entry: Progress) -> None:
        """Keep an entry that waits for a job until the next pass."""
        # A rescore's messages are those of the run that it grades, and cannot be rendered again.
        messages = entry.messages if self._keeps_messages else None
        stored = Stored(list(entry.tries.values()), messages, was_waiting=True)
        self._waiting.put(entry.variant.id, entry.case.position, stored)

    def take_up(self, entry: Progress) -> Stored | None:
        """The tries of an entry that was put aside; None for any other."""
        return self._waiting.take(entry.variant.id, entry.case.position)

    async def run(self, scheduler: Scheduler, work: Sequence[Work]) -> None:
        jobs, todo = self._jobs, work
        await jobs.collect(wait=self._wait, is_stopped=self._is_stopped)
        while todo and not self._is_stopped():
            self._queue.is_outstanding = bool(jobs.pending) or jobs.is_stuck
            await scheduler.run(todo)
            while not self._is_stopped() and (draft := self._queue.take_draft()):
                with draft.rows:
                    await jobs.submit(draft)
            if not self._wait and any(job.state == "sending" for job in jobs.pending):
                await jobs.collect(wait=False, is_stopped=self._is_stopped)
            if jobs.is_stuck or (jobs.pending and not self._wait):
                break
            await jobs.collect(wait=True, is_stopped=self._is_stopped)
            todo = self._still_waiting(work)
        if jobs.pending:
            requests = plural(sum(job.size for job in jobs.pending), "request")
            self._client.notices.stop(
                f"{plural(len(jobs.pending), 'batch job')} with {requests} may take up to a day. "
                "Resuming collects the results, and only then is their cost counted."
            )

    def _is_stopped(self) -> bool:
        return bool(self._client.sender.endpoints.stopped)

    def _still_waiting(self, work: Sequence[Work]) -> list[Work]:
        positions = (self._waiting.positions(item.info.id) for item in work)
        return [
            item._replace(cases=_at(item.cases, wanted))
            for item, wanted in zip(work, positions, strict=True)
            if wanted
        ]

    def close(self, *, is_complete: bool) -> None:
        """Once no job is left, forget the jobs' errors, so that resuming submits those again.

        A run that `is_complete` has stored all of the replies, so its jobs are forgotten whole.
        """
        self._queue.discard()
        if not (self._jobs.pending or self._jobs.is_stuck or self._is_stopped()):
            self._batches.forget(replies=is_complete)


def _at(cases: Iterable[Case], positions: set[int]) -> Iterable[Case]:
    return (case for case in cases if case.position in positions)
