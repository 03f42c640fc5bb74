"""Under `batch`, a call is not sent: it is queued for a job, or answered from a finished one.

A call that has to wait raises `Deferred`, and its entry is taken up again in a later pass.
"""

import asyncio
import contextlib
import secrets
import tempfile
from typing import IO

from msgspec.structs import replace

from llmeval.core import keys
from llmeval.core.batches import AT_ONCE, BatchJob, BatchRequest, BatchStore
from llmeval.core.calls import Charge, Ledger, PaidCall
from llmeval.core.errors import WAITING, Deferred, ModelError, Stopped, StoreError
from llmeval.core.jsontext import dumps
from llmeval.core.types import Reply
from llmeval.engine.budget import Budget, Hold
from llmeval.engine.notices import Notices
from llmeval.engine.prompt_cache import PromptCache
from llmeval.models import Model, Request
from llmeval.models.base import CacheMark
from llmeval.models.batches import BatchApi
from llmeval.models.chat import ChatModel

_ENVELOPE = 2000  # bytes that a job has around its rows


class Draft:
    """A job that has not been submitted. Its rows are in a temporary file."""

    def __init__(self, model: ChatModel) -> None:
        self.model, self.api = model, model.batch_api()
        self.job = BatchJob(name=f"llmeval-{secrets.token_hex(10)}", model=model.info.identity)
        self.requests: list[BatchRequest] = []
        """The latest ones, which are not stored yet."""
        self.rows: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115

    def row(self, request: Request) -> bytes:
        """A request as this job's next row."""
        request_id = self.job.request_id(self.job.size)
        return dumps(self.api.row(request_id, self.model.chat_request(request))).encode()

    def add(self, row: bytes, request: BatchRequest) -> None:
        self.rows.write(self.api.separator + row if self.job.size else row)
        self.requests.append(request)
        self.job.size += 1

    def has_room_for(self, row: bytes) -> bool:
        return self.job.size < self.api.most_requests and _fits(self.api, self.rows.tell(), row)


def _fits(api: BatchApi, taken: int, row: bytes) -> bool:
    return taken + len(row) + _ENVELOPE <= api.most_bytes


class BatchQueue:
    """Gathers a run's calls into jobs, and answers them once those are collected.

    Without `queues`, it starts no job, and only answers from those that exist. `calls` is about how
    many calls the run will make, among which a budget must be shared.
    """

    def __init__(
        self,
        batches: BatchStore,
        ledger: Ledger,
        notices: Notices,
        budget: Budget | None,
        *,
        queues: bool,
        calls: int,
    ) -> None:
        self._batches, self._ledger, self._notices, self._budget = batches, ledger, notices, budget
        self._queues, self._calls = queues, calls
        self._prompt_cache = PromptCache()
        self._open: dict[Model, Draft] = {}
        self._full: list[Draft] = []
        self._shared_keys: set[str] = set()  # of the judges' calls that are not stored yet
        self.is_outstanding = False
        """Whether any call is waiting, whose cost may turn out lower than was set aside."""

    async def answer(self, model: Model, request: Request, charge: Charge) -> list[Reply] | None:
        """A call's replies; None if it is to be sent at once. Raises Deferred, or ModelError."""
        if not model.info.takes_batches:
            return None
        assert isinstance(model, ChatModel)
        key = keys.batch_key(model.info.identity, request.messages, request.number)
        # Each try is a sample of its own, while one verdict serves all equal replies.
        found = self._batches.find(key, charge.slot if charge.purpose == "subject" else None)
        if found and found.error:
            raise ModelError(found.error)
        if found and found.replies:
            if charge.keep:
                charge.keep_reply(found.call, found.replies[0])
                self._ledger.close(found.call)
            return found.replies[: request.count]
        if not (found or key in self._shared_keys):
            if not self._queues:
                return None
            await self._queue(model, request, charge, key)
        raise Deferred(WAITING)

    async def _queue(self, model: ChatModel, request: Request, charge: Charge, key: str) -> None:
        marks = await self._cache_marks(model, request)
        if (hold := await self._pledge(model, request)) is None:
            return
        request = replace(request, count=hold.samples, max_tokens=hold.limit, cache_marks=marks)
        try:
            draft, row = self._place(model, request)
        except ModelError:
            if self._budget:
                self._budget.settle(hold.amount, 0)
            raise
        call = PaidCall(
            purpose=charge.purpose,
            slot=charge.slot,
            samples=hold.samples,
            worst_case=hold.amount or None,
        )
        draft.add(row, BatchRequest(key=key, call=call, token_limit=hold.limit))
        if charge.purpose != "subject":
            self._shared_keys.add(key)
        if len(draft.requests) == AT_ONCE:
            self._write_down(draft)
        self.is_outstanding = True

    async def _cache_marks(self, model: Model, request: Request) -> tuple[CacheMark, ...] | None:
        """No marks are not the same as None, with which OpenAI charges for writing every prompt."""
        if not (caching := model.info.caching):
            return None
        if not (
            caching.works_in_batches and (ticket := self._prompt_cache.ticket(caching, request))
        ):
            return ()
        await asyncio.sleep(0)  # so that requests that start together know of each other
        return ticket.marks_in_batch()

    async def _pledge(self, model: Model, request: Request) -> Hold | None:
        """What is set aside for a call; None if it must wait until others' costs are known."""
        if self._budget is None:
            return Hold(0, min(request.count, model.group))
        try:
            alone = not self.is_outstanding
            return await self._budget.pledge(model, request, self._calls, alone=alone)
        except Stopped as stopped:
            if not self.is_outstanding:
                self._notices.stop(f"Stopped: {stopped}")
                raise
        self._notices.warn(
            "The budget did not cover the worst case of all calls at once, so they took several "
            'rounds of batch jobs. A lower "max_tokens" or a higher "budget" needs fewer.'
        )
        return None

    def _place(self, model: ChatModel, request: Request) -> tuple[Draft, bytes]:
        """The draft that has room for a request, and the request as its row."""
        if model not in self._open:
            self._open[model] = Draft(model)
        draft = self._open[model]
        row = draft.row(request)
        if not _fits(draft.api, 0, row):
            megabytes = draft.api.most_bytes // 10**6
            raise ModelError(f"the request is larger than a batch job may be ({megabytes} MB).")
        if draft.has_room_for(row):
            return draft, row
        self._close(model)
        return self._place(model, request)

    def _close(self, model: Model) -> None:
        draft = self._open.pop(model)
        if not draft.job.size:
            draft.rows.close()
            return
        self._full.append(draft)
        self._write_down(draft)

    def _write_down(self, draft: Draft) -> None:
        self._batches.add(draft.job, draft.requests)
        self._shared_keys -= {request.key for request in draft.requests}
        draft.requests = []

    def take_draft(self) -> Draft | None:
        """The next job to submit, which is now written down. The caller closes its rows."""
        for model in list(self._open):
            self._close(model)
        return self._full.pop(0) if self._full else None

    def discard(self) -> None:
        """Forget all that was not submitted."""
        for draft in (*self._open.values(), *self._full):
            draft.rows.close()
            with contextlib.suppress(StoreError):  # the next run removes it
                self._batches.remove(draft.job)
        self._open, self._full = {}, []
