"""A conversation whose user messages are written in the case."""

from llmeval.core.transcript import conversation_reply, exchange
from llmeval.core.types import Message, Reply, Step
from llmeval.solvers.base import Solver, Subject


class Scripted(Solver):
    """Answers each reply with the next of `turns`. The prompt already holds the first `sent`."""

    def __init__(self, turns: list[str], sent: int) -> None:
        self.script, self._remaining = turns, turns[sent:]
        self.requests = len(self._remaining) + 1

    async def solve(self, subject: Subject, messages: list[Message]) -> list[Reply]:
        turns = []
        for user in self._remaining:
            reply = await subject.reply(messages)
            turns.append((reply, Step("user", text=user)))
            messages = [*messages, *exchange(reply, user)]
        [last] = await subject.final(messages)
        return [conversation_reply(turns, last) if turns else last]
