"""`concurrency: auto` against simulated servers, on a simulated clock."""

import asyncio
import random
from collections import Counter

import pytest

from llmeval.core.errors import ModelError
from llmeval.engine.rate_limiter import RateLimiter
from tests.helpers.simulated import SimulatedLoop

TIMEOUT = 300


def simulate(durations, slots=10**6, jitter=0.0, seed=0):
    """The most requests that were in flight, and how many timed out, with `slots` to serve them."""
    limiter, seen, chance = RateLimiter(None, None), Counter(), random.Random(seed)
    server = asyncio.Semaphore(slots)

    async def request(duration):
        await limiter.enter()
        seen["now"] += 1
        seen["peak"] = max(seen["peak"], seen["now"])
        started, before = asyncio.get_running_loop().time(), limiter.answered
        try:
            async with asyncio.timeout(TIMEOUT), server:
                await asyncio.sleep(duration * chance.uniform(1 - jitter, 1 + jitter))
            limiter.succeeded(asyncio.get_running_loop().time() - started, before, TIMEOUT)
        except TimeoutError:
            seen["timeouts"] += 1
            limiter.failed(ModelError("late", "timeout"), 0)
        seen["now"] -= 1
        limiter.leave()

    async def run():
        await asyncio.gather(*map(request, durations))

    with asyncio.Runner(loop_factory=SimulatedLoop) as runner:
        runner.run(run())
    return seen["peak"], seen["timeouts"]


@pytest.mark.parametrize("jitter", [0, 0.3])
@pytest.mark.parametrize("quick", [0, 3, 30])
@pytest.mark.parametrize("seconds", [5, 40, 105])
def test_it_grows_when_replies_are_slow_by_nature(seconds, quick, jitter):
    for seed in range(3):
        peak, timeouts = simulate([0.05] * quick + [seconds] * 1500, jitter=jitter, seed=seed)
        assert (peak >= 128, timeouts) == (True, 0), peak


@pytest.mark.parametrize("jitter", [0, 0.5])
@pytest.mark.parametrize("quick", [0, 3])
@pytest.mark.parametrize(("slots", "seconds"), [(1, 2), (1, 12), (4, 30), (9, 105), (32, 60)])
def test_a_server_that_queues_is_not_flooded_into_timeouts(slots, seconds, quick, jitter):
    for seed in range(3):
        assert simulate([0.05] * quick + [seconds] * 1000, slots, jitter, seed)[1] == 0


def test_a_queue_is_kept_short_even_when_the_timeout_is_far_off():
    assert simulate([0.5] * 2000, slots=1)[0] <= 64
