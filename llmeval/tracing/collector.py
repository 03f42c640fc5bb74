"""Adds the model calls that an application makes through llmeval to the reply that it reports."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from llmeval.core.calls import Purpose
from llmeval.core.errors import Stopped
from llmeval.core.jsontext import digest
from llmeval.core.steps import tool_step
from llmeval.core.transcript import model_step, steps_of
from llmeval.core.types import Reply, Step, Usage, total_usage


class Collected(NamedTuple):
    reply: Reply
    """With every step, and with the usage and the cost of them all."""
    own_cost: float | None
    """What the application spent by itself. Its calls are in the ledger already."""


class _Spend(NamedTuple):
    usage: Usage | None
    cost: float | None


class Collector:
    """Gathers the calls behind one reply of an application, which serves a `purpose`."""

    def __init__(self, purpose: Purpose) -> None:
        self.purpose = purpose
        self.calls: list[tuple[str, Reply]] = []
        """Each model's name, and its reply."""
        self.stopped: Stopped | None = None
        """Why a call was not made. The application may have hidden that behind an apology."""
        self.incomplete = False
        """A call was made meanwhile that could not be traced to any one try."""

    def returned_a_call(self, reply: Reply) -> bool:
        """Whether the application passed a model's reply on as it was."""
        mine = reply.text, reply.usage, reply.latency
        return any(mine == (said.text, said.usage, said.latency) for _, said in self.calls)

    def finish(self, reply: Reply) -> Collected:
        """The whole of what happened, given what the application reported."""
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
        own = self._own_spend(reply, own_steps)
        usage, cost = total_usage([own, *(said for _, said in self.calls)])
        whole = replace(reply, steps=tuple(steps), usage=usage, cost=cost)
        return Collected(replace(whole, cost=None) if self.incomplete else whole, own.cost)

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
        """Whether the figures that it reports are those of one of its calls, or of them all."""
        replies = [said for _, said in self.calls]
        if not replies:
            return False
        figures = [*((said.usage, said.cost) for said in replies), total_usage(replies)]
        if reply.usage:
            return any(reply.usage == usage for usage, _ in figures)
        return any(cost and math.isclose(reply.cost or 0, cost) for _, cost in figures)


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
        merged += seen[seen_start:seen_end]
    return merged, only_reported
