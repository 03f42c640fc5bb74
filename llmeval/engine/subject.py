"""The model or application under test, as a solver sees it during one try."""

import random
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from llmeval import usercode
from llmeval.core import keys
from llmeval.core.calls import Charge, PaidCall, Purpose
from llmeval.core.errors import ModelError, Stopped
from llmeval.core.events import Progress
from llmeval.core.types import Case, Message, Reply, Slot, Step, ToolCall, total_usage
from llmeval.engine import context
from llmeval.engine.client import Client
from llmeval.engine.job import Job
from llmeval.models import Model, Request
from llmeval.models.replies import checked
from llmeval.solvers.tools import ToolContext, kept_state
from llmeval.tracing.collector import Collector

_sessions = random.Random()  # its own, so that a seed in the user's code repeats no id


def _new_session() -> str:
    """Shaped like a UUID's hex, but made without a system call."""
    return f"{_sessions.getrandbits(128):032x}"


class TrySubject:
    """A `solvers.Subject` for `count` tries of an entry, the first of which is `number`.

    It replays what the ledger has of the try, step by step, and goes on live from the first step
    that is missing. `case` is bound, and `note_files` is called when a tool may have read some.
    """

    def __init__(
        self,
        client: Client,
        job: Job,
        entry: Progress,
        case: Case,
        number: int,
        count: int,
        note_files: Callable[[], None],
    ) -> None:
        assert job.subject
        self._client, self._job, self._model, self._entry = client, job, job.subject, entry
        self._case, self._visible = case, job.visible(case)
        self._slot, self._count = Slot(entry.variant.id, case.position, number), count
        self._note_files = note_files
        is_chat, has_context = (
            self._model.info.kind == "chat",
            job.tools and job.tools.takes_context,
        )
        self._session = _new_session() if has_context or not is_chat else ""
        self.state: Any = {} if has_context else None
        self._replaying = True
        # An application may keep the conversation's state, so it never takes one up midway.
        self._can_replay = self._replaying_tools = is_chat
        self._last_key = ""
        self.cached = is_chat
        """Whether every reply of the subject came from the cache."""

    async def reply(self, messages: list[Message], continued: bool | None = None) -> Reply:
        model, key = self._model, None
        if model.info.kind == "chat":
            key = self._last_key = keys.step_key(self._entry.request, self._slot.number, messages)
            if reply := self._stored(key, cache=False):
                self.cached = False
            elif not (self._job.settings.cache and (reply := self._stored(key, cache=True))):
                self._replaying = self._replaying_tools = False
            if reply:  # it may have been stored by a release that was less strict
                return checked([reply], model.settings.token_limit)[0]
        self.cached = False
        self._check_user()
        return await self._send(model, messages, self._visible, "subject", key, continued=continued)

    async def final(self, messages: list[Message]) -> list[Reply]:
        self.cached = False
        request = Request(
            messages, self._slot.number, self._count, self._visible, self._session, continued=False
        )
        charge = Charge("subject", self._slot, may_wait=True)
        return await self._client.sender.send(self._model, request, charge)

    async def ask_user(self, messages: list[Message], usable: Callable[[Reply], bool]) -> Reply:
        assert self._job.user
        model = self._job.user.model
        key = keys.step_key(self._entry.request, self._slot.number, messages)
        cache = self._job.settings.cache and model.info.kind == "chat"
        if reply := self._stored(key, cache=cache):
            return reply
        self._client.sender.endpoints.check(self._model)  # or the message would be paid for in vain
        self._session = self._session or _new_session()
        case = self._job.user.with_goal(self._case)
        return await self._send(model, messages, case, "user", key, usable)

    def _check_user(self) -> None:
        """Raise Stopped if the user cannot answer, rather than pay for half a conversation."""
        if self._job.user:
            self._client.sender.endpoints.breaker(self._job.user.model)
            self._client.sender.endpoints.check(self._job.user.model)

    def _stored(self, key: str, *, cache: bool) -> Reply | None:
        if not self._replaying:
            return None
        return self._client.ledger.find_step(key, self._slot.variant, cache=cache)

    async def _send(
        self,
        model: Model,
        messages: list[Message],
        case: Case,
        purpose: Purpose,
        key: str | None,
        usable: Callable[[Reply], bool] | None = None,
        continued: bool | None = None,
    ) -> Reply:
        request = Request(messages, self._slot.number, 1, case, self._session, continued=continued)
        charge = Charge(
            purpose, self._slot, key is not None, key, usable, may_wait=purpose == "subject"
        )
        return (await self._client.sender.send(model, request, charge))[0]

    async def run_tool(self, call: ToolCall) -> Step:
        tools = self._job.tools
        assert tools
        if call.name not in tools.targets:  # its answer is the same every time
            return await tools.run(call, ToolContext())
        key = self._last_key = keys.tool_key(self._last_key, self._entry.variant.label, call)
        # Never from the cache: a tool may answer from anything, as an application may.
        if self._replaying_tools and (record := self._stored(key, cache=False)) and record.steps:
            self._session = record.text
            self.state = self.state if record.state is None else record.state
            return record.steps[0]
        self._replaying_tools = False
        before = self.state
        step = await self._run_python(call)
        # What lives in this process can only be had again by running the tools again.
        self._can_replay = self._can_replay and not tools.keeps_in_memory(call.name, self._session)
        if self._can_replay:
            state = None if self.state == before else self.state
            record = Reply(self._session, steps=(step,), state=state)
            self._client.ledger.close(
                PaidCall(
                    purpose="tool", slot=self._slot, answered=True, cost=0, reply=record, key=key
                )
            )
        return step

    async def _run_python(self, call: ToolCall) -> Step:
        """A tool's call, with the cost of the models that it asks through llmeval."""
        tools, outer = self._job.tools, context.RUN_CONTEXT.get()
        assert tools and outer
        if cause := self._client.sender.endpoints.stopped:  # it might be cut off halfway
            raise Stopped(f"not run, as the run was stopped: {cause}")
        given = ToolContext()
        if tools.takes_context:
            state, case = usercode.copied(self.state), usercode.copied(self._visible)
            number = self._slot.number
            given = ToolContext(state=state, case=case, number=number, session=self._session)
        collector = Collector("subject")
        try:
            with context.user_code(outer._replace(slot=self._slot, collector=collector)):
                step = await tools.run(call, given)
        except ModelError:
            if not collector.stopped:
                raise
        finally:
            self._note_files()
        if collector.stopped:  # whatever it returned, it did so without a call that it needed
            raise collector.stopped
        if tools.takes_context:
            self.state = kept_state(given.state, call.name)
        if not (collector.calls or collector.incomplete):
            return step
        self.cached = False
        usage, cost = total_usage([reply for _, reply in collector.calls])
        usage = usage or total_usage([])[0]
        return replace(step, usage=usage, cost=None if collector.incomplete else cost)
