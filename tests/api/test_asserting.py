"""`assert_passes`, as an ordinary test uses it."""

import asyncio
import contextlib
import functools
import re
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

import llmeval


def scripted(*steps):
    """A function that returns or raises each step in turn."""
    left = list(steps)

    def check():
        if isinstance(step := left.pop(0), BaseException):
            raise step
        return step

    check.left = left
    return check


def verdict(check, *rule, **options):
    try:
        llmeval.assert_passes(check, *rule, **options)
    except AssertionError:
        return "fail"
    except llmeval.Inconclusive:
        return "inconclusive"
    return "pass"


@given(st.lists(st.sampled_from("pfae"), min_size=1, max_size=7), st.integers(1, 7))
def test_errors_count_neither_as_passes_nor_as_fails(letters, need):
    need = min(need, len(letters))
    steps = {"p": True, "f": False, "a": AssertionError(), "e": OSError()}
    check = scripted(*map(steps.get, letters))
    passes, errors = letters.count("p"), letters.count("e")
    expected = "pass" if passes >= need else "fail" if passes + errors < need else "inconclusive"
    assert verdict(check, f"{need} of {len(letters)}") == expected
    assert not check.left


@pytest.mark.parametrize(
    ("rule", "options", "tries"),
    [("all", {}, 5), ("80%", {}, 5), ("9/10", {}, 10), ("3 of 5", {"n_tries": 20}, 20)],
)
def test_number_of_tries(rule, options, tries):
    check = scripted(*[True] * 30)
    llmeval.assert_passes(check, rule, **options)
    assert 30 - len(check.left) == tries


def test_failure_shows_each_try():
    check = scripted(True, False, AssertionError("said \x1b[2J"), OSError("down"), False)
    with pytest.raises(AssertionError) as caught:
        llmeval.assert_passes(check, "3 of 5")
    assert [line.partition(" (test_asserting.py")[0] for line in str(caught.value).split("\n")] == [
        "FAIL 1/5 (needs 3)",
        "✓ try 1: pass",
        "✗ try 2: fail: returned False",
        r"✗ try 3: fail: AssertionError: said \x1b[2J",
        "! try 4: error: OSError: down",
        "✗ try 5: fail: returned False",
    ]


def test_failure_points_at_the_test():
    with pytest.raises(AssertionError) as caught:
        llmeval.assert_passes(lambda: False)
    assert [entry.name for entry in caught.traceback.filter(caught)] == [
        "test_failure_points_at_the_test"
    ]


def asserts(text="9"):
    with contextlib.nullcontext():
        for part in text.split():
            assert part == "9"


async def asserts_async(text="9"):
    await asyncio.sleep(0)
    assert text == "9"


def searches(text="8"):
    return re.search("9", text)


async def searches_async():
    return searches() or None


def falls_through():
    if searches():
        return True
    return None


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        (asserts, "pass"),
        (asserts_async, "pass"),
        (functools.partial(asserts, "9"), "pass"),
        (functools.wraps(asserts)(lambda: asserts()), "pass"),
        (lambda: asserts_async("9"), "pass"),
        (functools.partial(asserts, "8"), "fail"),
        (lambda: asserts_async("8"), "fail"),
        (lambda: pytest.fail("no"), "fail"),
        (scripted(SystemExit(0)), "inconclusive"),
    ],
)
def test_ways_to_end(check, expected):
    assert verdict(check, n_tries=1) == expected


def test_a_try_that_runs_out_of_time_is_inconclusive():
    assert verdict(lambda: asyncio.sleep(60, True), n_tries=1, timeout=0.1) == "inconclusive"


@pytest.mark.parametrize(
    "check",
    [
        lambda: re.search("9", "8"),
        lambda: re.search("9", "9"),
        lambda: None,
        lambda: "False",
        lambda: 1,
        lambda: (yield True),
        lambda: searches_async(),
        searches,
        searches_async,
        falls_through,
        functools.partial(re.search, "9", "8"),
    ],
)
def test_what_is_not_a_boolean_is_refused(check):
    with pytest.raises(llmeval.ConfigError, match="neither True nor False"):
        llmeval.assert_passes(check, "any")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"check": True}, 'Add "lambda:"'),
        ({"rule": "6 of 5"}, 'rule is "6 of 5"'),
        ({"rule": 3}, 'rule is "3"'),
        ({"n_tries": 0}, "n_tries is 0"),
        ({"concurrency": 0}, "concurrency is 0"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(llmeval.ConfigError, match=message):
        llmeval.assert_passes(**{"check": lambda: True} | arguments)


def test_tries_overlap_on_request():
    together = threading.Barrier(5, timeout=10)
    assert verdict(lambda: together.wait() >= 0, "all", concurrency=5) == "pass"


def test_async_form_stays_on_the_callers_loop():
    async def main():
        loop = asyncio.get_running_loop()

        async def check():
            return asyncio.get_running_loop() is loop

        await llmeval.assert_passes_async(check, "all")
        return verdict(check)

    assert asyncio.run(main()) == "fail"


@pytest.mark.parametrize("timeout", [0, "5", None])
def test_a_timeout_must_be_seconds(timeout):
    with pytest.raises(llmeval.ConfigError, match="must be a number of seconds"):
        llmeval.assert_passes(lambda: True, timeout=timeout)
