"""The usual try: one request."""

from llmeval.core.types import Message, Reply
from llmeval.solvers.base import Solver, Subject


class Single(Solver):
    """Sends the prompt, and takes the reply."""

    groups = True

    async def solve(self, subject: Subject, messages: list[Message]) -> list[Reply]:
        return await subject.final(messages)
