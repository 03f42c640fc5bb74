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
from llmeval.engine.ambient import AMBIENT
from llmeval.engine.budget import Budget, Hold
from llmeval.engine.gate import Flushed, Gate
from llmeval.engine.line import LONGEST_WAIT, Line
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
        self._gates: dict[str, Gate] = {}
        self._lines: dict[Model, Line] = {}
        self._shared: dict[tuple[str, str, str | None], Line] = {}
        self._refusals: dict[Model, Counter[str] | None] = {}  # None once it has answered
        self._refused: dict[Model, str] = {}
        self._asking: dict[str, asyncio.Task[Reply | LlmevalError]] = {}

    def notice(self, text: str) -> None:
        if text not in self._notices:
            self._notices.add(text)
            self._notify(text)

    def line(self, model: Model) -> Line:
        """A model's line. This loads the model, so call it before the run where possible."""
        if line := self._lines.get(model):
            return line
        model.load()
        settings, traits = model.settings, model.traits
        ceiling = model.slots if settings.concurrency == "auto" else settings.concurrency
        gate = self._gates.setdefault(traits.endpoint, Gate(ceiling, settings.rpm))
        gate.tighten(ceiling, settings.rpm)
        key = traits.endpoint, traits.name, settings.api_key
        self._lines[model] = self._shared.setdefault(key, Line(traits.name, gate))
        return self._lines[model]

    async def call(self, model: Model, request: Request) -> list[Reply]:
        """At least one of the replies asked for. Raises ModelError, or Stopped if none was sent."""
        line = self.line(model)
        failure: ModelError | None = None
        attempts = timeouts = 0
        answered, progress = line.answered, line.gate.answered
        while True:
            try:
                return await self._attempt(model, request, line, attempts)
            except Stopped:
                if failure and line.cause:
                    raise failure from None
                raise
            except ModelError as error:
                failure = error
            if failure.fault == "request" or line.cause:
                raise failure
            # While others get through, a 429 only means that it was not this request's turn.
            attempts += failure.fault != "limited" or line.gate.answered == progress
            timeouts += failure.fault == "timeout"
            progress = line.gate.answered
            if attempts > model.settings.retries or timeouts > TIMEOUT_RETRIES:
                self._stop(line, line.gave_up(failure, answered))
                raise failure
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(line.stopped.wait(), _pause(failure, attempts))

    async def _attempt(
        self, model: Model, request: Request, line: Line, attempts: int
    ) -> list[Reply]:
        gate = line.gate
        while not line.cause:
            with contextlib.suppress(Flushed):
                await gate.enter()
                break
        else:
            raise Stopped(f"not asked, as it was stopped: {line.cause}")
        hold, cost = None, 0.0
        try:
            if self.budget:
                request, hold = await self._hold(self.budget, model, request)
            if cause := line.cause or self._refused.get(model):
                raise Stopped(f"not asked, as it was stopped: {cause}")
            started, before = time.monotonic(), gate.answered
            try:
                replies = await model.generate(request)
            except ModelError as error:
                cost = self._assume(hold.amount) if hold and error.billable else 0
                gate.failed(error, _pause(error, attempts + 1))
                self._note_fault(model, error)
                self._stop(line, line.failed(error, started, model.settings.timeout))
                raise
            gate.succeeded(time.monotonic() - started, before, model.settings.timeout)
            line.succeeded()
            self._refusals[model] = None
            if self.budget and hold:
                known = total_usage(replies)[1]
                cost = self._assume(hold.amount) if known is None else known
                self.budget.saw(replies[0].usage)
            return replies
        finally:
            gate.leave()
            if self.budget and hold:
                self.budget.settle(hold, cost)

    async def _hold(self, budget: Budget, model: Model, request: Request) -> tuple[Request, Hold]:
        """If the budget cannot cover a group of samples, it may still cover them one by one."""
        cause = f"the budget of ${budget.limit:g} does not cover another call."
        ambient, outer = AMBIENT.get(), model.traits.reads_case
        nested = bool(ambient and ambient.in_subject and not outer)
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
        name = model.traits.name
        if error.fault == "timeout" and model.traits.rates is not FREE:
            self.notice(f"Requests to {name} timed out. If they are billed, the cost is higher.")
        refusals = self._refusals.setdefault(model, Counter())
        if error.fault == "request" and refusals is not None and not model.traits.reads_case:
            refusals[cause := str(error)] += 1
            if refusals[cause] == REFUSED:
                self.stopped, self._refused[model] = True, cause
                self.notice(f"Stopped a variant of {name}: {cause}")

    def _stop(self, line: Line, cause: str | None) -> None:
        if cause and not line.cause:
            self.stopped = True
            self.notice(f"Stopped {line.name}: {cause}")
            line.stop(cause)

    def stop(self, cause: str) -> None:
        """Send no further request to any model. Those in flight still arrive."""
        self.stopped = True
        for line in self._shared.values():
            line.stop(cause)

    async def ask(
        self, model: Model, messages: list[Message], usable: Callable[[Reply], bool] | None = None
    ) -> Reply:
        """A judge's reply. Identical requests in a run are paid for once."""
        if not model.loaded:  # one that the user's code has only now named
            await asyncio.to_thread(model.load)
        if (ambient := AMBIENT.get()) and ambient.in_subject:  # a sample, so never shared
            return await self.once(uuid.uuid4().hex, model, Request(messages), "subject", False)
        key = digest((model.traits.identity, model.traits.instance, messages))
        cache = self._cache and not model.traits.reads_case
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
