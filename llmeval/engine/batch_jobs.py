"""Submits batch jobs, waits for them, and collects their results.

A job is written down before it is submitted. If its confirmation never comes, as after a kill, the
provider is asked whether it has the job. Only if it has not is the work submitted again.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable

from llmeval.core.batches import KEPT_FOR, BatchJob, BatchStore
from llmeval.core.errors import ModelError, plural
from llmeval.engine.batch_queue import Draft
from llmeval.engine.batch_results import BatchResults
from llmeval.engine.budget import Budget
from llmeval.engine.notices import Notices
from llmeval.engine.retries import pause
from llmeval.models import Model
from llmeval.models.batches import BatchApi, JobStatus, Undecided, not_run, understood
from llmeval.models.chat import ChatModel

FIRST_POLL, LONGEST_POLL = 0.2, 60  # seconds between two looks at the jobs
ARRIVAL = 30  # seconds in which a submission that was cut short may still show up at the provider

_MOST_FAILED_POLLS = 10  # in a row, before a job is left for a later resumption
_DOWNLOADS = 3  # of results with rows that cannot be read, before those are given up
_TEMPORARY = ("transient", "timeout", "limited", "unreachable")


class BatchJobs:
    """The jobs of one run, and of those that it goes on from."""

    def __init__(
        self,
        batches: BatchStore,
        models: Iterable[Model],
        notices: Notices,
        budget: Budget | None,
    ) -> None:
        self._batches, self._notices = batches, notices
        self._models: dict[str, list[ChatModel]] = {}
        for model in dict.fromkeys(models):
            if isinstance(model, ChatModel):
                self._models.setdefault(model.info.identity, []).append(model)
        self._results = BatchResults(batches, self._models, notices, budget)
        self._missing_since: dict[str, float] = {}  # by unconfirmed job that was not found
        self._done, self._failed_polls = Counter[str](), Counter[str]()  # by job
        self._lost = Counter[str]()  # by model: submissions that failed, and never arrived
        self._failures: dict[str, ModelError] = {}
        self.pending: list[BatchJob] = []
        """The jobs that it is waiting for."""
        self.is_stuck = False
        """Whether it has given up on a job, which stays to be collected later."""
        for job in batches.unfinished():
            if job.model in self._models:
                self.pending.append(job)
            else:
                notices.warn(
                    f"The batch job {job.remote or job.name} was not collected, since this run no "
                    "longer has its model with the same parameters."
                )

    async def submit(self, draft: Draft) -> None:
        """Hand a job to its provider. If that refuses it, each of its requests is an error."""
        job, model = draft.job, draft.model
        self._results.begin_round()
        for attempt in range(model.settings.retries + 1):
            job.state, job.sent = "sending", time.time()
            self._batches.update(job)
            try:
                with understood():
                    job.remote = await draft.api.submit(job, draft.rows)
            except ModelError as error:
                self._failures[job.name] = error
                if error.billable:  # it may have arrived
                    break
                if error.fault not in _TEMPORARY or attempt == model.settings.retries:
                    self._end(job, _refusal(error))
                    return
                await asyncio.sleep(pause(error, attempt + 1))
            else:
                job.state = "sent"
                self._batches.update(job)
                break
        self.pending.append(job)

    async def collect(self, *, wait: bool, is_stopped: Callable[[], bool]) -> None:
        """Store the results of each job that has ended. With `wait`, until all have.

        Even without it, this waits to see whether a submission that was cut short has arrived.
        """
        interval = FIRST_POLL
        while self.pending:
            for job in list(self.pending):
                await self._poll(job)
            if not any(wait or job.name in self._missing_since for job in self.pending):
                return
            deadline = time.monotonic() + interval
            while not is_stopped() and time.monotonic() < deadline:
                await asyncio.sleep(FIRST_POLL)
            if is_stopped():
                return
            interval = min(interval * 1.5, LONGEST_POLL)

    @property
    def description(self) -> str:
        """Such as `Waiting for 2 batch jobs: 40 of 300 requests done.`; empty without any."""
        if not (jobs := list(self.pending)):  # a copy, since another thread may be asking
            return ""
        if all(job.state == "sending" for job in jobs):
            return f"Waiting to see whether {plural(len(jobs), 'batch job')} reached the provider."
        done = sum(self._done[job.name] for job in jobs)
        total = plural(sum(job.size for job in jobs), "request")
        return f"Waiting for {plural(len(jobs), 'batch job')}: {done:,} of {total} done."

    async def _poll(self, job: BatchJob) -> None:
        api, status = self._models[job.model][0].batch_api(), None
        try:
            with understood():
                if job.state == "sending" and not await self._look_up(job, api):
                    return
                status = await api.status(job.remote)
                self._done[job.name] = status.done
                if status.ended:
                    await self._store_results(job, api, status)
            self._failed_polls[job.name] = 0
        except Undecided:
            self._missing_since.pop(job.name, None)
        except ModelError as error:
            self._failed_polls[job.name] += 1
            is_hopeless = self._failed_polls[job.name] >= _MOST_FAILED_POLLS
            if is_hopeless or error.fault not in _TEMPORARY:
                self._give_up(job, error, is_known=status is not None)

    async def _look_up(self, job: BatchJob, api: BatchApi) -> bool:
        """Whether the provider has a job that it never confirmed."""
        # From the first look, since an upload may have gone on for long before it was cut short.
        now = time.monotonic()
        is_due = now - self._missing_since.setdefault(job.name, now) > ARRIVAL
        if remote := await api.find(job):
            del self._missing_since[job.name]
            job.state, job.remote = "sent", remote
            self._batches.update(job)
        elif is_due:
            self._lost[job.model] += 1
            if self._lost[job.model] > 1 and (error := self._failures.get(job.name)):
                self._end(job, _refusal(error))
            else:
                self._results.withdraw(job)
                self.pending.remove(job)
        return bool(remote)

    def _give_up(self, job: BatchJob, error: ModelError, *, is_known: bool) -> None:
        """`is_known` says that the provider has just described the job."""
        if error.status not in (404, 405):
            self._leave(job, str(error))
        elif not job.remote:
            message = (
                f"the batch job {job.name} may have been submitted, but the provider cannot be "
                "asked whether it was. Resuming once more submits it again."
            )
            self._end(job, ModelError(message, billable=True))
        elif is_known or time.time() - job.sent > KEPT_FOR:
            message = f"the provider no longer has the batch job {job.remote}, or its results."
            self._end(job, ModelError(message, billable=True))
        else:
            self._leave(
                job,
                "the provider does not know it. Resume with the account's API key that submitted "
                "it, or start a new run if the job was deleted.",
            )

    def _leave(self, job: BatchJob, reason: str) -> None:
        """Stop waiting for a job, which stays to be collected by a later resumption."""
        self.pending.remove(job)
        self.is_stuck = True
        self._notices.stop(f"Stopped waiting for the batch job {job.remote or job.name}: {reason}")

    async def _store_results(self, job: BatchJob, api: BatchApi, status: JobStatus) -> None:
        unreadable = await self._results.store(job, api.results(job, status))
        lacking = self._results.count_open(job) if unreadable else 0
        # With no row read at all, it may be a proxy's page that came in place of the results.
        if lacking == job.size or (lacking and self._failed_polls[job.name] + 1 < _DOWNLOADS):
            raise ModelError("its results cannot be read.", "transient")
        if status.problem and not unreadable:
            self._end(job, not_run(status.problem))
        else:
            what = "a readable result" if unreadable else "a result"
            message = f"the batch job has ended without {what} for this request."
            self._end(job, ModelError(message, billable=True))

    def _end(self, job: BatchJob, error: ModelError) -> None:
        """Close a job, with this error for each request that has no result."""
        self._results.fail_rest(job, error)
        job.state = "collected"
        self._batches.update(job)
        if job in self.pending:
            self.pending.remove(job)


def _refusal(error: ModelError) -> ModelError:
    if error.status in (404, 405):
        return ModelError('the server has no batch API for this model. Set "batch=false".')
    return ModelError(f"the batch job was not accepted: {error}")
