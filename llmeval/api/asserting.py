"""Lets an ordinary test assert that a function passes often enough, such as 3 times of 5."""

import asyncio
import dis
import functools
import inspect
import itertools
import re
import sys
import textwrap
from collections.abc import Awaitable, Callable
from types import CodeType
from typing import ParamSpec

from llmeval import usercode
from llmeval.api.blocking import blocking
from llmeval.core.errors import ConfigError, LlmevalError, shown
from llmeval.core.rules import Rule
from llmeval.core.secrets import redact
from llmeval.core.settings import MAX_TRIES
from llmeval.core.types import Status

P = ParamSpec("P")
CheckFunction = Callable[[], bool | Awaitable[bool | None] | None]

_TRIES = 5
_MOST_SHOWN = 50


class Inconclusive(LlmevalError):
    """Raised by `assert_passes` when so many tries ended in errors that the verdict is open.

    It is no AssertionError, so that an outage can be told from a failure.

    >>> import llmeval
    >>> def check():
    ...     raise OSError("the server is down")
    >>> llmeval.assert_passes(check, "3 of 5")
    Traceback (most recent call last):
    llmeval.api.asserting.Inconclusive: INCONCLUSIVE 0/5 (needs 3)...
    """


async def assert_passes_async(
    check: CheckFunction,
    rule: str = "majority",
    *,
    n_tries: int | None = None,
    concurrency: int = 1,
    timeout: float = 300,
) -> None:
    """Call `check`, which may be async, several times, and assert that it meets `rule`.

    A try passes by returning True, or by reaching the end of a function that returns nothing. It
    fails by returning False or failing an assertion. Any other exception, or taking more than
    `timeout` seconds, is an error. `n_tries` is by default the rule's second number, or else 5.

    Raises AssertionError if too many tries fail, Inconclusive if errors leave that open, and
    ConfigError if `check` returns anything else. In async code, await `assert_passes_async`.

    >>> import llmeval
    >>> def check():
    ...     return "9" in llmeval.ask("What is 4 + 5?", model="openai/gpt-6-luna").text
    >>> llmeval.assert_passes(check, "3 of 5")
    """
    __tracebackhide__ = True
    if not callable(check):
        raise ConfigError(f'assert_passes needs a function, not {shown(check)}. Add "lambda:".')
    if n_tries is None:
        whole = re.search(r"(?:/|of)\s*(\d{1,9})\s*$", str(rule).lower())
        n_tries = int(whole[1]) if whole else _TRIES
    for name, count in ("n_tries", n_tries), ("concurrency", concurrency):
        if type(count) is not int or not 1 <= count <= MAX_TRIES:
            raise ConfigError(f"{name} is {shown(count)}, but must be from 1 to {MAX_TRIES:,}.")
    if type(timeout) not in (int, float) or not timeout > 0:
        raise ConfigError(f"timeout is {shown(timeout)}, but must be a number of seconds above 0.")
    needed = Rule.parse(str(rule), n_tries)
    tries: dict[int, tuple[Status, str]] = {}
    numbers = iter(range(1, n_tries + 1))

    async def work() -> None:
        usercode.ADVICE.set("")  # there is no run to resume
        for number in numbers:
            tries[number] = await _attempt(check, timeout)

    workers = [asyncio.create_task(work()) for _ in range(concurrency)]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
    statuses = [status for status, _ in tries.values()]
    verdict = needed.verdict(statuses.count("pass"), statuses.count("fail"))
    if verdict != "pass":
        head = f"{verdict.upper()} {statuses.count('pass')}/{n_tries} (needs {needed.need})"
        raise (AssertionError if verdict == "fail" else Inconclusive)(_explained(head, tries))


def _without_traceback(function: Callable[P, None]) -> Callable[P, None]:
    """Wrap `function` so that pytest shows the test's own line, and not llmeval's traceback."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> None:
        __tracebackhide__ = True
        try:
            function(*args, **kwargs)
        except (AssertionError, LlmevalError) as error:
            raise error.with_traceback(None) from None

    return call


assert_passes = _without_traceback(blocking(assert_passes_async))


async def _attempt(check: CheckFunction, timeout: float) -> tuple[Status, str]:
    codes = [_code_of(check)]

    def call(_: None) -> object:
        result = check()
        codes.append(getattr(result, "cr_code", None))  # as in `lambda: async_check(case)`
        return result

    try:
        result = await usercode.call(call, None, timeout, "The function given to assert_passes")
    except LlmevalError as error:
        pytest = sys.modules.get("pytest")
        failures = (AssertionError, pytest.fail.Exception) if pytest else AssertionError
        return "fail" if isinstance(error.__context__, failures) else "error", str(error)
    if result is True or (result is None and any(map(_returns_nothing, codes))):
        return "pass", ""
    if result is False:
        return "fail", "returned False"
    raise ConfigError(
        f"assert_passes: the function returned {shown(repr(result))}, which is neither True nor "
        'False. Return a comparison or "bool(...)", or pass a "def" that asserts and returns '
        "nothing."
    )


def _code_of(check: Callable[..., object]) -> CodeType | None:
    check = inspect.unwrap(check)
    if isinstance(check, functools.partial):
        return _code_of(check.func)
    return getattr(check, "__code__", None)


def _returns_nothing(code: CodeType | None) -> bool:
    """Whether a function can only ever return None, as one that consists of asserts does.

    Only then is None a pass. From any other, it may be a search that found nothing.
    """
    if not isinstance(code, CodeType) or code.co_name == "<lambda>":
        return False
    for before, step in itertools.pairwise(dis.get_instructions(code)):
        if step.opname == "RETURN_CONST" and step.argval is not None:
            return False
        plain = before.opname == "LOAD_CONST" and before.argval is None and not step.is_jump_target
        if step.opname == "RETURN_VALUE" and not plain:
            return False
    return True


def _explained(head: str, tries: dict[int, tuple[Status, str]]) -> str:
    from llmeval.reports.details import MARKS
    from llmeval.reports.wording import inert, shortened, visible

    failures_first = sorted(tries, key=lambda number: (tries[number][0] == "pass", number))
    lines = [head]
    for number in sorted(failures_first[:_MOST_SHOWN]):
        status, reason = tries[number]
        reason = textwrap.indent(visible(shortened(reason, 600), keep="\n"), "    ").lstrip()
        outcome = f"{status}: {reason}" if reason else status
        lines.append(f"{MARKS[status]} try {number}: {outcome}")
    if len(tries) > _MOST_SHOWN:
        lines.append(f"and {len(tries) - _MOST_SHOWN:,} more")
    return inert(redact("\n".join(lines)))
