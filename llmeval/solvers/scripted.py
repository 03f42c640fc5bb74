"""A conversation whose user messages are written in the case."""

from llmeval.solvers.conversation import Conversation, Conversational
from llmeval.solvers.tools import Toolbox


class Scripted(Conversational):
    """Answers each reply with the next of `turns`. The prompt already holds the first `sent`."""

    def __init__(self, tools: Toolbox | None, turns: list[str], sent: int) -> None:
        super().__init__(tools)
        self.script = {"turns": turns, "tools": tools.identity} if tools else turns
        self._remaining = turns[sent:]
        replies = len(self._remaining) + 1
        self.requests = replies, replies * self.most_per_turn

    async def lead(self, conversation: Conversation) -> None:
        for text in self._remaining:
            if await conversation.answer(last=False) is None:
                return
            conversation.say(text)
        await conversation.answer(last=True)
