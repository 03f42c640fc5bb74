"""Holds a run to its budget by setting aside the worst case of each call in flight."""

import asyncio
from typing import NamedTuple

from llmeval.core.errors import ConfigError
from llmeval.core.jsontext import dumps
from llmeval.core.types import Message, Usage
from llmeval.models import Model

GUESSED_REPLY = 1000  # tokens, until a longer reply has been seen
IMAGE_TOKENS = 50_000  # the dearest models count a large image as nearly this many
_TOOL_PREAMBLE = 1000  # the instructions that providers add for tools and schemas


def require_price(model: Model, where: str) -> None:
    """A budget cannot hold a model whose cost is unknown."""
    if model.info.rates is None:
        raise ConfigError(
            f'{where}: "budget" needs a price for {model.info.name}. Add it under "prices", '
            f'in dollars per million tokens: "{model.info.name}": {{input: 0.5, output: 1.5}}.'
        )


def most_tokens(model: Model, messages: list[Message]) -> int:
    """An upper bound on a prompt's tokens: none is shorter than a byte."""
    size = len(dumps(messages).encode()) + 16
    size += IMAGE_TOKENS * sum(len(message.get("images", ())) for message in messages)
    if model.settings.tools or model.settings.structured_output:
        size += len(dumps((model.settings.tools, model.settings.structured_output)).encode())
        size += _TOOL_PREAMBLE
    return size


class Hold(NamedTuple):
    """The worst case of a call in flight. An `outer` one may make calls of its own."""

    amount: float
    outer: bool


class Budget:
    """`limit` US dollars, of which `spent` are gone."""

    def __init__(self, limit: float, spent: float = 0) -> None:
        self.limit, self.spent = limit, spent
        self._held: list[Hold] = []
        self._changed = asyncio.Event()
        self._longest = GUESSED_REPLY

    def worst_case(self, model: Model, messages: list[Message], count: int) -> float:
        """The most that a request can cost: certain with `max_tokens`, and a guess without."""
        require_price(model, "settings")
        assert model.info.rates
        reply = model.settings.max_tokens or self._longest
        return model.info.rates.cost(Usage(most_tokens(model, messages), count * reply))

    def saw(self, usage: Usage | None) -> None:
        """Learn how long replies get."""
        self._longest = max(self._longest, usage.output_tokens if usage else 0)

    async def take(self, hold: Hold, *, nested: bool) -> bool:
        """Set a hold aside once calls in flight leave room, or say that they never will.

        A `nested` call is made by an application, so it cannot wait for applications to finish.
        """
        while hold.amount:
            held = sum(other.amount for other in self._held if not (nested and other.outer))
            if self.spent + held + hold.amount <= self.limit:
                break
            if self.spent + hold.amount > self.limit:
                return False
            self._changed.clear()
            await self._changed.wait()
        self._held.append(hold)
        return True

    def settle(self, hold: Hold, cost: float) -> None:
        """Replace what was set aside by what was spent."""
        self._held.remove(hold)
        self.spent += cost
        self._changed.set()
