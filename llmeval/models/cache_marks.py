"""Marks the ends of the prefixes to be cached, among the parts of a message."""

import itertools
from typing import Any

from llmeval.core.types import Message
from llmeval.models import catalog
from llmeval.models.requests import ChatRequest

Part = dict[str, Any]

ANTHROPIC = {"cache_control": {"type": "ephemeral"}}
OPENAI = {"prompt_cache_breakpoint": {"mode": "explicit"}}
ONLY_WHERE_MARKED = {"prompt_cache_options": {"mode": "explicit"}}
"""Without this, OpenAI charges for writing every long prompt, whether it is read or not."""


def are_for_openai(request: ChatRequest) -> bool:
    """Whether a request has marks, if only an empty list, and its model takes OpenAI's."""
    if request.cache_marks is None:
        return False
    return bool(catalog.entry("openai", request.model).get("supports_prompt_cache_breakpoint"))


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
