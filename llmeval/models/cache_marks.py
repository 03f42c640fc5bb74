"""Marks the ends of the prefixes to be cached, among the parts of a message."""

import itertools
from collections.abc import Iterator
from typing import Any

from llmeval.core.types import Message
from llmeval.models import catalog
from llmeval.models.requests import ChatRequest, Parameters

Part = dict[str, Any]

ANTHROPIC = {"cache_control": {"type": "ephemeral"}}
OPENAI = {"prompt_cache_breakpoint": {"mode": "explicit"}}
ONLY_WHERE_MARKED = {"prompt_cache_options": {"mode": "explicit"}}
"""Without this, OpenAI charges for writing every long prompt, whether it is read or not."""

# With these, a request tells Anthropic, OpenAI, Bedrock or litellm what to cache.
_ASKS_FOR_CACHING = {
    *("cache_control", "cachePoint", "prompt_cache_options", "prompt_cache_breakpoint"),
    *("cache_control_injection_points", "enable_prompt_caching"),
}


def are_set_by_user(parameters: Parameters) -> bool:
    """Whether `extra` or a tool says what to cache. More marks might be more than are allowed."""
    return bool(_own_marks(parameters))


def last_an_hour(parameters: Parameters) -> bool:
    """Whether the user asks for Claude's longer lifetime, for which a write costs more."""
    return any(inner.get("ttl") == "1h" for inner in _mappings(_own_marks(parameters)))


def _own_marks(parameters: Parameters) -> list[Any]:
    tools = parameters.chat_tools  # not their schemas, whose properties may have any name
    holders = [*_mappings(parameters.extra), *tools, *(tool.get("function", {}) for tool in tools)]
    return [holder[key] for holder in holders for key in _ASKS_FOR_CACHING & holder.keys()]


def _mappings(value: Any) -> Iterator[dict[str, Any]]:
    """Every mapping in JSON data, at any depth."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _mappings(item)


def openai_takes(model: str) -> bool:
    """Whether one of OpenAI's models takes marks. Older ones choose what to cache themselves."""
    return bool(catalog.entry("openai", model).get("supports_prompt_cache_breakpoint"))


def are_for_openai(request: ChatRequest) -> bool:
    """Whether a request has marks, if only an empty list, and its model takes OpenAI's."""
    return request.cache_marks is not None and openai_takes(request.model)


def marked_messages(request: ChatRequest) -> list[Message]:
    """A request's messages, each with the offsets of its own marks under `cache_marks`."""
    messages = list(request.messages)
    for index, offset in request.cache_marks or ():
        if index >= 0:
            message = messages[index]
            messages[index] = message | {"cache_marks": [*message.get("cache_marks", ()), offset]}
    return messages


def text_parts(message: Message, kind: str, mark: Part) -> list[Part]:
    """A message's text as parts of a `kind`: one, or one more for each mark inside it."""
    if not (text := message.get("content")):
        return []
    cuts = [offset for offset in message.get("cache_marks", ()) if offset is not None]
    spans = itertools.pairwise([0, *cuts, None])
    return [
        {"type": kind, "text": text[start:end], **(mark if end else {})} for start, end in spans
    ]


def with_end_marked(message: Message, parts: list[Part], mark: Part) -> list[Part]:
    """All of a message's parts, with the last one marked if the message's end is."""
    if parts and None in message.get("cache_marks", ()):
        return [*parts[:-1], parts[-1] | mark]
    return parts
