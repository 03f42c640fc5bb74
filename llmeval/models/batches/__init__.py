"""The batch APIs of OpenAI, Anthropic and Gemini, which answer within a day at half the price."""

from llmeval.models.batches.anthropic import AnthropicBatches
from llmeval.models.batches.base import BatchApi, JobStatus, Result, Undecided, not_run, understood
from llmeval.models.batches.gemini import GeminiBatches
from llmeval.models.batches.openai import OpenAIBatches
from llmeval.models.providers import anthropic, gemini
from llmeval.models.providers.direct import Direct

__all__ = ["BatchApi", "JobStatus", "Result", "Undecided", "batch_api", "not_run", "understood"]


def batch_api(provider: Direct, model: str) -> BatchApi:
    """The batch API that takes this provider's requests."""
    kinds: dict[object, type[BatchApi]] = {anthropic: AnthropicBatches, gemini: GeminiBatches}
    return kinds.get(provider.api, OpenAIBatches)(provider, model)
