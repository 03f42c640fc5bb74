"""The calls that are not a try's own reply: each is paid for once, and kept in the ledger."""

import asyncio
from collections.abc import Callable

from llmeval.core import keys
from llmeval.core.calls import Charge, Ledger, Purpose
from llmeval.core.errors import Deferred, LlmevalError, Stopped
from llmeval.core.types import Message, Reply
from llmeval.engine import context
from llmeval.engine.budget import Budget
from llmeval.engine.notices import Notices
from llmeval.engine.sender import Sender
from llmeval.models import Model, Request


class Client:
    """A run's `ModelClient`. With `cache`, it also reuses the verdicts of other runs.

    `purpose` is what the ledger files its calls under, unless an application makes them.
    """

    def __init__(
        self,
        ledger: Ledger,
        notices: Notices,
        *,
        budget: Budget | None = None,
        cache: bool = False,
        purpose: Purpose = "judge",
    ) -> None:
        self.sender = Sender(ledger, notices, budget)
        self.ledger, self.notices, self.budget = ledger, notices, budget
        self._cache, self._purpose = cache, purpose
        self._pending: dict[object, asyncio.Task[Reply | LlmevalError]] = {}

    async def ask(
        self,
        model: Model,
        messages: list[Message],
        usable: Callable[[Reply], bool] | None = None,
        *,
        may_wait: bool = False,
    ) -> Reply:
        """A reply for a judge, a metric or an application."""
        if not model.loaded:  # one that the user's code has only now named
            await asyncio.to_thread(model.load)
        caller = context.RUN_CONTEXT.get()
        slot, collector = (caller.slot, caller.collector) if caller else (None, None)
        purpose = collector.purpose if collector else self._purpose
        key = None  # a subject's or a user's calls are samples, so no two tries share one
        if purpose not in ("subject", "user"):
            key = keys.judge_call_key(model.info.identity, model.info.instance, messages)
        charge = Charge(purpose, slot, True, key, usable, collector is not None, may_wait)
        cache = self._cache and model.info.kind == "chat"
        try:
            reply = await self._once(model, Request(messages), charge, cache=cache)
        except Stopped as stopped:
            if collector:
                collector.stopped = stopped
            raise
        if collector:
            collector.add(model.info.name, reply)
        return reply

    async def _once(self, model: Model, request: Request, charge: Charge, *, cache: bool) -> Reply:
        """The reply under the charge's key, waiting for it if it is on its way; else a new one."""
        name = charge.key or object()
        if name not in self._pending:
            if charge.key and (reply := self.ledger.find(charge.key, cache=cache)):
                return reply
            self._pending[name] = asyncio.create_task(self._send(name, model, request, charge))
        # Shielded, so that a metric that times out wastes no reply, and fails no other metric.
        outcome = await asyncio.shield(self._pending[name])
        if isinstance(outcome, Reply):
            return outcome
        raise outcome

    async def _send(
        self, name: object, model: Model, request: Request, charge: Charge
    ) -> Reply | LlmevalError:
        try:
            return (await self.sender.send(model, request, charge))[0]
        except LlmevalError as error:
            return error
        finally:
            del self._pending[name]

    async def close(self) -> None:
        """End any call that nobody waits for any more."""
        for task in (tasks := list(self._pending.values())):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class PatientClient:
    """The client of one try's judges, whose calls may go into a batch job."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self.was_deferred = False

    async def ask(
        self, model: Model, messages: list[Message], usable: Callable[[Reply], bool] | None = None
    ) -> Reply:
        try:
            return await self._client.ask(model, messages, usable, may_wait=True)
        except Deferred:
            self.was_deferred = True
            raise
