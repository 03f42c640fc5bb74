"""Adds an application's calls through llmeval, and its trace, to the reply that it reports."""

import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import asdict, astuple, replace

from llmeval.core.calls import Purpose
from llmeval.core.errors import Stopped
from llmeval.core.jsontext import digest
from llmeval.core.steps import tool_calls_in, tool_step
from llmeval.core.transcript import model_step, steps_of
from llmeval.core.types import Reply, Step, Usage, total_usage
from llmeval.tracing.conventions import Activity, ToolRequest
from llmeval.tracing.repeats import with_own_calls
from llmeval.tracing.trace import Trace, ending_in, steps_from


class TracedReply(Reply, frozen=True):
    """Carries a trace from where an application ran, perhaps a Ray worker, to its `Collector`."""

    trace: Trace = Trace()


def with_trace(reply: Reply, trace: Trace) -> TracedReply:
    return TracedReply(**asdict(reply), trace=trace)


def attach_trace(error: BaseException, trace: Trace) -> None:
    """Have the exception that ended an application's call carry its trace likewise.

    A subclass would not do: asyncio knows a cancellation by its exact type.
    """
    vars(error)["trace"] = trace


class Collected(NamedTuple):
    reply: Reply
    """With every step, and with the usage and the cost of them all."""
    own_cost: float | None
    """What the application spent by itself. Its calls are in the ledger already."""


class _Spend(NamedTuple):
    usage: Usage | None
    cost: float | None


class Collector:
    """Gathers the calls behind one reply of an application, which serves a `purpose`.

    `price` gives the cost of some tokens, if the application has a price of its own.
    """

    def __init__(self, purpose: Purpose, price: Callable[[Usage], float] | None = None) -> None:
        self.purpose, self._price = purpose, price
        self.calls: list[tuple[str, Reply]] = []
        """Each model's name, and its reply."""
        self._answered_at: list[int] = []
        self.stopped: Stopped | None = None
        """Why a call was not made. The application may have hidden that behind an apology."""
        self.incomplete = False
        """A call was made meanwhile that could not be traced to any one try."""

    def add(self, model: str, reply: Reply) -> None:
        """Note a call that has just been answered."""
        self.calls.append((model, reply))
        self._answered_at.append(time.time_ns())

    def returned_a_call(self, reply: Reply) -> bool:
        """Whether the application passed a model's reply on as it was."""
        mine = reply.text, reply.usage, reply.latency
        return any(mine == (said.text, said.usage, said.latency) for _, said in self.calls)

    def finish(self, reply: Reply) -> Collected:
        """The whole of what happened, given what the application reported."""
        if isinstance(reply, TracedReply):
            return self._finish_traced(Reply(*astuple(reply)[:-1]), reply.trace)
        if not self.calls and reply.steps is None:
            return Collected(replace(reply, cost=None) if self.incomplete else reply, reply.cost)
        own_steps: list[Step] = []
        passed_on = reply.steps is None and self.returned_a_call(reply)
        if passed_on or reply.unreported:
            steps, reply = self._seen_steps(), replace(reply, unreported=not passed_on)
        else:
            reported = steps_of(reply) or []
            seen = [model_step(said, name) for name, said in self.calls]
            if reply.steps is None:  # its `tool_calls` say nothing of those that came before
                seen = self._seen_steps()
            steps, own_steps = _merged(reported, seen)
            if reply.steps is None:  # its one model step stands for the reply, and is no call
                own_steps = []
        return self._collected(
            replace(reply, steps=tuple(steps)), self._own_spend(reply, own_steps)
        )

    def spent_before(self, error: BaseException) -> tuple[float, bool]:
        """What the application had spent by itself when this ended it, and whether that is all."""
        if (trace := vars(error).get("trace")) is None:
            return 0, False
        activities = with_own_calls(trace.activities, self._activities())
        costs = [step.cost for step in _paid_by_itself(activities)]
        is_all = None not in costs and _shows_spend(trace, activities)
        return sum(cost or 0 for cost in costs), is_all

    def _collected(self, reply: Reply, own: _Spend) -> Collected:
        usage, cost = total_usage([own, *(said for _, said in self.calls)])
        whole = replace(reply, usage=usage, cost=cost)
        return Collected(replace(whole, cost=None) if self.incomplete else whole, own.cost)

    def _finish_traced(self, reply: Reply, trace: Trace) -> Collected:
        """The trace supplies the steps and the cost, unless the application reports them itself."""
        activities = with_own_calls(trace.activities, self._activities())
        own = _Spend(*total_usage(_paid_by_itself(activities)))
        if not _shows_spend(trace, activities):
            own = _Spend(None, None)
        claimed: list[Step] = []
        if reply.steps is None:
            whole = self._with_traced_steps(reply, trace, activities)
        else:
            seen = [model_step(said, name) for name, said in self.calls]
            steps, claimed = _merged(reply.steps, seen)
            whole = replace(reply, steps=tuple(steps))
        has_total = (reply.usage or reply.cost is not None) and not self._repeats_calls(reply)
        if has_total or any(s.kind == "model" and (s.usage or s.cost is not None) for s in claimed):
            reported = self._own_spend(reply, claimed)
            if reported.cost is not None or reported.usage != own.usage:
                return self._collected(whole, reported)
        if own.cost is not None:
            fees = sum(step.cost or 0 for step in claimed if step.kind != "model")
            own = _Spend(own.usage, own.cost + fees)
        return self._collected(whole, own)

    def _with_traced_steps(self, reply: Reply, trace: Trace, activities: list[Activity]) -> Reply:
        found = steps_from(activities)
        made = tool_calls_in(found.steps)
        asked = [tool_step(call) for call in reply.tool_calls if call not in made]
        lists_tools = not reply.unreported
        if self.returned_a_call(reply):  # which says nothing of what other models led to
            lists_tools = not any(activity.kind == "model" for activity in trace.activities)
        shows_tools = lists_tools or (trace.shows_tools and found.acted)
        unreported = found.unclear or trace.has_gaps or not shows_tools
        whole = (*ending_in(found.steps, reply.text), *asked)
        return replace(reply, steps=whole or None, unreported=unreported)

    def _activities(self) -> list[Activity]:
        """The calls through llmeval, as a trace would have them."""
        return [
            Activity(
                kind="model",
                step=model_step(said, name),
                start=end - int((said.latency or 0) * 1e9),
                end=end,
                requests=tuple(ToolRequest("", call) for call in said.tool_calls),
                in_ledger=True,
            )
            for (name, said), end in zip(self.calls, self._answered_at, strict=True)
        ]

    def _seen_steps(self) -> list[Step]:
        return [
            step
            for name, said in self.calls
            for step in (model_step(said, name), *map(tool_step, said.tool_calls))
        ]

    def _own_spend(self, reply: Reply, own_steps: Sequence[Step]) -> _Spend:
        """What the application spent besides its calls through llmeval."""
        if (reply.usage or reply.cost is not None) and not self._repeats_calls(reply):
            return _Spend(reply.usage, reply.cost)
        paid = [step for step in own_steps if step.kind == "model" or step.cost is not None]
        if not (paid or self.calls):
            return _Spend(None, None)
        usage = total_usage([step for step in paid if step.kind == "model"])[0]
        return _Spend(usage, total_usage(paid)[1])

    def _repeats_calls(self, reply: Reply) -> bool:
        """Whether the figures that it reports are those of one of its calls, or of them all.

        Only tokens can show that. A cost alone is the application's own, whatever it equals.
        """
        replies = [said for _, said in self.calls]
        if not (replies and reply.usage):
            return self.returned_a_call(reply) and reply.latency is not None
        by_own_price = self._price(reply.usage) if self._price else None
        figures = [*((said.usage, said.cost) for said in replies), total_usage(replies)]
        return any(
            reply.usage == usage and (reply.cost == by_own_price or _adds_no_cost(reply.cost, cost))
            for usage, cost in figures
        )


def _adds_no_cost(reported: float | None, known: float | None) -> bool:
    return reported is None or (known is not None and math.isclose(reported, known))


def _has_own_figures(step: Step, call: Step) -> bool:
    """Whether a reported step is paid for apart from a call through llmeval with the same text."""
    if step.usage is None:
        return step.cost is not None and step != call
    return step.usage != call.usage or not _adds_no_cost(step.cost, call.cost)


def _paid_by_itself(activities: Sequence[Activity]) -> list[Step]:
    return [a.step for a in activities if a.kind in ("model", "embedding") and not a.in_ledger]


def _shows_spend(trace: Trace, activities: Sequence[Activity]) -> bool:
    """With no model call in sight, the application's model is one that is not traced."""
    return not trace.has_gaps and any(activity.kind == "model" for activity in activities)


def _likeness(step: Step) -> tuple[str, ...]:
    """Equal for two reports of one step."""
    call = (step.name, digest(step.arguments)) if step.kind == "tool" else ()
    return step.kind, step.text, *call


def _merged(reported: Sequence[Step], seen: Sequence[Step]) -> tuple[list[Step], list[Step]]:
    """Both in one list, with a call that is in both there once; and those only reported."""
    if not seen:
        return list(reported), list(reported)
    import difflib

    mine, theirs = (list(map(_likeness, steps)) for steps in (reported, seen))
    merged: list[Step] = []
    only_reported: list[Step] = []
    matcher = difflib.SequenceMatcher(None, mine, theirs, autojunk=False)
    for tag, start, end, seen_start, seen_end in matcher.get_opcodes():
        if tag != "equal":
            merged += reported[start:end]
            only_reported += reported[start:end]
        else:  # two calls may well give the same text
            pairs = zip(reported[start:end], seen[seen_start:seen_end], strict=True)
            others = [step for step, call in pairs if _has_own_figures(step, call)]
            merged += others
            only_reported += others
        merged += seen[seen_start:seen_end]
    return merged, only_reported
