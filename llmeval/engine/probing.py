"""Finds out whether an endpoint's replies are slow because it queues them."""

import math
from typing import NamedTuple

FEWEST_REPLIES = 8  # in one measurement
HIGHEST = 0.75  # share of the timeout that the slowest reply may reach if a probe meets a queue
TOO_SLOW = 0.6  # share of the timeout from which a lower limit is tried


class _Level(NamedTuple):
    """The mean latency that was measured at a limit."""

    limit: int
    latency: float


class Prober:
    """Measures latency at a steady limit, tries another limit, and measures again.

    In a queue, latency follows the limit, and the lower one is kept. Otherwise the replies are slow
    by nature: the higher limit is kept, and that latency counts as normal from then on.
    """

    def __init__(self) -> None:
        self._smoothed = self._normal = math.inf
        self._before: _Level | None = None  # set while another limit is being tried
        self._patience = 1  # measurements to make before the next probe
        self._setbacks = self._answered = 0
        self._restart(0, 0)

    def _restart(self, limit: int, answered: int) -> None:
        self._limit, self._since = limit, answered
        self._count, self._total, self._slowest = 0, 0.0, 0.0

    def observe(self, latency: float, answered_before: int, answered: int, limit: int) -> None:
        """Take in a reply. Only those that were sent under the present limit are measured."""
        is_first = self._smoothed == math.inf
        self._smoothed = latency if is_first else 0.9 * self._smoothed + 0.1 * latency
        self._normal = min(self._normal, self._smoothed)
        self._answered = answered
        if limit != self._limit:  # growth or a fault has changed it, which spoils any probe
            self._before = None
            self._restart(limit, answered - 1)
        if answered_before >= self._since:
            self._count += 1
            self._total += latency
            self._slowest = max(self._slowest, latency)

    def suspects_queue(self, latency: float) -> bool:
        """Whether the limit should be left to probing."""
        return self._before is not None or latency > max(1, 4 * self._normal)

    def next_limit(self, most: int, timeout: float) -> int | None:
        """The limit to use from now on, if a measurement has just ended with a decision."""
        if self._count < max(FEWEST_REPLIES, self._limit):
            return None
        level = _Level(self._limit, self._total / self._count)
        before, self._before = self._before, None
        if before and (kept := self._better(before, level)) != level.limit:
            self._setbacks += 1
            self._patience = 2**self._setbacks
            limit = kept
        else:
            self._setbacks = 0 if before else self._setbacks
            limit = self._worth_trying(level, most, timeout)
            self._before = level if limit != level.limit else None
        self._restart(limit, self._answered)
        return limit if limit != level.limit else None

    def _better(self, one: _Level, other: _Level) -> int:
        low, high = sorted([one, other])
        # Halfway between no change and the proportional rise of a pure queue.
        if high.latency > low.latency * math.sqrt(high.limit / low.limit):
            return low.limit
        self._smoothed = self._normal = min(low.latency, high.latency)
        return high.limit

    def _worth_trying(self, level: _Level, most: int, timeout: float) -> int:
        if self._slowest > TOO_SLOW * timeout and level.latency > 2 * self._normal:
            return max(1, level.limit // 2)
        self._patience -= 1
        if self._patience > 0:
            return level.limit
        affordable = level.limit * HIGHEST * timeout / max(self._slowest, 1e-9)
        return max(level.limit, int(min(most, affordable)))
