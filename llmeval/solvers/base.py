"""What a solver is given, and what it gives back."""

from typing import Any, Protocol

from llmeval.core.types import Message, Reply


class Subject(Protocol):
    """The model or application under test, within the run's limits, retries and budget."""

    async def reply(self, messages: list[Message]) -> Reply:
        """A whole reply on the way to a try's end. Raises ModelError if there is none.

        It is stored at once, so a resumed try gets it again without paying for it.
        """

    async def final(self, messages: list[Message]) -> list[Reply]:
        """The reply that ends a try; for a solver that `groups`, one for each of several tries."""


class Solver:
    """Produces a try's reply from the prompt's messages. Subclasses write `solve`."""

    groups = False
    """Whether several tries of a case can share its one request."""
    requests = 1
    """The most requests that one try makes, for a dry run."""
    script: Any = ()
    """Plain data on all that determines its replies, besides the model and the messages."""

    async def solve(self, subject: Subject, messages: list[Message]) -> list[Reply]:
        """The try's reply, with its steps and its whole cost. If it `groups`, several tries'."""
        raise NotImplementedError
