"""Concurrency and rate limits, from the public API to the server, on a simulated clock."""

from itertools import pairwise

import pytest

from tests.helpers.simulated import simulated_run
from tests.helpers.standin import Standin, error


def arrivals(server):
    return [asked.at for asked in server.requests]


def test_concurrency_is_a_ceiling_that_all_variants_share():
    server = Standin(latency=1)
    assert simulated_run(server, 12, concurrency=4, models=["openai/a", "openai/b"])
    assert server.stats["peak"] == 4


def test_auto_finds_the_capacity_and_loses_nothing():
    server = Standin(latency=0.2, jitter=0.5, capacity=40)
    assert simulated_run(server, 400, retries=1)
    assert server.stats["peak"] == 40
    assert server.stats["limited"] < 100


def test_a_rate_limit_loses_nothing_and_is_not_hammered():
    server = Standin(rps=20)
    assert simulated_run(server, 70)
    assert 0 < server.stats["limited"] < 100


def test_retry_after_is_honoured_by_the_whole_endpoint():
    def script(asked):
        is_early = asked.at < server.requests[0].at + 30
        return error(429, headers={"retry-after": "30"}) if is_early else None

    server = Standin(latency=0.05)
    server.script = script
    assert simulated_run(server, 30, concurrency=4)
    assert len(server.requests) == 34


def test_a_timeout_is_retried():
    server = Standin(latency=500)
    assert simulated_run(server, 1, timeout=60, retries=1).verdict == "inconclusive"
    assert len(server.requests) == 2


def test_rpm_spaces_requests():
    server = Standin()
    assert simulated_run(server, 6, rpm=6)
    gaps = [later - earlier for earlier, later in pairwise(arrivals(server))]
    assert gaps == pytest.approx([10] * 5, rel=0.01)


def test_a_server_that_queues_is_not_flooded_into_timeouts():
    server = Standin(latency=0.04)
    server.slots = 1
    assert simulated_run(server, 120, timeout=1.5, retries=0)


def test_a_slow_server_without_a_limit_is_not_throttled():
    server = Standin(latency=0.4)
    assert simulated_run(server, 40, timeout=1)
    last = arrivals(server)[-16:]
    assert max(sum(start <= at < start + 0.39 for at in last) for start in last) >= 7
