"""Bounds and guesses for the tokens of a request, before it is sent."""

from llmeval.core.jsontext import dumps
from llmeval.core.types import Message
from llmeval.models import Model

IMAGE_TOKENS = 50_000  # the dearest models count a large image as nearly this many
TYPICAL_REPLY = 1000  # tokens
REASONING = 8  # how many times longer a reasoning model's reply is taken to be
LONGEST_REPLY = 128_000  # tokens, for a model whose own limit is not known

_TOOL_PREAMBLE = 1000  # tokens of the instructions that providers add for tools and schemas


def most_tokens(model: Model, messages: list[Message]) -> int:
    """An upper bound on a prompt's tokens: none is shorter than a byte."""
    settings = model.settings
    size = len(dumps(messages).encode()) + 16
    size += IMAGE_TOKENS * sum(len(message.get("images", ())) for message in messages)
    if settings.tools or settings.structured_output or settings.extra:
        size += len(dumps((settings.tools, settings.structured_output, settings.extra)).encode())
        size += _TOOL_PREAMBLE
    return size


def longest_reply(model: Model) -> int:
    """The most tokens that one reply of a model can have."""
    return model.settings.token_limit or model.info.longest_reply or LONGEST_REPLY


def typical_reply(model: Model) -> int:
    """A guess at a long reply's tokens, before any has been seen."""
    return TYPICAL_REPLY * (REASONING if model.info.reasons else 1)
