"""Prices the calls that an application's spans show."""

from msgspec.structs import replace

from llmeval.core.settings import ModelSettings
from llmeval.models import catalog
from llmeval.models.catalog import Rates
from llmeval.tracing.conventions import Activity
from llmeval.tracing.trace import Trace

_PROVIDERS = {
    "aws": "bedrock",
    "aws.bedrock": "bedrock",
    "azure.ai.inference": "azure_ai",
    "azure.ai.openai": "azure",
    "gcp.gemini": "gemini",
    "gcp.gen_ai": "gemini",
    "gcp.vertex_ai": "vertex_ai",
    "google": "gemini",
    "mistral_ai": "mistral",
    "mistralai": "mistral",
    "together": "together_ai",
    "x_ai": "xai",
}
"""The price table's word for each provider that the conventions spell otherwise."""


def priced(trace: Trace, settings: ModelSettings) -> Trace:
    """The trace with a cost on each call, where that can be known."""
    activities = (
        replace(activity, step=replace(activity.step, cost=_cost(activity, settings)))
        if activity.kind in ("model", "embedding")
        else activity
        for activity in trace.activities
    )
    return replace(trace, activities=tuple(activities))


def _cost(call: Activity, settings: ModelSettings) -> float | None:
    """By the user's price for the model, the span's word, the table, or the application's price."""
    provider = _PROVIDERS.get(call.provider.lower(), call.provider.lower())
    rates = _rates(settings, provider, call.models, from_table=False)
    if rates is None and call.step.cost is not None:
        return call.step.cost
    rates = (
        rates
        or _rates(settings, provider, call.models, from_table=True)
        or catalog.rates(settings, settings.model, {})
    )
    if rates and call.step.usage:
        return rates.cost(call.step.usage)
    return 0.0 if rates == catalog.FREE else None


def _rates(
    settings: ModelSettings, provider: str, models: tuple[str, ...], *, from_table: bool
) -> Rates | None:
    for model in models:
        known = (catalog.entry(provider, model) or catalog.entry("", model)) if from_table else {}
        if rates := catalog.rates(replace(settings, model=model), f"{provider}/{model}", known):
            return rates
    return None
