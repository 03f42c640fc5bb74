"""A try that takes several requests: the subject's turns, each of which may be a tool loop."""

from msgspec.structs import replace

from llmeval.core.errors import ModelError
from llmeval.core.jsontext import as_text
from llmeval.core.transcript import conversation_reply, exchange, split_calls, whole_steps
from llmeval.core.types import Message, Reply, Step, ToolCall, total_usage
from llmeval.solvers.base import Solver, Subject
from llmeval.solvers.tools import Toolbox


class Conversation:
    """One try so far. The user's `say` and the subject's `answer` take turns."""

    def __init__(self, subject: Subject, messages: list[Message], tools: Toolbox | None) -> None:
        self.subject, self._tools = subject, tools
        self.messages = messages
        """What the subject is sent next."""
        self._opening: list[Step] = []
        self._turns: list[tuple[Reply, Step]] = []
        self._replies: list[Reply] = []  # of the turn in progress, like the next two
        self._steps: list[Step] = []
        self._run: list[Step] = []  # the calls that llmeval ran
        self._reached_limit = False

    def say(self, text: str) -> None:
        """Add a user's message, which answers the latest reply or else opens the conversation."""
        if not self._replies:
            self._opening = [Step("user", text=text, new_turn=True)]
            self.messages = [*self.messages, {"role": "user", "content": text}]
            return
        reply = self._turn_reply()
        self._turns.append((reply, Step("user", text=text)))
        self.messages = [*self.messages, *exchange(reply, text)]
        self._replies, self._steps, self._run = [], [], []

    async def answer(self, *, last: bool | None = None) -> str | None:
        """What the subject says to the user next; None if it reaches the step limit instead.

        `last` says whether no turn will follow, if that is known. Raises ModelError.
        """
        subject, tools = self.subject, self._tools
        while True:
            if last and not tools:
                [reply] = await subject.final(self.messages)
            else:
                reply = await subject.reply(self.messages, True if last is False else None)
            self._replies.append(reply)
            steps, calls = split_calls(reply)
            self._steps += steps
            first = len(self._steps)
            self._steps += calls
            if reply.error:
                number = len(self._turns) + 1
                turn = "" if last else f"reply {number} of the conversation: "
                raise ModelError(turn + reply.error)
            # An application may list calls that it has run by itself.
            if not (tools and calls) or any(c.result is not None or c.error for c in calls):
                return reply.text
            goes_on = all(tools.answers(call.name) for call in calls)
            if goes_on and len(self._replies) >= tools.step_limit:
                self._reached_limit = True
                return None
            for index, call in enumerate(reply.tool_calls, first):
                if tools.answers(call.name):
                    whole = ToolCall(call.name, {}) if call.arguments is None else call
                    self._steps[index] = await subject.run_tool(whole)
                    self._run.append(self._steps[index])
            if not goes_on:
                return reply.text
            if reply.text:
                self._steps[first - 1] = replace(self._steps[first - 1], aside=True)
            sent_back = _with_results(reply, self._steps[first:], len(self.messages))
            self.messages = [*self.messages, *sent_back]

    @property
    def has_begun(self) -> bool:
        return bool(self._opening or self._turns or self._replies)

    def reply(self) -> Reply:
        """The latest reply, with every step and the whole cost of the try."""
        reply = self._turn_reply()
        if self._turns:
            reply = conversation_reply(self._turns, reply)
        if self._opening:
            reply = replace(reply, steps=(*self._opening, *whole_steps(reply)))
        if self._tools and self._reached_limit:
            reply = replace(reply, step_limit=self._tools.step_limit)
        return reply

    def _turn_reply(self) -> Reply:
        if not self._replies:  # the request failed
            return Reply(steps=(), usage=total_usage([])[0], cost=0)
        last, state = self._replies[-1], self.subject.state
        if not self._tools:
            return last
        # Only a tool that has called a model has a usage.
        usage, cost = total_usage([*self._replies, *(step for step in self._run if step.usage)])
        latency = sum(part.latency or 0 for part in self._replies)
        latency += sum(step.latency or 0 for step in self._run)
        return replace(
            last,
            steps=tuple(self._steps),
            usage=usage,
            cost=cost,
            latency=round(latency, 6),
            state=last.state if state is None else state,
            unreported=any(reply.unreported for reply in self._replies),
        )


def _with_results(reply: Reply, steps: list[Step], place: int) -> list[Message]:
    """A reply as the message to send back, and a message for each of its calls' results.

    An application gives no ids, so its calls get some from their `place` in the conversation.
    """
    message = reply.message or {
        "role": "assistant",
        "content": reply.text or None,
        "tool_calls": [
            {
                "id": f"call_{place}_{index}",
                "type": "function",
                "function": {"name": step.name, "arguments": as_text(step.arguments)},
            }
            for index, step in enumerate(steps)
        ],
    }
    results: list[Message] = [
        {
            "role": "tool",
            "tool_call_id": call["id"],
            "name": step.name,
            "content": f"Error: {step.error}" if step.error else as_text(step.result),
        }
        for call, step in zip(message["tool_calls"], steps, strict=True)
    ]
    return [message, *results]


class Conversational(Solver):
    """A solver that leads a `Conversation`. Subclasses write `lead`."""

    def __init__(self, tools: Toolbox | None) -> None:
        self._tools = tools
        self.most_per_turn = tools.step_limit if tools else 1
        """The most requests that the subject gets for one reply to the user."""

    async def lead(self, conversation: Conversation) -> None:
        """Play the user's part, until the subject has given its last reply."""
        raise NotImplementedError

    async def solve(self, subject: Subject, messages: list[Message]) -> list[Reply]:
        conversation = Conversation(subject, messages, self._tools)
        try:
            await self.lead(conversation)
        except ModelError as error:
            if not conversation.has_begun:
                raise
            # The steps so far were paid for, and they show what led to the fault.
            return [replace(conversation.reply(), error=str(error))]
        return [conversation.reply()]
