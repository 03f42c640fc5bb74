"""Decides how many requests one endpoint has in flight, and learns its limit."""

import asyncio
import math
import time
from collections import deque

from llmeval.core.errors import ModelError
from llmeval.engine.probing import Prober

START = 8  # requests in flight with `concurrency: auto`, at first
MOST = 256  # and at most
GROWTH = 3  # slots added by each reply until the first refusal: fourfold in one round trip
SETTLED = 5  # after a 429, the limit stays for this many retry pauses, as growing risks another


class RateLimiter:
    """Admits requests in order, never more than `ceiling` at once; with None, finds the limit.

    The limit grows with each reply while the endpoint keeps up. A 429 lowers it to the number
    that the endpoint is evidently serving, and if that is none, everything waits. Slow replies
    may or may not mean a queue, so a `Prober` finds out.
    """

    def __init__(self, ceiling: int | None, rpm: float | None) -> None:
        self.limit: float = ceiling or START
        self.answered = 0
        self._ceiling, self._auto = ceiling or MOST, ceiling is None
        self._spacing = 60 / rpm if rpm else 0
        self._growth: float = GROWTH
        self._safe = math.inf  # below this limit, growth is quick
        self._in_flight = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._closed_until = self._settled_until = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._prober = Prober()

    def tighten(self, ceiling: int | None, rpm: float | None) -> None:
        """Apply further limits, where they are stricter. Variants may share an endpoint."""
        self._ceiling = min(self._ceiling, ceiling or self._ceiling)
        self.limit = min(self.limit, self._ceiling)
        self._spacing = max(self._spacing, 60 / rpm if rpm else 0)

    async def enter(self) -> None:
        """Wait for a slot. Call `leave` afterwards."""
        if self._in_flight < int(self.limit) and not (self._waiting or self._closed_until):
            self._take()
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        self._in_flight -= 1
        self._admit()

    def _take(self) -> None:
        self._in_flight += 1
        if self._spacing:
            self._closed_until = max(self._closed_until, time.monotonic()) + self._spacing

    def _admit(self) -> None:
        while self._waiting and self._in_flight < int(self.limit):
            if self._closed_until:
                if (wait := self._closed_until - time.monotonic()) > 0:
                    self._timer = self._timer or asyncio.get_running_loop().call_later(
                        wait, self._reopen
                    )
                    return
                self._closed_until = 0
            if not (turn := self._waiting.popleft()).done():
                self._take()
                turn.set_result(None)

    def _reopen(self) -> None:
        self._timer = None
        self._admit()

    def flush(self) -> None:
        """Raise `Flushed` in every waiting `enter`, so its caller can see if it must stop."""
        waiting, self._waiting = self._waiting, deque()
        for turn in waiting:
            if not turn.done():
                turn.set_exception(Flushed())

    def succeeded(self, latency: float, answered_before: int, timeout: float) -> None:
        """Learn from a reply, before `leave`. `answered_before` is `answered` when it was sent."""
        self.answered += 1
        is_wanted = bool(self._waiting) and time.monotonic() > self._settled_until
        ceiling = self._ceiling if is_wanted else self.limit
        may_grow = True
        if self._auto:
            prober = self._prober
            prober.observe(latency, answered_before, self.answered, int(self.limit))
            # By Little's law, this is how long a request sent now would take in a queue.
            expected = self.limit * latency / (self.answered - answered_before)
            may_grow = expected <= timeout / 3 and not prober.suspects_queue(latency)
            most = self.limit * 2 if self.limit < self._safe else self.limit + 1
            if limit := prober.next_limit(int(min(most, ceiling)), timeout):
                self.limit, may_grow = min(limit, self._ceiling), False
        if may_grow and self.limit < ceiling:
            step = self._growth if self.limit < self._safe else 1 / self.limit
            self.limit = min(ceiling, self.limit + step)

    def failed(self, error: ModelError, pause: float) -> None:
        """Learn from a fault, before `leave`. `pause` is how long its request will wait."""
        if error.fault == "timeout" and self._auto:
            self.limit = self._safe = max(1, min(self.limit, self._in_flight) // 2)
        elif error.fault == "limited":
            others = self._in_flight - 1
            self.limit = self._safe = max(1, min(self.limit, others))
            self._growth = 1
            self._settled_until = time.monotonic() + (SETTLED * pause if others else 0)
            if not others:
                self._closed_until = max(self._closed_until, time.monotonic() + pause)
                self._safe = math.inf  # a limit on rate says nothing of how many may be in flight


class Flushed(Exception):
    """Raised by `RateLimiter.enter` instead of giving a slot."""
