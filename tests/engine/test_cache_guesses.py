"""What wrong guesses about a loop's next step can cost, by the server's own bill."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.helpers.simulated_loops import DOCUMENT, RESULT, billed

# Stretches of tries with the same number of steps, since those mislead the most.
STRETCHES = st.lists(st.tuples(st.integers(1, 4), st.integers(1, 12)), min_size=1, max_size=6)
CONCURRENCY = st.sampled_from([1, 2, 8, "auto"])


def lost(server):
    """What the prompts cost beyond their price without a cache, in tokens."""
    return (server.share_of_list_price - 1) * server.stats["prompt"]


def tokens(steps):
    """Those of a loop's longest prompt, with room for what a call and its result are wrapped in."""
    return (DOCUMENT + (steps - 1) * (RESULT + 200)) / 4


@settings(max_examples=60)
@given(STRETCHES, CONCURRENCY, st.integers(0, 9), st.sampled_from([0, 1, 5]))
@example([(2, 4), (1, 60)], 8, 0, 0)
@example([(2, 40), (1, 60)], "auto", 0, 0)
def test_no_run_loses_more_than_one_prompts_price(stretches, concurrency, seed, tool_time):
    lengths = [steps for steps, count in stretches for _ in range(count)]
    assert lost(billed(lengths, concurrency, seed, tool_time)) <= tokens(max(lengths))


@settings(max_examples=20)
@given(st.integers(2, 4), st.integers(0, 40), st.integers(0, 9))
@example(2, 40, 0)
def test_guesses_end_soon_after_the_loops_do(steps, looping, seed):
    assert billed([steps] * looping + [1] * 40, 1, seed).unread <= 8 * tokens(1)


def test_guesses_start_again_when_the_loops_do():
    assert billed([2] * 30 + [1] * 15 + [2] * 30, 1).stats["read"] >= 50 * tokens(1)


def test_bad_luck_with_the_first_guess_does_not_end_caching():
    server = billed([2] * 4 + [1] + [2] * 40, 1)
    assert server.unread == tokens(1) and server.share_of_list_price < 0.8


@pytest.mark.parametrize("lengths, most", [([2], 0.75), ([5], 0.45), ([1, 2, 5, 3], 0.62)])
def test_loops_keep_their_savings(lengths, most):
    assert billed((lengths * 100)[:100], 1, tool_time=1).share_of_list_price < most
