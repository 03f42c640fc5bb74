"""What a solver is given, and what it gives back."""

from collections.abc import Callable
from typing import Any, Protocol

from llmeval.core.types import Message, Reply, Step, ToolCall


class Subject(Protocol):
    """The model or application under test during one try, with its tools and its user.

    Each call is within the run's limits, retries and budget, and raises ModelError if it gets no
    answer. All but `final` are stored at once, so a resumed try gets them again without paying.
    """

    state: Any
    """What its Python tools have kept so far; None if none of them can keep anything."""

    async def reply(self, messages: list[Message], continued: bool | None = None) -> Reply:
        """A reply on the way to a try's end. It has an `error` unless it is whole.

        `continued` says whether another request will follow, if that is known.
        """

    async def final(self, messages: list[Message]) -> list[Reply]:
        """The reply that ends a try; for a solver that `groups`, one for each of several tries."""

    async def run_tool(self, call: ToolCall) -> Step:
        """One of the calls that the latest reply asks for, with its result or its error."""

    async def ask_user(self, messages: list[Message], usable: Callable[[Reply], bool]) -> Reply:
        """A reply of the simulated user's model. Only a `usable` one is ever reused."""


class Solver:
    """Produces a try's reply from the prompt's messages. Subclasses write `solve`."""

    groups = False
    """Whether several tries of a case can share its one request."""
    script: Any = ()
    """Plain data on all that determines its replies, besides the model and the messages."""
    requests = 1, 1
    """The fewest and the most requests that one try makes of the subject, for a dry run."""

    async def solve(self, subject: Subject, messages: list[Message]) -> list[Reply]:
        """The try's reply, with its steps and its whole cost. If it `groups`, several tries'."""
        raise NotImplementedError
