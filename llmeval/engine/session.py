"""Makes every call of a run: within limits and budget, with the one retry layer."""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from llmeval.core.errors import LlmevalError, ModelError, Stopped
from llmeval.core.events import Progress
from llmeval.core.jsontext import digest
from llmeval.core.types import Message, Reply
from llmeval.engine.budget import Budget
from llmeval.engine.gate import Flushed, Gate
from llmeval.models import Model, Request

LONGEST_WAIT = 120  # seconds of Retry-After that a run sits out
UNREACHABLE_FOR = 3  # seconds without a connection that end a model which never answered
LOST_FOR = 30  # and one which has
HOPELESS = 20  # calls in a row that used up their retries

_BACKOFF = {"limited": (0.5, 20), "timeout": (0, 0)}  # first and longest wait, in seconds


class Archive(Protocol):
    """Where a run finds replies that are already paid for, and leaves those that are not tries."""

    def recall(self, entry: Progress, *, cache: bool) -> None: ...

    def recall_call(self, request: str, *, cache: bool) -> Reply | None: ...

    def keep_call(self, request: str, reply: Reply, purpose: str, *, usable: bool) -> None: ...


class Line:
    """How one model has been faring, across the variants that use it."""

    def __init__(self, name: str, gate: Gate) -> None:
        self.name, self.gate = name, gate
        self.answered = self.hopeless = 0
        self.unreachable_since: float | None = None
        self.cause: str | None = None
        self.stopped = asyncio.Event()

    def stop(self, cause: str) -> None:
        """Wake every call that waits for this model, to find that it may not be made."""
        self.cause = self.cause or cause
        self.stopped.set()
        self.gate.flush()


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
        self.stopped = False
        self._notify, self._cache = notify, cache
        self._notices: set[str] = set()
        self._gates: dict[str, Gate] = {}
        self._lines: dict[Model, Line] = {}
        self._shared: dict[tuple[str, str, str | None], Line] = {}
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
        gate = line.gate
        failure: ModelError | None = None
        attempts, answered = 0, line.answered
        progress = gate.answered
        while True:
            try:
                if replies := await self._attempt(model, request, line, attempts):
                    return replies
                continue
            except Stopped:
                if failure and line.cause:
                    raise failure from None
                raise
            except ModelError as error:
                failure = error
            if failure.fault == "request" or line.cause:
                raise failure
            # While others get through, a 429 only means that it was not this request's turn.
            attempts += failure.fault != "limited" or gate.answered == progress
            progress = gate.answered
            if attempts > model.settings.retries:
                line.hopeless += line.answered == answered
                if line.hopeless >= HOPELESS:
                    self._stop(line, str(failure))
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
        held = cost = None
        try:
            if self.budget:
                request, held = await self._hold(self.budget, model, request)
            if line.cause:
                raise Stopped(f"not asked, as it was stopped: {line.cause}")
            started, before = time.monotonic(), gate.answered
            try:
                replies = await model.generate(request)
            except ModelError as error:
                cost = held if error.fault == "timeout" else 0  # the provider may bill it anyway
                gate.failed(error, _pause(error, attempts + 1))
                self._diagnose(line, error, started)
                raise
            if replies:
                gate.succeeded(time.monotonic() - started, before, model.settings.timeout)
                line.answered += 1
                line.hopeless, line.unreachable_since = 0, None
            if self.budget and held is not None:
                cost = sum(held / request.count if r.cost is None else r.cost for r in replies)
                self.budget.saw(replies[0].usage if replies else None)
            return replies
        finally:
            gate.leave()
            if self.budget and held is not None:
                self.budget.settle(held, cost or 0)

    async def _hold(self, budget: Budget, model: Model, request: Request) -> tuple[Request, float]:
        """If the budget cannot cover a group of samples, it may still cover them one by one."""
        for count in sorted({min(request.count, model.group), 1}, reverse=True):
            amount = budget.worst_case(model, request.messages, count)
            with contextlib.suppress(Stopped):
                await budget.hold(amount)
                return replace(request, count=count), amount
        self.stopped = True
        cause = f"the budget of ${budget.limit:g} does not cover another call."
        self.notice(
            f'Stopped: {cause} Go on with a higher one, as in "budget={budget.limit * 2:g}".'
        )
        raise Stopped(cause)

    def _diagnose(self, line: Line, error: ModelError, started: float) -> None:
        if error.fault == "fatal":
            self._stop(line, str(error))
        elif (error.retry_after or 0) > LONGEST_WAIT:
            self._stop(line, f"{error} It asks for a wait of {error.retry_after:,.0f} seconds.")
        elif error.fault == "unreachable":
            line.unreachable_since = line.unreachable_since or started
            patience = LOST_FOR if line.answered else UNREACHABLE_FOR
            if time.monotonic() - line.unreachable_since > patience:
                self._stop(line, str(error))

    def _stop(self, line: Line, cause: str) -> None:
        if not line.cause:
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
        key = digest((model.traits.identity, messages))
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
