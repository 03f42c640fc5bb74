"""One question, which the subject answers with the help of tools that llmeval runs."""

from llmeval.solvers.conversation import Conversation, Conversational
from llmeval.solvers.tools import Toolbox


class Agent(Conversational):
    """Sends each tool's result back, until the subject answers or reaches the step limit."""

    def __init__(self, tools: Toolbox) -> None:
        super().__init__(tools)
        self.script = {"tools": tools.identity}
        self.requests = 1, self.most_per_turn

    async def lead(self, conversation: Conversation) -> None:
        await conversation.answer(last=True)
