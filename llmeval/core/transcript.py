"""What happened in a try, for all who read it: metrics, judges, reports, review and export.

A try's steps follow its prompt. A model's single reply stores none, since they follow from the
reply itself. So read steps through the functions here, and never from `Reply.steps`.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from llmeval.core.jsontext import as_text
from llmeval.core.steps import document_text, read_tool_call, tool_calls_in, tool_step
from llmeval.core.types import Case, Document, Message, Reply, Step, ToolCall, total_usage


def steps_of(reply: Reply) -> list[Step] | None:
    """The steps that the subject reported or llmeval saw; None if there is no word of any."""
    if reply.steps is not None:
        return list(reply.steps)
    if reply.unreported:
        return None
    return [model_step(reply), *map(tool_step, reply.tool_calls)]


def model_step(reply: Reply, name: str = "") -> Step:
    """A model's reply as a step."""
    return Step(
        "model",
        name,
        reply.text,
        usage=reply.usage,
        cost=reply.cost,
        latency=reply.latency,
        finish_reason=reply.finish_reason,
        reasoning=reply.reasoning,
        discount=reply.discount,
    )


def list_cost(reply: Reply) -> float | None:
    """What a reply would have cost without the savings that only a test run has."""
    discount = sum(step.discount for step in reply.steps or ()) or reply.discount
    return None if reply.cost is None else reply.cost + discount


def context_of(reply: Reply) -> list[Document] | None:
    """What was retrieved, best first; None if that was not reported."""
    if reply.context is not None:
        return list(reply.context)
    retrievals = [step.documents for step in reply.steps or () if step.documents is not None]
    if not retrievals:
        return None
    return list(
        {as_text(document): document for found in retrievals for document in found}.values()
    )


def known_steps(reply: Reply) -> list[Step] | None:
    """`steps_of`, with the reply's context as a retrieval unless it has one."""
    steps = steps_of(reply)
    if reply.context is None or any(step.kind == "retrieval" for step in steps or ()):
        return steps
    return [Step("retrieval", documents=reply.context), *(steps or ())]


def whole_steps(reply: Reply) -> list[Step]:
    """`known_steps`, with the reply itself as the last model step."""
    steps = known_steps(reply) or []
    if _final_index(steps, reply) is None:
        # The reply's usage and cost are the whole try's, of which the other steps have a part.
        costs = [step.cost for step in steps if step.cost is not None]
        final = model_step(reply)
        if any(step.usage for step in steps) or costs:
            rest = None if reply.cost is None else max(0.0, reply.cost - sum(costs))
            final = replace(final, usage=None, cost=rest)
        steps.insert(_start_of_last_calls(steps, reply), final)
    return steps


def leading_steps(reply: Reply) -> list[Step]:
    """Every known step before the reply itself."""
    if reply.steps is None and reply.context is None:
        return []
    steps = whole_steps(reply)
    return steps[: _start_of_last_calls(steps, reply) - 1]


def split_calls(reply: Reply) -> tuple[list[Step], list[Step]]:
    """`whole_steps` in two parts: up to the reply itself, and the calls that it asks for."""
    if reply.steps is None and reply.context is None:
        return [model_step(reply)], [*map(tool_step, reply.tool_calls)]
    steps = whole_steps(reply)
    start = _start_of_last_calls(steps, reply)
    return steps[:start], steps[start:]


def _start_of_last_calls(steps: Sequence[Step], reply: Reply) -> int:
    """Where the calls that the reply itself asks for begin."""
    start = len(steps) - len(reply.tool_calls)
    return start if tool_calls_in(steps[max(0, start) :]) == tuple(reply.tool_calls) else len(steps)


def _final_index(steps: Sequence[Step], reply: Reply) -> int | None:
    """Which step is the reply, if one is."""
    index = _start_of_last_calls(steps, reply) - 1
    found = index >= 0 and steps[index].kind == "model" and steps[index].text == reply.text
    return index if found else None


def conversation_reply(turns: Sequence[tuple[Reply, Step]], last: Reply) -> Reply:
    """One reply for a whole conversation. Each of `turns` is a reply and the user's answer."""
    steps: list[Step] = []
    for reply, user in turns:
        own = whole_steps(reply)
        final = _start_of_last_calls(own, reply) - 1
        own[final] = replace(own[final], state=reply.state)
        # A turn's cost is read back as the sum of its steps', so the last one takes what is left.
        others = sum(step.cost or 0 for index, step in enumerate(own) if index != final)
        rest = None if reply.cost is None else max(0.0, reply.cost - others)
        own[final] = replace(own[final], cost=rest)
        steps += [*own, replace(user, new_turn=True)]
    replies = [*(reply for reply, _ in turns), last]
    usage, cost = total_usage(replies)
    unreported = any(reply.unreported for reply in replies)
    steps += whole_steps(last)
    return replace(last, usage=usage, cost=cost, steps=tuple(steps), unreported=unreported)


class Moment(NamedTuple):
    """A try as it stood when the user got one of its replies."""

    messages: list[Message]
    """The prompt, and what the user and the subject have said since."""
    reply: Reply
    """That reply, with the steps of its own turn only."""
    earlier: list[Step]
    """The steps of the turns before it."""


def with_opening_asked(messages: list[Message], reply: Reply) -> tuple[list[Message], Reply]:
    """A try's prompt and reply, with a simulated user's opening as part of the prompt."""
    if not (reply.steps and reply.steps[0].new_turn):
        return messages, reply
    opening: Message = {"role": "user", "content": reply.steps[0].text}
    return [*messages, opening], replace(reply, steps=reply.steps[1:])


def moments(messages: list[Message], reply: Reply) -> list[Moment]:
    """One moment for each reply that the user got. The last is the try's own reply."""
    messages, reply = with_opening_asked(messages, reply)
    steps = list(reply.steps or ())
    starts = [index for index, step in enumerate(steps) if step.new_turn]
    if not starts:
        return [Moment(messages, reply, [])]
    found = []
    for before, end in itertools.pairwise([-1, *starts]):
        said = _turn_reply(steps[before + 1 : end], reply)
        found.append(Moment(messages, said, steps[: before + 1]))
        messages = [*messages, *exchange(said, steps[end].text)]
    start = starts[-1] + 1
    return [*found, Moment(messages, replace(reply, steps=tuple(steps[start:])), steps[:start])]


def exchange(reply: Reply, user: str) -> list[Message]:
    """The messages that one turn adds to a conversation."""
    return [{"role": "assistant", "content": reply.text}, {"role": "user", "content": user}]


def _turn_reply(steps: list[Step], whole: Reply) -> Reply:
    """The reply that ended an early turn."""
    index = max((i for i, step in enumerate(steps) if step.kind == "model"), default=None)
    final = Step("model") if index is None else steps[index]
    after = [] if index is None else steps[index + 1 :]
    return Reply(
        text=final.text,
        usage=total_usage([step for step in steps if step.usage] or [final])[0],
        cost=None if final.cost is None else sum(step.cost or 0 for step in steps),
        latency=final.latency,
        finish_reason=final.finish_reason,
        reasoning=final.reasoning,
        tool_calls=tool_calls_in(step for step in after if step.result is None and not step.error),
        steps=tuple(steps),
        state=final.state,
        unreported=whole.unreported,
    )


class Passage(NamedTuple):
    """One part of a transcript. `speaker` is a message's role, `tool` or `retrieval`."""

    speaker: str
    text: str


def transcript(messages: list[Message], reply: Reply) -> list[Passage]:
    """The prompt and each step in words. The last passage is the reply.

    >>> step = Step("tool", "weather", arguments={"city": "Oslo"}, result="rain")
    >>> question = [{"role": "user", "content": "Umbrella?"}]
    >>> print(as_paragraphs(transcript(question, Reply("Yes.", steps=[step]))))
    user: Umbrella?
    <BLANKLINE>
    tool: [calls weather({"city": "Oslo"})]
    [result: rain]
    <BLANKLINE>
    assistant: Yes.
    """
    return [
        *map(_message_passage, messages),
        *step_passages(leading_steps(reply)),
        Passage("assistant", reply_text(reply.text, reply.tool_calls)),
    ]


def step_passages(steps: Sequence[Step]) -> Iterator[Passage]:
    """Steps in words. A model's step that only asks for tools has nothing to add to them."""
    for step in steps:
        if step.kind == "tool":
            lines = [_call_text(ToolCall(step.name, step.arguments))]
            lines += [f"[result: {as_text(step.result)}]"] if step.result is not None else []
            lines += [f"[error: {step.error}]"] if step.error else []
            yield Passage("tool", "\n".join(lines))
        elif step.kind == "retrieval":
            query = [f"[searches for {step.text}]"] if step.text else []
            nothing = "[nothing was found]" if step.documents is not None else "[not reported]"
            found = [document_text(document) for document in step.documents or ()] or [nothing]
            yield Passage("retrieval", "\n".join([*query, *found]))
        elif step.kind == "user":
            yield Passage("user", step.text)
        elif step.text or step.error:
            yield Passage("assistant", step.text or f"[error: {step.error}]")


def _message_passage(message: Message) -> Passage:
    try:
        calls = [read_tool_call(call) for call in message.get("tool_calls", ())]
    except ValueError:  # history is sent as it was written, so it may be in any provider's form
        calls = [ToolCall("a tool", call) for call in message["tool_calls"]]
    return Passage(message["role"], reply_text(as_text(message.get("content") or ""), calls))


def reply_text(text: str, calls: Sequence[ToolCall]) -> str:
    """What a model said, and then the tools that it asked for."""
    if not calls:
        return text
    return "\n".join([*([text] if text else []), *map(_call_text, calls)])


def _call_text(call: ToolCall) -> str:
    return f"[calls {call.name}({as_text(call.arguments)})]"


def as_paragraphs(passages: Sequence[Passage]) -> str:
    """A lone user message's text, or else a `speaker: text` paragraph for each passage."""
    if len(passages) == 1 and passages[0].speaker == "user":
        return passages[0].text
    return "\n\n".join(f"{speaker}: {text}" for speaker, text in passages)


def without_given_context(reply: Reply, case: Case) -> Reply:
    """A recorded row's `context` is in its question already, so it is not told twice."""
    given = reply.context is not None and reply.latency is None and "context" in case.input
    return replace(reply, context=None) if given else reply
