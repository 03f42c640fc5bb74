"""Decides which prefixes of prompts a provider should cache, and who writes each one first.

A write costs extra, so a prefix is marked only for one of two reasons:

- A read is known to follow: a request with the prefix is waiting, or the conversation goes on.
- The run's `History` says that one is likely, and its `Savings` allow that guess.

An entry can be read only once its writer has been answered, so the other requests wait for that.
"""

import asyncio
import time
from collections import OrderedDict, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from llmeval.core.types import Usage
from llmeval.engine.cache_history import COMMON, History, Savings, Use
from llmeval.engine.cache_places import cacheable_places, can_be_cached
from llmeval.models.base import CacheMark, Caching, Request

LIFETIME = 270  # seconds after its last use; the shortest that a provider promises is 300
MOST_MARKS = 4  # in one request

_WORTH_A_MARK = 4000  # bytes beyond the mark before it
_BYTES_PER_TOKEN = 4  # about, until the provider has counted them
_REMEMBERED = 50_000  # prefixes
_COMMON_IN_BATCH = 50  # uses after which more are expected, although none is waiting


@dataclass(slots=True, eq=False)
class _Prefix:
    """The start of some prompts, up to `mark`."""

    mark: CacheMark
    size: int
    requests: int = 0
    """Those that begin so."""
    waiting: int = 0
    """Those of them that have not been sent."""
    last_use: Use | None = None
    """It counts only the requests in which this was one of the `_candidates`."""
    marks: tuple[CacheMark, ...] = ()
    """Its writer's, up to here. Readers repeat them."""
    cached_until: float = 0
    written: asyncio.Event | None = None
    """Exists while a request is writing it."""


class PromptCache:
    """What one run knows of its providers' caches."""

    def __init__(self) -> None:
        self._prefixes = OrderedDict[int, _Prefix]()
        self._histories = defaultdict[str, History](History)
        self._savings = Savings()

    def ticket(self, caching: Caching | None, request: Request) -> "Ticket | None":
        """Announce a request. None if it cannot be cached."""
        if not (caching and can_be_cached(caching, request.messages)):
            return None
        prefixes = []
        for key, mark, size in cacheable_places(caching, request.messages):
            prefix = self._prefixes.pop(key, None) or _Prefix(mark, size)
            self._prefixes[key] = prefix
            prefixes.append(prefix)
        while len(self._prefixes) > _REMEMBERED:
            self._prefixes.popitem(last=False)
        history = self._histories[caching.scope]
        return Ticket(request, prefixes, history, self._savings, caching.token_price)


class Ticket:
    """The prefixes that one request reads and writes. Each attempt calls `begin`, then `end`."""

    def __init__(
        self,
        request: Request,
        prefixes: Sequence[_Prefix],
        history: History,
        savings: Savings,
        token_price: float,
    ) -> None:
        self._prefixes, self._continued = prefixes, request.continued
        self._history, self._savings, self._token_price = history, savings, token_price
        self._is_waiting = True
        self._reading: Sequence[_Prefix] = ()
        self._writing: Sequence[_Prefix] = ()
        for prefix in prefixes:
            prefix.requests += 1
            prefix.waiting += 1
        step = sum(message["role"] == "assistant" for message in request.messages)
        self._uses = [self._count_use(prefix, step) for prefix in list(self._candidates())]
        self._expected_saving = 0.0
        if cached := self._cached():
            self._expect(read=cached[-1].size)

    def writer(self) -> asyncio.Event | None:
        """If another request is writing what this one could read: the event of its end."""
        return next((prefix.written for prefix in self._prefixes if prefix.written), None)

    def begin(self) -> tuple[CacheMark, ...]:
        """The places to mark in a request that is sent now."""
        self.close()
        if self._history.is_hopeless:
            return ()
        cached = self._cached()
        marks, read = (cached[-1].marks, cached[-1].size) if cached else ((), 0)
        self._reading = [prefix for prefix in cached if prefix.mark in marks]
        self._writing, size = [], read
        self._expect(read=read)
        guesses = self._guesses()
        for prefix in self._branches():
            is_worth = not size or prefix.size - size >= _WORTH_A_MARK
            is_wanted = self._will_be_read(prefix) or prefix in guesses
            if is_worth and is_wanted and (more := _added(marks, prefix.mark)):
                marks, size = more, prefix.size
                prefix.marks, prefix.written = marks, asyncio.Event()
                self._writing.append(prefix)
        self._expect(read=read, written=size - read)
        return marks

    def end(self, *, answered: bool, usage: Usage | None) -> None:
        """Let the others go on. If this attempt failed, the next of them writes instead."""
        self._expect()
        if usage:
            self._savings.add(self._token_price, usage.cache_read_tokens, usage.cache_write_tokens)
        marked = [*self._reading, *self._writing]
        if usage and marked and marked[-1].cached_until:
            self._history.note_repeat(usage)
        if answered:
            for prefix in marked:
                prefix.cached_until = time.monotonic() + LIFETIME
            for use in self._uses:
                self._history.answer(use)
        for prefix in self._writing:
            assert prefix.written
            prefix.written.set()
            prefix.written = None
        self._reading = self._writing = ()

    def marks_in_batch(self) -> tuple[CacheMark, ...]:
        """In place of `begin` and `end`. A job runs its requests in any order, so several may
        write a prefix before any reads it. Only one that many share is marked.
        """
        chosen = next((prefix for prefix in self._prefixes if prefix.marks), None)
        common = [
            prefix
            for prefix in self._prefixes
            if prefix.waiting >= COMMON or prefix.requests >= _COMMON_IN_BATCH
        ]
        self.close()
        if not chosen and common:
            chosen = common[-1]
            chosen.marks = (chosen.mark,)
        return chosen.marks if chosen else ()

    def close(self) -> None:
        """The request no longer waits, whether it was sent or not."""
        if self._is_waiting:
            for prefix in self._prefixes:
                prefix.waiting -= 1
        self._is_waiting = False
        self._expect()

    def _cached(self) -> list[_Prefix]:
        now = time.monotonic()
        return [prefix for prefix in self._prefixes if prefix.cached_until > now]

    def _expect(self, *, read: int = 0, written: int = 0) -> None:
        """Count so many bytes in the savings, in place of those that were expected before."""
        self._savings.take_back(self._expected_saving)
        tokens = read / _BYTES_PER_TOKEN, written / _BYTES_PER_TOKEN
        self._expected_saving = self._savings.add(self._token_price, *tokens)

    def _will_be_read(self, prefix: _Prefix) -> bool:
        return bool(prefix.waiting or self._continued)

    def _guesses(self) -> list[_Prefix]:
        """The prefixes that are likely to be read by a request that does not exist yet."""
        size = self._prefixes[-1].size if self._prefixes else 0
        if not self._savings.allow_a_guess(size / _BYTES_PER_TOKEN * self._token_price):
            return []
        return [
            prefix
            for prefix in self._candidates()
            if prefix.last_use and self._history.expects_another(prefix.last_use)
        ]

    def _branches(self) -> Iterator[_Prefix]:
        """The prefixes after which some other prompt goes another way, and the whole prompt."""
        for prefix, longer in zip(self._prefixes, [*self._prefixes[1:], None], strict=False):
            if not longer or longer.requests < prefix.requests:
                yield prefix

    def _candidates(self) -> Iterator[_Prefix]:
        """The whole prompts among the branches, and those far enough apart to be worth a mark."""
        size = 0
        for prefix in self._branches():
            was_whole = prefix.last_use is not None and prefix.last_use.kind is not None
            is_whole = was_whole or prefix is self._prefixes[-1]
            if is_whole or not size or prefix.size - size >= _WORTH_A_MARK:
                size = prefix.size
                yield prefix

    def _count_use(self, prefix: _Prefix, step: int) -> Use:
        """That two prompts turn out to begin alike says nothing for a mark at the first one's end.
        So whole prompts are counted apart from other prefixes.
        """
        if prefix.last_use:
            use = Use(prefix.last_use.kind, prefix.last_use.number + 1)
        else:
            use = Use((step, self._continued) if prefix is self._prefixes[-1] else None, 1)
        prefix.last_use = use
        self._history.announce(use)
        return use


def _added(marks: tuple[CacheMark, ...], mark: CacheMark) -> tuple[CacheMark, ...] | None:
    """The marks with one more, if there is room.

    One at a message's end can make way. One inside a text cannot: the text would be cut otherwise
    than in the entries that exist.
    """
    if len(marks) < MOST_MARKS:
        return *marks, mark
    spare = next((other for other in marks[1:-1] if other.offset is None), None)
    return (*(other for other in marks if other != spare), mark) if spare else None
