"""Decides which starts of prompts a provider should cache, and who writes each one first.

Reading a cached prefix costs about a tenth of its price, and writing it a quarter more than its
price. So a prefix is marked only if another request will read it: one that is already waiting, or
one that the run so far gives reason to expect. An entry can be read only once its writer has been
answered, so the other requests wait for that.
"""

import asyncio
import functools
import re
import time
from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llmeval.core.jsontext import dumps
from llmeval.core.types import Message
from llmeval.models.base import CacheMark, Caching

LIFETIME = 270  # seconds after its last use; the shortest that a provider promises is 300
MOST_MARKS = 4  # in one request

_BYTES_PER_TOKEN = 2  # at the least. Marking a prefix that proves too short costs nothing.
_IMAGE_BYTES = 3000  # the text that has about as many tokens
_PIECE = 512  # characters between the places where a text may be cut
_WORTH_A_MARK = 4000  # bytes beyond the mark before it
_REMEMBERED = 50_000  # prefixes
_WORTH_THE_RISK = 1 / 3  # the chance of a read at which a write pays
_EVIDENCE = 3  # prefixes that were used again, before that is expected of others
_COMMON = 8  # uses after which a prefix is expected to be used again in any case

_LINE_START = re.compile(r"\n(?=\S)")
_WORD_START = re.compile(r"\S(?= \S)|。(?=\S)")


class _Prefix:
    """The start of some prompts, up to `mark`."""

    __slots__ = (
        "cached_until",
        "mark",
        "marks",
        "recurrences",
        "size",
        "uses",
        "waiting",
        "was_whole",
        "written",
    )

    def __init__(self, mark: CacheMark, size: int) -> None:
        self.mark, self.size = mark, size
        self.waiting = 0  # requests that begin so, and have not been sent
        self.uses = 0  # those that have
        self.recurrences = 0  # those of them in which it was one of the `_candidates`
        self.was_whole = False  # whether it was first a candidate as the whole of a prompt
        self.marks: tuple[CacheMark, ...] = ()  # its writer's, up to here: readers repeat them
        self.cached_until = 0.0
        self.written: asyncio.Event | None = None  # while a request is writing it


class PromptCache:
    """What one run knows of its providers' caches."""

    def __init__(self) -> None:
        self._prefixes = OrderedDict[int, _Prefix]()
        # By `was_whole` and a number: how many prefixes have had at least so many `recurrences`.
        self._reached = Counter[tuple[bool, int]]()

    def ticket(self, caching: Caching, messages: list[Message]) -> "Ticket | None":
        """Announce a request. None if it is too short to be cached."""
        shortest = caching.shortest * _BYTES_PER_TOKEN
        if caching.tools_size + sum(map(_size, messages)) < shortest:
            return None
        prefixes = []
        for key, mark, size in _places(caching, messages):
            if size >= shortest:
                prefix = self._prefixes.pop(key, None) or _Prefix(mark, size)
                self._prefixes[key] = prefix
                prefix.waiting += 1
                prefixes.append(prefix)
        while len(self._prefixes) > _REMEMBERED:
            self._prefixes.popitem(last=False)
        return Ticket(prefixes, self._reached)

    def marks_in_batch(self, caching: Caching, messages: list[Message]) -> tuple[CacheMark, ...]:
        """A job runs its requests in any order, so only a prefix that many share is marked."""
        ticket = self.ticket(caching, messages) if caching.works_in_batches else None
        return ticket.common_mark() if ticket else ()


class Ticket:
    """The prefixes that one request reads and writes. Each attempt calls `begin`, then `end`."""

    def __init__(self, prefixes: Sequence[_Prefix], reached: Counter[tuple[bool, int]]) -> None:
        self._prefixes, self._reached = prefixes, reached
        self._is_waiting = True
        self._reading: Sequence[_Prefix] = ()
        self._writing: Sequence[_Prefix] = ()

    def writer(self) -> asyncio.Event | None:
        """If another request is writing what this one could read: the event of its end."""
        return next((prefix.written for prefix in self._prefixes if prefix.written), None)

    def begin(self) -> tuple[CacheMark, ...]:
        """The places to mark in a request that is sent now."""
        if self._is_waiting:
            self.close()
            self._count_use()
        now = time.monotonic()
        cached = [prefix for prefix in self._prefixes if prefix.cached_until > now]
        marks, size = (cached[-1].marks, cached[-1].size) if cached else ((), 0)
        self._reading = [prefix for prefix in cached if prefix.mark in marks]
        self._writing = []
        candidates = list(self._candidates())
        for prefix in self._branches():
            is_worth = not size or prefix.size - size >= _WORTH_A_MARK
            is_wanted = prefix.waiting or (prefix in candidates and self._is_expected_again(prefix))
            if is_worth and is_wanted and (more := _added(marks, prefix.mark)):
                marks, size = more, prefix.size
                prefix.marks, prefix.written = marks, asyncio.Event()
                self._writing.append(prefix)
        return marks

    def common_mark(self) -> tuple[CacheMark, ...]:
        """In place of `begin` and `end`: the end of a prefix that many requests have had."""
        self.close()
        for prefix in self._prefixes:
            prefix.uses += 1
        common = [prefix for prefix in self._prefixes if prefix.uses >= _COMMON]
        if not common:
            return ()
        chosen = next((prefix for prefix in common if prefix.marks), common[-1])
        chosen.marks = (chosen.mark,)
        return chosen.marks

    def end(self, *, answered: bool) -> None:
        """Let the others go on. If this attempt failed, the next of them writes instead."""
        for prefix in (*self._reading, *self._writing) if answered else ():
            prefix.cached_until = time.monotonic() + LIFETIME
        for prefix in self._writing:
            assert prefix.written
            prefix.written.set()
            prefix.written = None
        self._reading = self._writing = ()

    def close(self) -> None:
        """The request no longer waits, whether it was sent or not."""
        for prefix in self._prefixes if self._is_waiting else ():
            prefix.waiting -= 1
        self._is_waiting = False

    def _branches(self) -> Iterator[_Prefix]:
        """The prefixes after which some other prompt goes another way, and the whole prompt."""
        for prefix, longer in zip(self._prefixes, [*self._prefixes[1:], None], strict=False):
            if not longer or longer.uses + longer.waiting < prefix.uses + prefix.waiting:
                yield prefix

    def _candidates(self) -> Iterator[_Prefix]:
        """The whole prompts among the branches, and those far enough apart to be worth a mark."""
        size = 0
        for prefix in self._branches():
            is_whole = prefix.was_whole or prefix is self._prefixes[-1]
            if is_whole or not size or prefix.size - size >= _WORTH_A_MARK:
                size = prefix.size
                yield prefix

    def _count_use(self) -> None:
        for prefix in self._prefixes:
            prefix.uses += 1
        for prefix in self._candidates():
            if not prefix.recurrences:
                prefix.was_whole = prefix is self._prefixes[-1]
            prefix.recurrences += 1
            self._reached[prefix.was_whole, min(prefix.recurrences, _COMMON + 1)] += 1

    def _is_expected_again(self, prefix: _Prefix) -> bool:
        """Not every reader is waiting yet: a conversation's next turn is not, nor a later judge.

        The evidence is how often a write in the same place would have been read. That two prompts
        turn out to begin alike says nothing for a mark at the end of the first.
        """
        if prefix.uses >= _COMMON:
            return True
        so_far = self._reached[prefix.was_whole, prefix.recurrences]
        again = self._reached[prefix.was_whole, prefix.recurrences + 1]
        return again >= _EVIDENCE and again > _WORTH_THE_RISK * so_far


def _added(marks: tuple[CacheMark, ...], mark: CacheMark) -> tuple[CacheMark, ...] | None:
    """The marks with one more, if there is room.

    One at a message's end can make way. One inside a text cannot: the text would be cut otherwise
    than in the entries that exist.
    """
    if len(marks) < MOST_MARKS:
        return *marks, mark
    spare = next((other for other in marks[1:-1] if other.offset is None), None)
    return (*(other for other in marks if other != spare), mark) if spare else None


class _Place(NamedTuple):
    key: int
    """A hash of everything before it."""
    mark: CacheMark
    size: int


def _places(caching: Caching, messages: list[Message]) -> Iterator[_Place]:
    """Where a prompt can be marked. Prompts that begin alike have the same places."""
    key, size = hash(caching.scope), caching.tools_size
    yield _Place(key, CacheMark(-1, None), size)
    for index, message in enumerate(messages):
        role, text = message["role"], message.get("content")
        if isinstance(text, str) and message.keys() <= {"role", "content", "images"}:
            places = _places_in_text(hash((key, role)), index, size, text)
            yield from places
            key = hash((key, role, text, dumps(message.get("images"))))
        else:
            key = hash((key, dumps(message)))
        size += _size(message)
        if "tool_calls" not in message and (text or message.get("images")):
            yield _Place(key, CacheMark(index, None), size)


@functools.lru_cache(16)  # most runs have one system prompt
def _places_in_text(key: int, index: int, size: int, text: str) -> list[_Place]:
    """Starts of lines, or else of words, so that the pieces make the same tokens as the whole."""
    places: list[_Place] = []
    start = 0
    while True:
        earliest = start + max(_PIECE, start // 32)
        found = _LINE_START.search(text, earliest, earliest + _PIECE)
        if not (found := found or _WORD_START.search(text, earliest)):
            return places
        piece, start = text[start : found.end()], found.end()
        key, size = hash((key, piece)), size + _bytes(piece)
        if not piece.isspace():
            places.append(_Place(key, CacheMark(index, start), size))


def _size(message: Message) -> int:
    text, calls = message.get("content") or "", message.get("tool_calls")
    size = _bytes(text if isinstance(text, str) else dumps(text))
    return (
        size + _IMAGE_BYTES * len(message.get("images", ())) + (len(dumps(calls)) if calls else 0)
    )


def _bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
