"""Stores what a batch job gave for each of its requests, and settles their cost."""

from collections.abc import AsyncIterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from llmeval.core.batches import AT_ONCE, BatchJob, BatchRequest, BatchStore
from llmeval.core.errors import ModelError
from llmeval.core.types import Reply, total_usage
from llmeval.engine.budget import Budget, Hold
from llmeval.engine.notices import Notices
from llmeval.engine.token_limits import without_cut
from llmeval.models.batches import Result
from llmeval.models.catalog import Rates
from llmeval.models.chat import ChatModel
from llmeval.models.replies import cache_saving


class BatchResults:
    """Writes results into the `batches`. `models` is by identity, which variants may share."""

    def __init__(
        self,
        batches: BatchStore,
        models: Mapping[str, Sequence[ChatModel]],
        notices: Notices,
        budget: Budget | None,
    ) -> None:
        self._batches, self._models, self._notices, self._budget = batches, models, notices, budget
        self._concessions: dict[tuple[str, str, int], bool] = {}

    def begin_round(self) -> None:
        """Take note that the jobs from now on were made with all that has been conceded."""
        self._concessions.clear()

    async def store(self, job: BatchJob, results: AsyncIterable[Result | None]) -> int:
        """Store a job's results, and return how many of its rows could not be read."""
        answers: dict[int, list[Reply]] = {}
        refusals: dict[int, ModelError] = {}  # these wait, as a later row may answer the request
        unreadable = 0
        try:
            async for result in results:
                if result is None:
                    unreadable += 1
                    continue
                request_id, outcome = result
                if (number := job.number_of(request_id)) is None or number >= job.size:
                    continue
                if isinstance(outcome, ModelError):
                    refusals[number] = outcome
                    continue
                answers.setdefault(number, outcome)
                if len(answers) == AT_ONCE:
                    self._store_answers(job, answers)
                    answers = {}
        finally:
            self._store_answers(job, answers)
        self._store_refusals(job, refusals)
        return unreadable

    def count_open(self, job: BatchJob) -> int:
        """How many of a job's requests have no result."""
        return sum(map(len, self._open_requests(job)))

    def fail_rest(self, job: BatchJob, error: ModelError) -> None:
        """Give this error to each of a job's requests that has no result."""
        for requests in self._open_requests(job):
            self._batches.settle(job, {n: self._refused(r, error) for n, r in requests.items()})

    def withdraw(self, job: BatchJob) -> None:
        """Forget a job that its provider never got. The next pass queues its requests again."""
        for requests in self._open_requests(job):
            for request in requests.values():
                self._settle_budget(request, 0)
        self._batches.remove(job)

    def _open_requests(self, job: BatchJob) -> Iterator[dict[int, BatchRequest]]:
        """A job's requests that have no result, some at a time."""
        for start in range(0, job.size, AT_ONCE):
            if requests := self._batches.open_requests(job, range(start, start + AT_ONCE)):
                yield requests

    def _store_answers(self, job: BatchJob, answers: Mapping[int, list[Reply]]) -> None:
        requests = self._batches.open_requests(job, answers).items()
        self._batches.settle(job, {n: self._answered(job, r, answers[n]) for n, r in requests})

    def _store_refusals(self, job: BatchJob, refusals: Mapping[int, ModelError]) -> None:
        for requests in self._open_requests(job) if refusals else ():
            settled = {}
            for number, request in requests.items():
                if error := refusals.get(number):
                    again = self._concede(job, error, request.call.samples)
                    settled[number] = self._refused(request, error, again=again)
            self._batches.settle(job, settled)

    def _answered(self, job: BatchJob, request: BatchRequest, found: list[Reply]) -> BatchRequest:
        model, call, limit = self._models[job.model][0], request.call, request.token_limit
        replies = model.batch_replies(found[: call.samples])
        call.answered, call.samples, call.cost = True, len(replies), total_usage(replies)[1]
        call.saved = _saved(replies, model.info.rates)
        whole = replies
        if self._budget:
            for alike in self._models[job.model]:  # or one would be cut off at this limit again
                if limit:
                    whole = without_cut(self._budget, self._notices, alike, limit, replies)
                self._budget.learn(alike, Hold(call.worst_case or 0), whole, call.cost)
        self._settle_budget(request, call.counted)
        request.replies = [replace(reply, message=None) for reply in whole]
        return request

    def _concede(self, job: BatchJob, error: ModelError, samples: int) -> bool:
        """Whether asking for less may help. It holds for all the jobs of one round."""
        key = job.model, str(error), samples
        if key not in self._concessions:
            answers = [model.concede(error, samples) for model in self._models[job.model]]
            self._concessions[key] = any(answers)
        return self._concessions[key]

    def _refused(
        self, request: BatchRequest, error: ModelError, *, again: bool = False
    ) -> BatchRequest:
        if not error.billable:
            self._settle_budget(request, 0)
            request.call.worst_case, request.call.cost = None, 0
        request.error = None if again else str(error)
        return request

    def _settle_budget(self, request: BatchRequest, cost: float) -> None:
        if self._budget:
            self._budget.settle(request.call.worst_case or 0, cost)


def _saved(replies: list[Reply], rates: Rates | None) -> float | None:
    """What prompt caching took off the cost that a request would have had in its job."""
    usage, cost = total_usage(replies)
    if not (rates and usage and cost) or cache_saving(replies, rates) is None:
        return None
    return rates.list_cost(usage) * rates.batch_share - cost
