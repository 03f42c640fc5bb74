"""Submits batch jobs, waits for them, and collects their results.

A job is written down before it is submitted. If its confirmation never comes, as after a kill, the
provider is asked whether it has the job. Only if it has not is the work submitted again.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from llmeval.core.batches import BatchBook, BatchJob, BatchRequest, Outcome
from llmeval.core.errors import ModelError, plural
from llmeval.core.types import Reply, total_usage
from llmeval.engine.batch_queue import Draft
from llmeval.engine.budget import Budget, Hold
from llmeval.engine.notices import Notices
from llmeval.engine.retries import pause
from llmeval.engine.token_limits import without_cut
from llmeval.models import Model
from llmeval.models.batches import JobStatus, Undecided, not_run, understood
from llmeval.models.catalog import BATCH_PRICE
from llmeval.models.chat import ChatModel
from llmeval.models.replies import cache_saving

FIRST_POLL, LONGEST_POLL = 0.2, 60  # seconds between two looks at the jobs
ARRIVAL = 5  # seconds in which a submission that was cut short may still show up at the provider

_MOST_FAILED_POLLS = 10  # in a row, before a job is left for a later resumption
_AT_ONCE = 1000  # results that are stored together
_PASSING = ("transient", "timeout", "limited", "unreachable")


class BatchJobs:
    """The jobs of one run, and of those that it goes on from."""

    def __init__(
        self,
        book: BatchBook,
        models: Iterable[Model],
        notices: Notices,
        budget: Budget | None,
    ) -> None:
        self._book, self._notices, self._budget = book, notices, budget
        self._models = {m.info.identity: m for m in models if isinstance(m, ChatModel)}
        self._done, self._failed_polls = Counter[str](), Counter[str]()  # by job
        self._lost = Counter[str]()  # by model: submissions that failed, and never arrived
        self._failures: dict[str, ModelError] = {}
        self.pending: list[BatchJob] = []
        """The jobs that it is waiting for."""
        self.is_stuck = False
        """Whether it has given up on a job, which stays to be collected later."""
        for job in book.unfinished():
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
        for attempt in range(model.settings.retries + 1):
            job.state, job.sent = "sending", time.time()
            self._book.update(job)
            try:
                with understood():
                    job.remote = await draft.api.submit(job, draft.rows)
            except ModelError as error:
                self._failures[job.name] = error
                if error.billable:  # it may have arrived
                    break
                if error.fault not in _PASSING or attempt == model.settings.retries:
                    self._fail(job, _refusal(error), billed=False)
                    return
                await asyncio.sleep(pause(error, attempt + 1))
            else:
                job.state = "sent"
                self._book.update(job)
                break
        self.pending.append(job)

    async def collect(self, *, wait: bool, is_stopped: Callable[[], bool]) -> None:
        """Store the results of each job that has ended. With `wait`, until all have."""
        interval = FIRST_POLL
        while self.pending:
            for job in list(self.pending):
                await self._poll(job)
            deadline = time.monotonic() + interval
            while wait and self.pending and not is_stopped() and time.monotonic() < deadline:
                await asyncio.sleep(FIRST_POLL)
            if not wait or is_stopped():
                return
            interval = min(interval * 1.5, LONGEST_POLL)

    @property
    def description(self) -> str:
        """Such as `Waiting for 2 batch jobs: 40 of 300 requests done.`; empty without any."""
        if not (jobs := list(self.pending)):  # a copy, since another thread may be asking
            return ""
        done = sum(self._done[job.name] for job in jobs)
        total = plural(sum(job.size for job in jobs), "request")
        return f"Waiting for {plural(len(jobs), 'batch job')}: {done:,} of {total} done."

    async def _poll(self, job: BatchJob) -> None:
        model = self._models[job.model]
        try:
            with understood():
                if job.state == "sending" and not await self._look_up(job, model):
                    return
                status = await model.batch_api().status(job.remote)
                self._done[job.name] = status.done
                if status.ended:
                    await self._store_results(job, model, status)
            self._failed_polls[job.name] = 0
        except Undecided:
            pass
        except ModelError as error:
            self._failed_polls[job.name] += 1
            if error.fault not in _PASSING or self._failed_polls[job.name] >= _MOST_FAILED_POLLS:
                self._give_up(job, error)

    async def _look_up(self, job: BatchJob, model: ChatModel) -> bool:
        """Whether the provider has a job that it never confirmed."""
        is_due = time.time() - job.sent > ARRIVAL
        if remote := await model.batch_api().find(job):
            job.state, job.remote = "sent", remote
            self._book.update(job)
        elif is_due:
            self._lost[job.model] += 1
            if self._lost[job.model] > 1 and (error := self._failures.get(job.name)):
                self._fail(job, _refusal(error), billed=False)
            else:  # the next pass queues its requests again
                for request in self._book.open_requests(job).values():
                    self._release(request, 0)
                self._book.remove(job)
                self.pending.remove(job)
        return bool(remote)

    def _give_up(self, job: BatchJob, error: ModelError) -> None:
        if error.status not in (404, 405):
            self.pending.remove(job)
            self.is_stuck = True
            name = job.remote or job.name
            self._notices.stop(f"Stopped waiting for the batch job {name}: {error}")
        elif job.remote:
            message = f"the provider no longer has the batch job {job.remote}, or its results."
            self._fail(job, ModelError(message), billed=True)
        else:
            message = (
                f"the batch job {job.name} may have been submitted, but the provider cannot be "
                "asked whether it was. Resuming once more submits it again."
            )
            self._fail(job, ModelError(message), billed=True)

    async def _store_results(self, job: BatchJob, model: ChatModel, status: JobStatus) -> None:
        requests = self._book.open_requests(job)
        outcomes: list[Outcome] = []
        conceded: dict[str, bool] = {}
        try:
            async for request_id, result in model.batch_api().results(job, status):
                number = job.number_of(request_id)
                if number is None or not (request := requests.pop(number, None)):
                    continue
                if isinstance(result, ModelError):
                    if str(result) not in conceded:
                        conceded[str(result)] = model.concede(result, request.call.samples)
                    self._refuse(request, result, again=conceded[str(result)])
                else:
                    self._answer(model, request, result)
                outcomes.append(Outcome(number, request))
                if len(outcomes) == _AT_ONCE:
                    self._book.settle(job, outcomes)
                    outcomes = []
        finally:
            self._book.settle(job, outcomes)
        lacking = ModelError("the batch job has ended without a result for this request.")
        error = not_run(status.problem) if status.problem else lacking
        self._fail(job, error, billed=not status.problem)

    def _answer(self, model: ChatModel, request: BatchRequest, found: list[Reply]) -> None:
        call, limit = request.call, request.token_limit
        replies = model.batch_replies(found[: call.samples])
        call.answered, call.samples, call.cost = True, len(replies), total_usage(replies)[1]
        saved = cache_saving(replies, model.info.rates)
        call.saved = saved and saved * BATCH_PRICE
        if self._budget:
            if limit:
                replies = without_cut(self._budget, self._notices, model, limit, replies)
            self._budget.learn(model, Hold(call.worst_case or 0), replies, call.cost)
        self._release(request, call.counted)
        request.replies = [replace(reply, message=None) for reply in replies]

    def _refuse(self, request: BatchRequest, error: ModelError, *, again: bool = False) -> None:
        if not error.billable:
            self._release(request, 0)
            request.call.worst_case = None
        request.error = None if again else str(error)

    def _release(self, request: BatchRequest, cost: float) -> None:
        if self._budget:
            self._budget.settle(request.call.worst_case or 0, cost)

    def _fail(self, job: BatchJob, error: ModelError, *, billed: bool) -> None:
        """End a job, with this error for each request that has no outcome."""
        requests = self._book.open_requests(job)
        for request in requests.values():
            self._refuse(request, ModelError(str(error), billable=billed))
        self._book.settle(job, map(Outcome._make, requests.items()))
        job.state = "collected"
        self._book.update(job)
        if job in self.pending:
            self.pending.remove(job)


def _refusal(error: ModelError) -> ModelError:
    if error.status in (404, 405):
        return ModelError('the server has no batch API for this model. Set "batch=false".')
    return ModelError(f"the batch job was not accepted: {error}")
