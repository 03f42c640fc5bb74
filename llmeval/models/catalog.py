"""Prices and capabilities from the table that litellm ships, read without importing litellm."""

import functools
import importlib.util
import re
from pathlib import Path
from typing import Any

import msgspec

from llmeval.core.settings import ModelSettings
from llmeval.core.types import Data, Usage

_TIER = re.compile(r"input_cost_per_token_above_(\d+)k_tokens")
_KEYS = (
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
)


class Rates(Data, frozen=True):
    """US dollars per token. Prompts of more than `above` tokens are billed at `higher`."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    above: int = 0
    higher: "Rates | None" = None

    def cost(self, usage: Usage) -> float:
        if self.higher and usage.input_tokens > self.above:
            return self.higher.cost(usage)
        cost = usage.input_tokens * self.input + usage.output_tokens * self.output
        if usage.cache_read_tokens and self.cache_read is not None:
            cost += usage.cache_read_tokens * (self.cache_read - self.input)
        if usage.cache_write_tokens and self.cache_write is not None:
            cost += usage.cache_write_tokens * (self.cache_write - self.input)
        return cost

    def most(self, prompt_tokens: int) -> tuple[float, float]:
        """The most that a prompt of up to so many tokens can cost, and each token of its reply."""
        prompt = prompt_tokens * max(self.input, self.cache_write or 0)
        if self.higher and prompt_tokens > self.above:
            higher = self.higher.most(prompt_tokens)
            return max(prompt, higher[0]), max(self.output, higher[1])
        return prompt, self.output


FREE = Rates(0, 0)


@functools.cache
def table() -> dict[str, msgspec.Raw]:
    """Each model's entry, still undecoded."""
    spec = importlib.util.find_spec("litellm")
    assert spec and spec.origin
    path = Path(spec.origin).with_name("model_prices_and_context_window_backup.json")
    return msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])


@functools.cache
def entry(provider: str, name: str) -> dict[str, Any]:
    """What the table says of a provider's model; empty if nothing. With no provider, of a name."""
    if raw := table().get(f"{provider}/{name}"):
        return dict(msgspec.json.decode(raw))
    name = name.removeprefix("responses/")  # which chooses an API, and is no part of the name
    if name.startswith("ft:"):  # a fine-tune is priced by its base model
        name = ":".join(name.split(":")[:2])
    found: dict[str, Any] = msgspec.json.decode(table().get(name, b"{}"))
    return found if found.get("litellm_provider", "").startswith(provider) else {}


def rates(settings: ModelSettings, name: str, known: dict[str, Any]) -> Rates | None:
    """The user's price for a model, under any spelling of its name, or else the table's."""
    for spelling in (settings.model, name, name.partition("/")[2]):
        if price := settings.prices.get(spelling):
            return Rates(price.input / 1e6, price.output / 1e6)
    if known.get(_KEYS[0]) is None or known.get(_KEYS[1]) is None:
        return None
    tiers = sorted(int(match[1]) for key in known if (match := _TIER.fullmatch(key)))
    higher, above = None, 0
    for tier in [*reversed(tiers), 0]:
        prices: Any = [known.get(f"{key}_above_{tier}k_tokens", known.get(key)) for key in _KEYS]
        higher, above = (
            Rates(prices[0], prices[1], prices[2], prices[3], above, higher),
            tier * 1000,
        )
    return higher
