"""What prompt caching has done in a run so far, from which it is judged whether a write will pay.

Reading a cached prefix costs about a tenth of its price, and writing it a quarter more than its
price.
"""

from collections import Counter
from typing import NamedTuple

from llmeval.core.types import Usage

COMMON = 8  # uses after which a prefix is expected to be used again in any case

_WRITE_PREMIUM, _READ_DISCOUNT = 0.25, 0.9  # as shares of the price of an uncached token
_LEAST_EVIDENCE = 3  # prefixes that were used again, before that is expected of others
_MOST_IN_A_ROW = 8  # uses that no other followed, after which none is expected
_MISSES_PER_HIT = 3  # up to which marks pay


class Use(NamedTuple):
    """A kind of occasion on which a prefix is sent."""

    kind: tuple[int, bool | None] | None
    """If the prefix was first a whole prompt: its step in a loop, and its `Request.continued`."""
    number: int
    """1 for the first request with this prefix, and so on."""


class History:
    """How often the prefixes of one `Caching.scope` came again, and were then found cached."""

    def __init__(self) -> None:
        self._announced, self._answered = Counter[Use](), Counter[Use]()
        self._since_followed = Counter[Use]()  # answers since such a use last led to another
        self._hits = self._misses = 0

    def announce(self, use: Use) -> None:
        if use.number <= COMMON:
            self._announced[use] += 1
            self._since_followed[Use(use.kind, use.number - 1)] = 0

    def answer(self, use: Use) -> None:
        if use.number < COMMON:
            self._answered[use] += 1
            self._since_followed[use] += 1

    def expects_another(self, use: Use) -> bool:
        """Whether most such uses, and one of the latest, were followed by another."""
        if use.number >= COMMON:
            return True
        if self._since_followed[use] >= _MOST_IN_A_ROW:
            return False
        again = self._announced[Use(use.kind, use.number + 1)]
        return again >= _LEAST_EVIDENCE and 2 * again > self._answered[use]

    def note_repeat(self, usage: Usage) -> None:
        """Count a request that marked only what had been written before."""
        if usage.cache_read_tokens:
            self._hits += 1
        elif usage.cache_write_tokens:
            self._misses += 1

    @property
    def is_hopeless(self) -> bool:
        """Whether entries are lost before they are read, as behind some gateways or a low `rpm`."""
        return self._misses >= _MISSES_PER_HIT * (self._hits + 1)


class Savings:
    """What caching has saved in the whole run, with what unanswered requests will add or take."""

    def __init__(self) -> None:
        self._dollars = 0.0

    def add(self, token_price: float, read: float, written: float) -> float:
        """Count tokens that are read and written, and return what they save."""
        saved = (read * _READ_DISCOUNT - written * _WRITE_PREMIUM) * token_price
        self._dollars += saved
        return saved

    def take_back(self, saved: float) -> None:
        self._dollars -= saved

    def allow_a_guess(self, prompt_price: float) -> bool:
        """Guesses are paid for out of the savings, and may overdraw them by one prompt's price.

        Without that much, a run in which no read is ever certain could not begin to save.
        """
        return self._dollars - prompt_price * _WRITE_PREMIUM > -prompt_price
