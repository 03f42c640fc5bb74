"""Sends one request until it is answered: within limits and budget, with the one retry layer."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from llmeval.core.calls import BEFORE_RESEND, Charge, Ledger, PaidCall
from llmeval.core.errors import ModelError, Stopped
from llmeval.core.types import Reply, Usage, total_usage
from llmeval.engine.applications import call_application
from llmeval.engine.budget import Budget, Hold
from llmeval.engine.endpoints import Endpoints
from llmeval.engine.notices import Notices
from llmeval.engine.prompt_cache import PromptCache, Ticket
from llmeval.engine.rate_limiter import Flushed, RateLimiter
from llmeval.engine.retries import pause
from llmeval.engine.token_limits import LimitRefused, LimitSearch, refuses_limit, without_cut
from llmeval.models import Model, Request
from llmeval.models.catalog import FREE
from llmeval.models.replies import cache_saving, checked
from llmeval.tracing.recording import unrecorded

if TYPE_CHECKING:
    from llmeval.engine.batch_queue import BatchQueue

TIMEOUT_RETRIES = 2  # each may be billed


class Sender:
    """Every call of a run goes through its `send`."""

    def __init__(self, ledger: Ledger, notices: Notices, budget: Budget | None) -> None:
        self.endpoints = Endpoints(notices)
        self.batches: BatchQueue | None = None
        self._ledger, self._notices, self._budget = ledger, notices, budget
        self.count_request: Callable[[], Awaitable[None]] | None = None
        """Awaited before each request, retries included. It may refuse one by raising Stopped."""
        self._out_of_money: Stopped | None = None
        self._prompt_cache = PromptCache()
        self._in_flight = 0
        self._idle = asyncio.Event()

    async def send(self, model: Model, request: Request, charge: Charge) -> list[Reply]:
        """At least one of the replies asked for. Raises ModelError, or Stopped if it has none."""
        batches = self.batches if charge.may_wait else None
        if batches and (replies := await batches.answer(model, request, charge)):
            return replies
        ticket = self._prompt_cache.ticket(model.info.caching, request)
        if not ticket:
            return await self._with_retries(model, request, charge, None)
        try:
            await asyncio.sleep(0)  # so that requests that start together know of each other
            return await self._with_retries(model, request, charge, ticket)
        finally:
            ticket.close()

    async def _with_retries(
        self, model: Model, request: Request, charge: Charge, ticket: Ticket | None
    ) -> list[Reply]:
        breaker = self.endpoints.breaker(model)
        failure: ModelError | None = None
        attempts = timeouts = 0
        limits = LimitSearch()
        answered, progress = breaker.answered, breaker.limiter.answered
        while True:
            try:
                if replies := await self._attempt(model, request, charge, attempts, limits, ticket):
                    return replies
                continue  # the budget's limit cut each one off, and the next will be higher
            except LimitRefused:
                continue
            except Stopped:
                if failure and breaker.cause and not self.endpoints.stopped:
                    raise failure from None
                raise
            except ModelError as error:
                failure = error
            if failure.fault in ("request", "denied") or breaker.cause:
                raise failure
            # While others get through, a 429 only means that it was not this request's turn.
            attempts += failure.fault != "limited" or breaker.limiter.answered == progress
            timeouts += failure.fault == "timeout"
            progress = breaker.limiter.answered
            used_up = attempts > model.settings.retries or timeouts > TIMEOUT_RETRIES
            if used_up or not failure.repeatable:
                self.endpoints.gave_up(model, failure, answered)
                raise failure
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(breaker.stopped.wait(), pause(failure, attempts))

    async def _attempt(
        self,
        model: Model,
        request: Request,
        charge: Charge,
        attempts: int,
        limits: LimitSearch,
        ticket: Ticket | None,
    ) -> list[Reply]:
        """One request, with its worst case set aside meanwhile. Gives the replies to keep."""
        self.endpoints.check(model)
        call = PaidCall(purpose=charge.purpose, slot=charge.slot)
        if self._budget is None:
            replies = await self._generate(model, request, call, attempts, ticket)
            return self._record(model, call, charge, replies)
        hold = await self._reserve(self._budget, model, request, charge, limits.ceiling)
        call.worst_case, call.samples = hold.amount or None, hold.samples
        request = replace(request, count=hold.samples, max_tokens=hold.limit)
        try:
            replies = await self._generate(model, request, call, attempts, ticket)
            if hold.limit:
                limits.cut = hold.limit  # which matters only if it has to be asked for again
                if limits.refused < math.inf:
                    self._budget.was_lowered_to(model, hold.limit)
                if not limits.exhausted:
                    replies = without_cut(self._budget, self._notices, model, hold.limit, replies)
            self._budget.learn(model, hold, replies, call.cost)
            if owed := self._budget.charge_unpriced(model):
                self._ledger.close(PaidCall(purpose=call.purpose, slot=call.slot, worst_case=owed))
            return self._record(model, call, charge, replies)
        except ModelError as error:
            if call.cost is None and _may_have_spent(model, error) and not _is_free(model):
                self._budget.failed_unpriced(model, hold)
            if hold.limit and refuses_limit(request, error):
                limits.refused = hold.limit
                if not limits.exhausted:
                    raise LimitRefused from None
            raise
        finally:
            self._budget.release(model, hold, call.counted)

    async def _reserve(
        self, budget: Budget, model: Model, request: Request, charge: Charge, ceiling: float
    ) -> Hold:
        # Once a judge cannot be paid, the rest is not spent on replies that nobody will grade.
        starts_try = charge.purpose in ("subject", "user") and not charge.nested
        if self._out_of_money and starts_try and model.info.rates is not FREE:
            raise Stopped(str(self._out_of_money))
        concurrency = self.endpoints.breaker(model).limiter.limit
        try:
            return await budget.reserve(model, request, concurrency, ceiling, nested=charge.nested)
        except Stopped as stopped:
            self.endpoints.check(model)
            if not budget.kept:  # or else there is money for later calls
                self._out_of_money = stopped
                self._notices.stop(f"Stopped: {stopped}")
            raise

    async def _generate(
        self, model: Model, request: Request, call: PaidCall, attempts: int, ticket: Ticket | None
    ) -> list[Reply]:
        """Wait for the endpoint, and call it. Fills in `call`, and writes a failed one down."""
        limiter, sent = self.endpoints.breaker(model).limiter, False
        replies: list[Reply] = []
        try:
            await self._wait_for_slot(model, limiter, ticket)
            try:
                self.endpoints.check(model)
                if self.count_request:
                    BEFORE_RESEND.set(self.count_request)
                    await self.count_request()
                if ticket:
                    request = replace(request, cache_marks=ticket.begin())
                if call.worst_case:
                    await self._ledger.open(call)
                sent = True
                replies = await self._timed(model, request, call, attempts)
                return replies
            finally:
                limiter.leave()
                if ticket:
                    ticket.end(answered=call.answered, usage=total_usage(replies)[0])
        except ModelError as error:
            has_spent = bool(call.cost or call.partial_cost)
            sent = has_spent or error.billable or _may_have_spent(model, error)
            if sent:
                self._record_failure(model, call)
            raise
        except (Stopped, asyncio.CancelledError):
            if call.cost or call.partial_cost:
                self._record_failure(model, call)
            raise
        finally:
            if not sent and call.worst_case:
                self._ledger.discard(call)
                call.worst_case = None

    async def _wait_for_slot(
        self, model: Model, limiter: RateLimiter, ticket: Ticket | None
    ) -> None:
        """Take a slot at a moment when no other request is caching the start of this prompt."""
        while True:
            try:
                await limiter.enter()
            except Flushed:
                self.endpoints.check(model)
                continue
            if not (written := ticket and ticket.writer()):
                return
            limiter.leave()
            await written.wait()

    async def _timed(
        self, model: Model, request: Request, call: PaidCall, attempts: int
    ) -> list[Reply]:
        """The call itself, from which the limiter and the breaker learn."""
        limiter = self.endpoints.breaker(model).limiter
        started, answered = time.monotonic(), limiter.answered
        self._in_flight += 1
        try:
            if model.info.kind == "application":
                replies = await call_application(model, request, call)
            else:
                with unrecorded():  # the user may have instrumented litellm, or an SDK under it
                    replies = checked(await model.generate(request), model.settings.token_limit)
                call.cost = replies[0].cost if len(replies) == 1 else total_usage(replies)[1]
                call.saved = cache_saving(replies, model.info.rates)
        except ModelError as error:
            limiter.failed(error, pause(error, attempts + 1))
            if not refuses_limit(request, error):  # which says nothing about the variant
                self.endpoints.failed(model, request, error, started)
            if error.fault == "timeout" and model.info.rates is not FREE:
                name = model.info.name
                self._notices.warn(
                    f"Requests to {name} timed out. If they are billed, the cost is higher."
                )
            raise
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._idle.set()
        call.answered, call.samples = True, len(replies)
        limiter.succeeded(time.monotonic() - started, answered, model.settings.timeout)
        self.endpoints.succeeded(model)
        return replies

    def _record(
        self, model: Model, call: PaidCall, charge: Charge, replies: list[Reply]
    ) -> list[Reply]:
        if charge.keep and replies:
            charge.keep_reply(call, replies[0])
        if model.info.kind == "chat" or call.cost != 0 or call.reply or call.worst_case:
            self._ledger.close(call)
        return replies

    def _record_failure(self, model: Model, call: PaidCall) -> None:
        """Write down a call that gave no reply, but was or may have been paid for."""
        if spent := call.cost or call.partial_cost:
            if self._budget:
                self._budget.failed_at_a_cost(model, spent)
        elif _is_free(model):
            return
        self._ledger.close(call)
        if call.partial_cost:
            self._ledger.close(PaidCall(purpose=call.purpose, slot=call.slot, cost=spent))

    async def idle(self) -> None:
        """Wait until no request is in flight."""
        while self._in_flight:
            self._idle.clear()
            await self._idle.wait()


def _is_free(model: Model) -> bool:
    rates = model.info.rates
    return rates is not None and rates.cost(Usage(1, 1)) == 0


def _may_have_spent(model: Model, error: ModelError) -> bool:
    """Whether it is an application that may have failed after paying for a call of its own."""
    was_turned_away = error.fault in ("limited", "unreachable", "fatal")
    return model.info.kind == "application" and not was_turned_away
