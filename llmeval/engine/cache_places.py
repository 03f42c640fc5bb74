"""Finds the places in a prompt at which a cached prefix may end."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from llmeval.core.jsontext import dumps
from llmeval.core.types import Message
from llmeval.models.base import CacheMark, Caching

_LEAST_BYTES_PER_TOKEN = 2  # marking a prefix that proves too short costs nothing
_IMAGE_BYTES = 3000  # the text that has about as many tokens
_PIECE = 512  # characters between the places where a text may be cut
_PLAIN_KEYS = {"role", "content", "images"}
_LINE_START = re.compile(r"\n(?=\S)")
_WORD_START = re.compile(r"\S(?= \S)|。(?=\S)")


class Place(NamedTuple):
    """The end of a prefix."""

    key: int
    """A hash of everything before it."""
    mark: CacheMark
    size: int
    """The bytes before it."""


def can_be_cached(caching: Caching, messages: list[Message]) -> bool:
    """Whether a prompt may have as many tokens as its provider needs."""
    size = caching.tools_size + sum(map(_size, messages))
    return size >= caching.shortest * _LEAST_BYTES_PER_TOKEN


def cacheable_places(caching: Caching, messages: list[Message]) -> Iterator[Place]:
    """Where a prompt can be marked, in order. Prompts that begin alike have the same places."""
    shortest = caching.shortest * _LEAST_BYTES_PER_TOKEN
    return (place for place in _places(caching, messages) if place.size >= shortest)


def _places(caching: Caching, messages: list[Message]) -> Iterator[Place]:
    key, size = hash(caching.scope), caching.tools_size
    yield Place(key, CacheMark(-1, None), size)
    for index, message in enumerate(messages):
        role, text = message["role"], message.get("content")
        is_markable = _takes_marks(caching, message)
        is_plain = role != "tool" and message.keys() <= _PLAIN_KEYS  # a result is one block
        if is_markable and is_plain and isinstance(text, str):
            yield from _places_in_text(hash((key, role)), index, size, text)
            key = hash((key, role, text, dumps(message.get("images"))))
        else:
            key = hash((key, dumps(message)))
        size += _size(message)
        if is_markable:
            yield Place(key, CacheMark(index, None), size)


def _takes_marks(caching: Caching, message: Message) -> bool:
    """Not a message without content, nor one that goes back as its provider wrote it."""
    if message["role"] == caching.unmarked_role or message.keys() & {"tool_calls", "provider_data"}:
        return False
    return bool(message.get("content") or message.get("images"))


@functools.lru_cache(16)  # most runs have one system prompt
def _places_in_text(key: int, index: int, size: int, text: str) -> list[Place]:
    """Starts of lines, or else of words, so that the pieces make the same tokens as the whole."""
    found_places: list[Place] = []
    start = 0
    while True:
        earliest = start + max(_PIECE, start // 32)
        found = _LINE_START.search(text, earliest, earliest + _PIECE)
        if not (found := found or _WORD_START.search(text, earliest)):
            return found_places
        piece, start = text[start : found.end()], found.end()
        key, size = hash((key, piece)), size + _bytes(piece)
        if not piece.isspace():
            found_places.append(Place(key, CacheMark(index, start), size))


def _size(message: Message) -> int:
    text, calls = message.get("content") or "", message.get("tool_calls")
    size = _bytes(text if isinstance(text, str) else dumps(text))
    return (
        size + _IMAGE_BYTES * len(message.get("images", ())) + (len(dumps(calls)) if calls else 0)
    )


def _bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
