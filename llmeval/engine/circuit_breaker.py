"""Tells from a model's faults when asking it again has become pointless."""

import asyncio
import time
from collections import Counter

from llmeval.core.errors import ModelError
from llmeval.core.jsontext import digest
from llmeval.engine.rate_limiter import RateLimiter
from llmeval.models import Request

LONGEST_WAIT = 120  # seconds of Retry-After that a run sits out
HOPELESS = 20  # calls in a row that use up their retries before a model is stopped
REFUSED = 100  # identical refusals that stop a variant which has never had a reply
DENIED = 20  # different prompts that are denied before such a variant is stopped

# Seconds of nothing but this fault that end a model.
_PATIENCE = {"unreachable": 30, "transient": 120, "limited": 300}
_NEVER_REACHED = 3
_TIMEOUTS = 3.5  # more than one call can have by itself


class CircuitBreaker:
    """Stops one model, for all the variants that use it, when its faults show no sign of ending."""

    def __init__(self, name: str, limiter: RateLimiter) -> None:
        self.name, self.limiter = name, limiter
        self.answered = 0
        self.cause: str | None = None
        self.stopped = asyncio.Event()
        self._hopeless = 0
        self._failing_since: float | None = None
        self._last_answer = 0.0

    def succeeded(self) -> None:
        self.answered += 1
        self._hopeless, self._failing_since, self._last_answer = 0, None, time.monotonic()

    def failed(self, error: ModelError, started: float, timeout: float) -> str | None:
        """Take note of an attempt that began at `started`. Returns any reason to stop."""
        if error.fault in ("request", "denied"):
            self._failing_since = None
            return None
        if error.fault == "fatal":
            return str(error)
        if (error.retry_after or 0) > LONGEST_WAIT:
            return f"{error} It asks for a wait of {error.retry_after:,.0f} seconds."
        self._failing_since = self._failing_since or max(started, self._last_answer)
        patience = _PATIENCE.get(error.fault, _TIMEOUTS * timeout)
        if error.fault == "unreachable" and not self.answered:
            patience = _NEVER_REACHED
        return str(error) if time.monotonic() - self._failing_since > patience else None

    def gave_up(self, error: ModelError, answered_before: int) -> str | None:
        """Take note of a call that used up its retries. Returns any reason to stop."""
        self._hopeless += self.answered == answered_before
        return str(error) if self._hopeless >= HOPELESS else None

    def stop(self, cause: str) -> None:
        """Wake every call that waits for this model, to find that it may not be made."""
        self.cause = self.cause or cause
        self.stopped.set()
        self.limiter.flush()


class Refusals:
    """Tells a variant whose every request is refused from one with a few bad cases."""

    def __init__(self) -> None:
        self.cause: str | None = None
        self._answered = False
        self._messages = Counter[str]()
        self._denied: set[str] = set()

    def succeeded(self) -> None:
        self._answered, self.cause = True, None
        self._denied.clear()

    def failed(self, error: ModelError, request: Request) -> None:
        """Take note of a fault, and set `cause` if the variant should stop."""
        if error.fault == "denied":  # a key that is revoked midway is denied from then on
            self._denied.add(digest((request.messages, request.case and request.case.key)))
            if len(self._denied) >= (REFUSED if self._answered else DENIED):
                advice = " Check the API key and the firewall." if "HTTP 403" in str(error) else ""
                self.cause = self.cause or f"{error}{advice}"
        elif error.fault == "request" and not self._answered:
            self._messages[str(error)] += 1
            if self._messages[str(error)] >= REFUSED:
                self.cause = self.cause or str(error)
