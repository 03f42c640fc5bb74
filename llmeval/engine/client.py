"""Makes every call of a run: within limits and budget, with the one retry layer."""

import asyncio
import contextlib
import random
import time
import uuid
from collections import Counter
from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from llmeval.core.errors import LlmevalError, ModelError, Stopped
from llmeval.core.events import Progress
from llmeval.core.jsontext import digest
from llmeval.core.types import Message, Reply, total_usage
from llmeval.engine.budget import Budget, Hold
from llmeval.engine.circuit_breaker import LONGEST_WAIT, CircuitBreaker
from llmeval.engine.context import RUN_CONTEXT
from llmeval.engine.rate_limiter import Flushed, RateLimiter
from llmeval.models import Model, Request
from llmeval.models.catalog import FREE

TIMEOUT_RETRIES = 2  # each may be billed
REFUSED = 100  # identical refusals that end a variant which never had a reply

_BACKOFF = {"limited": (0.5, 20), "timeout": (0, 0)}  # first and longest wait, in seconds


class Archive(Protocol):
    """Where a run finds replies that are already paid for, and leaves those that are not tries."""

    def recall(self, entry: Progress, *, cache: bool) -> None: ...

    def recall_call(self, request: str, *, cache: bool) -> Reply | None: ...

    def keep_call(self, request: str, reply: Reply, purpose: str, *, usable: bool) -> None: ...


class Session:
    """`notify` hears, once each, of warnings and of why work was stopped."""

    def __init__(
        self,
        archive: Archive,
        notify: Callable[[str], None],
        *,
        budget: Budget | None = None,
        cache: bool = False,
    ) -> None:
        self.archive, self.budget = archive, budget
        self.stopped = self._broke = False
        self._notify, self._cache = notify, cache
        self._notices: set[str] = set()
        self._limiters: dict[str, RateLimiter] = {}
        self._breakers: dict[Model, CircuitBreaker] = {}
        self._shared: dict[tuple[str, str, str | None], CircuitBreaker] = {}
        self._refusals: dict[Model, Counter[str] | None] = {}  # None once it has answered
        self._refused: dict[Model, str] = {}
        self._asking: dict[str, asyncio.Task[Reply | LlmevalError]] = {}

    def notice(self, text: str) -> None:
        if text not in self._notices:
            self._notices.add(text)
            self._notify(text)

    def breaker(self, model: Model) -> CircuitBreaker:
        """A model's line. This loads the model, so call it before the run where possible."""
        if breaker := self._breakers.get(model):
            return breaker
        model.load()
        settings, info = model.settings, model.info
        ceiling = model.slots if settings.concurrency == "auto" else settings.concurrency
        limiter = self._limiters.setdefault(info.endpoint, RateLimiter(ceiling, settings.rpm))
        limiter.tighten(ceiling, settings.rpm)
        key = info.endpoint, info.name, settings.api_key
        self._breakers[model] = self._shared.setdefault(key, CircuitBreaker(info.name, limiter))
        return self._breakers[model]

    async def call(self, model: Model, request: Request) -> list[Reply]:
        """At least one of the replies asked for. Raises ModelError, or Stopped if none was sent."""
        breaker = self.breaker(model)
        failure: ModelError | None = None
        attempts = timeouts = 0
        answered, progress = breaker.answered, breaker.limiter.answered
        while True:
            try:
                return await self._attempt(model, request, breaker, attempts)
            except Stopped:
                if failure and breaker.cause:
                    raise failure from None
                raise
            except ModelError as error:
                failure = error
            if failure.fault == "request" or breaker.cause:
                raise failure
            # While others get through, a 429 only means that it was not this request's turn.
            attempts += failure.fault != "limited" or breaker.limiter.answered == progress
            timeouts += failure.fault == "timeout"
            progress = breaker.limiter.answered
            if attempts > model.settings.retries or timeouts > TIMEOUT_RETRIES:
                self._stop(breaker, breaker.gave_up(failure, answered))
                raise failure
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(breaker.stopped.wait(), _pause(failure, attempts))

    async def _attempt(
        self, model: Model, request: Request, breaker: CircuitBreaker, attempts: int
    ) -> list[Reply]:
        limiter = breaker.limiter
        while not breaker.cause:
            with contextlib.suppress(Flushed):
                await limiter.enter()
                break
        else:
            raise Stopped(f"not asked, as it was stopped: {breaker.cause}")
        hold, cost = None, 0.0
        try:
            if self.budget:
                request, hold = await self._hold(self.budget, model, request)
            if cause := breaker.cause or self._refused.get(model):
                raise Stopped(f"not asked, as it was stopped: {cause}")
            started, before = time.monotonic(), limiter.answered
            try:
                replies = await model.generate(request)
            except ModelError as error:
                cost = self._assume(hold.amount) if hold and error.billable else 0
                limiter.failed(error, _pause(error, attempts + 1))
                self._note_fault(model, error)
                self._stop(breaker, breaker.failed(error, started, model.settings.timeout))
                raise
            limiter.succeeded(time.monotonic() - started, before, model.settings.timeout)
            breaker.succeeded()
            self._refusals[model] = None
            if self.budget and hold:
                known = total_usage(replies)[1]
                cost = self._assume(hold.amount) if known is None else known
                self.budget.saw(replies[0].usage)
            return replies
        finally:
            limiter.leave()
            if self.budget and hold:
                self.budget.settle(hold, cost)

    async def _hold(self, budget: Budget, model: Model, request: Request) -> tuple[Request, Hold]:
        """If the budget cannot cover a group of samples, it may still cover them one by one."""
        cause = f"the budget of ${budget.limit:g} does not cover another call."
        run_context, outer = RUN_CONTEXT.get(), model.info.reads_case
        nested = bool(run_context and run_context.in_subject and not outer)
        for count in sorted({min(request.count, model.group), 1}, reverse=True):
            hold = Hold(budget.worst_case(model, request.messages, count), outer)
            # Once a judge cannot be paid, the rest is not spent on replies that nobody will grade.
            if hold.amount and request.case and self._broke:
                break
            if await budget.take(hold, nested=nested):
                return replace(request, count=count), hold
        self.stopped = self._broke = True
        self.notice(f'Stopped: {cause} To go on, add a higher "budget=".')
        raise Stopped(cause)

    def _assume(self, amount: float) -> float:
        """Count a cost that may have arisen, and keep it for when the run is resumed."""
        self.archive.keep_call("", Reply(cost=amount), "assumed", usable=False)
        return amount

    def _note_fault(self, model: Model, error: ModelError) -> None:
        name = model.info.name
        if error.fault == "timeout" and model.info.rates is not FREE:
            self.notice(f"Requests to {name} timed out. If they are billed, the cost is higher.")
        refusals = self._refusals.setdefault(model, Counter())
        if error.fault == "request" and refusals is not None and not model.info.reads_case:
            refusals[cause := str(error)] += 1
            if refusals[cause] == REFUSED:
                self.stopped, self._refused[model] = True, cause
                self.notice(f"Stopped a variant of {name}: {cause}")

    def _stop(self, breaker: CircuitBreaker, cause: str | None) -> None:
        if cause and not breaker.cause:
            self.stopped = True
            self.notice(f"Stopped {breaker.name}: {cause}")
            breaker.stop(cause)

    def stop(self, cause: str) -> None:
        """Send no further request to any model. Those in flight still arrive."""
        self.stopped = True
        for breaker in self._shared.values():
            breaker.stop(cause)

    async def ask(
        self, model: Model, messages: list[Message], usable: Callable[[Reply], bool] | None = None
    ) -> Reply:
        """A judge's reply. Identical requests in a run are paid for once."""
        if not model.loaded:  # one that the user's code has only now named
            await asyncio.to_thread(model.load)
        if (
            run_context := RUN_CONTEXT.get()
        ) and run_context.in_subject:  # a sample, so never shared
            return await self.once(uuid.uuid4().hex, model, Request(messages), "subject", False)
        key = digest((model.info.identity, model.info.instance, messages))
        cache = self._cache and not model.info.reads_case
        return await self.once(key, model, Request(messages), "judge", cache, usable)

    async def once(
        self,
        key: str,
        model: Model,
        request: Request,
        purpose: str,
        cache: bool,
        usable: Callable[[Reply], bool] | None = None,
    ) -> Reply:
        """The reply kept under `key`, waiting for it if it is on its way, or else a new one."""
        if key not in self._asking:
            if reply := self.archive.recall_call(key, cache=cache):
                return reply
            self._asking[key] = asyncio.create_task(self._buy(key, model, request, purpose, usable))
        # Shielded, so that a metric that times out wastes no reply, and fails no other metric.
        outcome = await asyncio.shield(self._asking[key])
        if isinstance(outcome, Reply):
            return outcome
        raise outcome

    async def _buy(
        self,
        key: str,
        model: Model,
        request: Request,
        purpose: str,
        usable: Callable[[Reply], bool] | None,
    ) -> Reply | LlmevalError:
        try:
            reply, *_ = await self.call(model, request)
        except LlmevalError as error:
            return error
        finally:
            del self._asking[key]
        good = not reply.error and (usable is None or usable(reply))
        self.archive.keep_call(key, reply, purpose, usable=good)
        return reply

    async def close(self) -> None:
        """End any call that nobody waits for any more."""
        for task in (tasks := list(self._asking.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _pause(error: ModelError, attempts: int) -> float:
    """Seconds before the next attempt: doubling, jittered, and never less than Retry-After."""
    first, longest = _BACKOFF.get(error.fault, (0.1, 5))
    backoff = min(longest, first * 2 ** max(0, attempts - 1)) * random.uniform(0.5, 1)
    return float(max(backoff, min(error.retry_after or 0, LONGEST_WAIT)))
