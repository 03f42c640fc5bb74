"""A budget counts what a provider adds for a region or for speed. Nothing here sends a request."""

import json

import pytest

from llmeval.core.settings import ModelSettings
from llmeval.core.types import Usage
from llmeval.models import catalog, routing


def listed_with(provider, test):
    """The name of some model whose entry passes a test, since the table changes."""
    entries = ((name, json.loads(bytes(raw))) for name, raw in catalog.table().items())
    return next(
        name.removeprefix(f"{provider}/")
        for name, known in entries
        if known.get("litellm_provider", "").startswith(provider) and test(known)
    )


def price(provider, name, base=None, **extra):
    settings = ModelSettings(
        model=f"{provider}/{name}", extra=extra, timeout=1, retries=0, concurrency=1
    )
    parameters = routing.checked_parameters(settings, "here")
    route = routing.Route(
        provider=provider, name=name, base=base, parameters=parameters, api=None, group=1
    )
    return catalog.rates(settings, name, route.billing).cost(Usage(1000, 100, cache_read_tokens=50))


@pytest.mark.parametrize("region", ["eu", "us"])
def test_openais_regional_hosts(region):
    key = f"regional_processing_uplift_multiplier_{region}"
    name = listed_with("openai", lambda known: known.get(key) == 1.1)
    regional = price("openai", name, f"https://{region}.api.openai.com/v1")
    assert regional == pytest.approx(1.1 * price("openai", name, routing.OPENAI))


def test_vertex_is_regional_unless_global_is_asked_for(monkeypatch):
    def has_regions(known):
        return "regional_endpoint_uplift_multiplier" in known and "supported_regions" not in known

    name = listed_with("vertex_ai", has_regions)
    listed = price("vertex_ai", name, vertex_location="global")
    assert price("vertex_ai", name) == pytest.approx(1.1 * listed)
    assert price("vertex_ai", name, vertex_location="us-east5") == pytest.approx(1.1 * listed)
    monkeypatch.setenv("VERTEXAI_LOCATION", "global")
    assert price("vertex_ai", name) == listed


def test_claudes_region_and_speed():
    both = {"us": 1.1, "fast": 2}
    name = listed_with("anthropic", lambda known: known.get("provider_specific_entry") == both)
    listed = price("anthropic", name)
    assert price("anthropic", name, inference_geo="global") == listed
    assert price("anthropic", name, inference_geo="us", speed="fast") == pytest.approx(2.2 * listed)


def test_the_fast_tier_has_the_price_of_priority():
    name = listed_with("openai", lambda known: "input_cost_per_token_priority" in known)
    fast, priority = (price("openai", name, service_tier=tier) for tier in ("fast", "priority"))
    assert fast == priority > price("openai", name)


def test_qwens_thinking():
    name = listed_with("dashscope", lambda known: "output_cost_per_reasoning_token" in known)
    assert price("dashscope", name, enable_thinking=True) > price("dashscope", name)
