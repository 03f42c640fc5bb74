"""What providers add to a model's price for a chosen region, a faster reply, or thinking."""

import math
import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

_OPENAI_HOSTS = {
    "eu.api.openai.com": "regional_processing_uplift_multiplier_eu",
    "us.api.openai.com": "regional_processing_uplift_multiplier_us",
    "gov.api.openai.com": "fedramp_uplift_multiplier",
}


def included(known: dict[str, Any], base: str | None, extra: Mapping[str, Any]) -> dict[str, Any]:
    """A model's entry in litellm's table, with the token prices that such requests pay."""
    if extra.get("enable_thinking") and "output_cost_per_reasoning_token" in known:  # as on Qwen
        known = known | {"output_cost_per_token": known["output_cost_per_reasoning_token"]}
    of_claude = known.get("provider_specific_entry") or {}
    factors = [of_claude.get(str(extra.get(option))) for option in ("inference_geo", "speed")]
    factors.append(known.get(_OPENAI_HOSTS.get(urlsplit(base or "").hostname or "", "")))
    if _vertex_location(known, extra) != "global":
        factors.append(known.get("regional_endpoint_uplift_multiplier"))
    factor = math.prod(filter(None, factors))
    prices = (key for key in known if "cost" in key and "token" in key)
    return known | {key: known[key] * factor for key in prices if isinstance(known[key], float)}


def _vertex_location(known: dict[str, Any], extra: Mapping[str, Any]) -> str | None:
    """The one that litellm would call. None for its default, which is a region."""
    given = [extra.get("vertex_location"), extra.get("vertex_ai_location")]
    given += map(os.environ.get, ("VERTEXAI_LOCATION", "VERTEX_LOCATION"))
    asked, supported = next(filter(None, given), None), known.get("supported_regions")
    location: str | None = supported[0] if supported and asked not in supported else asked
    return location
