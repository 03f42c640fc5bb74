"""Prices and capabilities from the table that litellm ships, read without importing litellm."""

import datetime
import functools
import importlib.util
import os
import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from llmeval.core.settings import ModelSettings
from llmeval.core.types import Data, Usage

_TIER = re.compile(r"input_cost_per_token_above_(\d+)k_tokens")
_SERVICE_TIERS = ("flex", "balanced", "priority", "ultrafast")
_HALF = 0.5  # of the usual price: what a batch job costs, where the table does not say
_NOTICE = datetime.timedelta(days=90)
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
    service_tiers: "tuple[tuple[str, Rates], ...]" = ()
    """The rates for a reply that names the service tier that it was billed in."""
    given: bool = False
    """They are the user's own, which count for more than any cost that a server reports."""
    batch_share: float = _HALF
    batch_read_share: float = _HALF
    """The shares of the usual price that a batch job pays: in general, and for cached tokens."""

    def cost(self, usage: Usage) -> float:
        if self.higher and usage.input_tokens > self.above:
            return self.higher.cost(usage)
        cost = usage.input_tokens * self.input + usage.output_tokens * self.output
        if usage.cache_read_tokens and self.cache_read is not None:
            cost += usage.cache_read_tokens * (self.cache_read - self.input)
        if usage.cache_write_tokens and self.cache_write is not None:
            cost += usage.cache_write_tokens * (self.cache_write - self.input)
        return cost

    def at(self, service_tier: str | None) -> "Rates":
        """The rates in a service tier; these, if it has none of its own."""
        return dict(self.service_tiers).get(service_tier, self) if service_tier else self

    def in_batch(self, cost: float, usage: Usage) -> float:
        """What a batch job pays for a reply that usually has this `cost`."""
        reading = usage.cache_read_tokens * (self.cache_read or 0)
        return (cost - reading) * self.batch_share + reading * self.batch_read_share

    def list_cost(self, usage: Usage) -> float:
        """What the same tokens cost with nothing read from a cache or written to it."""
        return self.cost(Usage(usage.input_tokens, usage.output_tokens))

    def most(self, prompt_tokens: int) -> tuple[float, float]:
        """The most that a prompt of up to so many tokens can cost, and each token of its reply."""
        prompt = prompt_tokens * max(self.input, self.cache_write or 0)
        if self.higher and prompt_tokens > self.above:
            higher = self.higher.most(prompt_tokens)
            return max(prompt, higher[0]), max(self.output, higher[1])
        return prompt, self.output


FREE = Rates(0, 0)


def batch_share(rates: Rates | None) -> float:
    """What a request costs in a batch job, as a share of its usual price."""
    return rates.batch_share if rates else _HALF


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


def billing_entry(provider: str, name: str) -> dict[str, Any]:
    """The entry that says what a model costs and whether it caches, if under another name.

    >>> haiku = entry("anthropic", "claude-haiku-4-5")
    >>> billing_entry("openrouter", "anthropic/claude-haiku-4.5") == haiku
    True
    """
    known = entry(provider, name)
    listed = known or (entry("", name) if provider == "anthropic" else {})
    if "alias_of" in listed:
        return entry("", listed["alias_of"])
    if known:
        return known
    if provider == "bedrock":
        return entry(provider, re.sub(r"^(converse|invoke)/", "", name))  # these choose an API
    if provider == "openrouter" and name.startswith("anthropic/"):  # the table lists few of them
        return entry("anthropic", name.removeprefix("anthropic/").replace(".", "-"))
    return {}


def with_writes_for_an_hour(known: dict[str, Any]) -> dict[str, Any]:
    """An entry with the prices of cache writes that last an hour, in place of the usual ones."""
    suffix = "_above_1hr"
    return known | {key.replace(suffix, ""): known[key] for key in known if suffix in key}


def end_notice(name: str, known: dict[str, Any]) -> str | None:
    """A warning for a model that the table says has ended, or soon will."""
    if not known.get("deprecation_date"):
        return None
    end, today = datetime.date.fromisoformat(known["deprecation_date"]), _today()
    if end - today > _NOTICE:
        return None
    notice = f"{name} {'ended' if end < today else 'ends'} on {end}, according to litellm's table."
    successor = known.get("successor_model")
    return f"{notice} Its successor is {successor}." if successor else notice


def _today() -> datetime.date:
    """SOURCE_DATE_EPOCH is the usual way to make a program's output independent of the date."""
    fixed = os.environ.get("SOURCE_DATE_EPOCH", "")
    return datetime.date.fromtimestamp(int(fixed)) if fixed.isdecimal() else datetime.date.today()


def rates(settings: ModelSettings, name: str, known: dict[str, Any]) -> Rates | None:
    """The user's price for a model, under any spelling of its name, or else the table's."""
    for spelling in (settings.model, name, name.partition("/")[2]):
        if price := settings.prices.get(spelling):
            return Rates(price.input / 1e6, price.output / 1e6, given=True)
    if not (standard := _listed_rates(known)):
        return None
    tiers = {"default": standard, "standard": standard}
    for tier in _SERVICE_TIERS:
        if listed := _listed_rates(_in_service_tier(known, tier)):
            tiers[tier] = listed
    tiers["fast"] = tiers.get("priority", standard)  # OpenAI's other name for it
    asked = tiers.get(str(settings.extra.get("service_tier")), standard)
    return replace(
        asked,
        service_tiers=tuple(tiers.items()),
        batch_share=max(_share_in_batch(known, key) for key in _KEYS[:2]),
        batch_read_share=_share_in_batch(known, "cache_read_input_token_cost"),
    )


def _share_in_batch(known: dict[str, Any], key: str) -> float:
    usual, batched = known.get(key), known.get(f"{key}_batches")
    return float(batched / usual) if usual and batched else _HALF


def _in_service_tier(known: dict[str, Any], tier: str) -> dict[str, Any]:
    """A service tier's prices, under the names of the standard ones."""
    suffix = f"_{tier}"
    return {key.removesuffix(suffix): known[key] for key in known if key.endswith(suffix)}


def _listed_rates(known: dict[str, Any]) -> Rates | None:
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
