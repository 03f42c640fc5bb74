"""How long a call waits before its next attempt."""

import random

from llmeval.core.errors import ModelError
from llmeval.engine.circuit_breaker import LONGEST_WAIT

_BACKOFF = {"limited": (0.5, 20), "timeout": (0, 0)}  # first and longest wait, in seconds


def pause(error: ModelError, attempts: int) -> float:
    """Seconds before the next attempt: doubling, jittered, and never less than Retry-After."""
    first, longest = _BACKOFF.get(error.fault, (0.1, 5))
    backoff = min(longest, first * 2 ** max(0, attempts - 1)) * random.uniform(0.5, 1)
    return float(max(backoff, min(error.retry_after or 0, LONGEST_WAIT)))
