"""Turns what an application returned or recorded into a reply, and checks what it reports."""

import math
from typing import Any

import msgspec
from msgspec.structs import replace

from llmeval.core import steps as reading
from llmeval.core.errors import ModelError
from llmeval.core.jsontext import as_text, plain
from llmeval.core.types import Message, Reply, Step, ToolCall
from llmeval.models import replies
from llmeval.models.catalog import Rates


def reported_reply(
    result: Any, messages: list[Message], rates: Rates | None, latency: float | None
) -> Reply:
    """A reply from text, data or a `Reply`. Raises ModelError if it cannot be understood."""
    try:
        if isinstance(result, Reply):
            reply = _checked(result, messages)
        else:
            text = str(result) if isinstance(result, str) else as_text(plain(result, strict=True))
            reply = Reply(text, unreported=True)
    except (TypeError, ValueError, RecursionError) as error:
        raise ModelError(f"the application's result cannot be used: {error}.") from None
    cost = rates.cost(reply.usage) if reply.cost is None and rates and reply.usage else reply.cost
    latency = latency if reply.latency is None else reply.latency
    tidy = replies.tidied(reply)
    if tidy.text != reply.text and reply.steps:  # its last step may be the same text
        same = (replace(s, text=tidy.text) if s.text == reply.text else s for s in reply.steps)
        tidy = replace(tidy, steps=tuple(same))
    return replace(tidy, cost=cost, latency=latency)


def _checked(given: Reply, messages: list[Message]) -> Reply:
    calls = _tool_calls(given.tool_calls or ())
    fields = plain(replace(given, tool_calls=(), steps=None, context=None), strict=True)
    reply = msgspec.convert(fields | {"text": as_text(fields.get("text", ""))}, Reply)
    steps = None
    if given.steps is not None:
        steps = _without_prompt(reading.read_steps(given.steps), messages)
        made = reading.tool_calls_in(steps)
        steps += tuple(reading.tool_step(call) for call in calls if call not in made)
    parts: list[Reply | Step] = [reply, *(steps or ())]
    for part in parts:
        if part.usage and not replies.is_plausible(part.usage):
            raise ValueError(f"{part.usage} is no count of tokens")
        if part.cost is not None and not 0 <= part.cost < math.inf:
            raise ValueError(f"{part.cost} is no cost")
    return replace(
        reply,
        tool_calls=calls,
        steps=steps,
        context=None if given.context is None else reading.read_documents(given.context),
        # An empty list of tool calls says that there were none. The default says nothing.
        unreported=steps is None and given.tool_calls in ((), None),
    )


def _tool_calls(given: Any) -> tuple[ToolCall, ...]:
    calls = plain(given, strict=True)
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise ValueError('"tool_calls" must be a list of ToolCall')
    return tuple(map(reading.read_reported_call, calls))


def _without_prompt(steps: tuple[Step, ...], messages: list[Message]) -> tuple[Step, ...]:
    """An application may report its whole list of messages, which begins with what it was sent."""
    asked = [message["content"] for message in messages if message["role"] == "user"]
    users = [index for index, step in enumerate(steps) if step.kind == "user"][: len(asked)]
    if users[:1] == [0] and [steps[index].text for index in users] == asked:
        return steps[users[-1] + 1 :]
    return steps
