"""The errors that llmeval explains to its user, and the helpers that word them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from llmeval.core.secrets import redact

Notify = Callable[[str], object]
"""Takes a sentence that the user should see."""


class LlmevalError(Exception):
    """The base of every error that llmeval raises on purpose.

    Its message is meant for the user, needs no traceback, and has its secrets masked.

    >>> import llmeval
    >>> try:
    ...     llmeval.run(["n_tries=0"])
    ... except llmeval.LlmevalError as error:
    ...     print(type(error).__name__)
    ConfigError
    """

    def __str__(self) -> str:
        return redact(super().__str__(), message=True)


class _OwnWording(LlmevalError):
    """An error whose message llmeval wrote itself, so that less of it needs masking.

    Text from elsewhere loses every value of .env, even an ordinary word. Here that would garble
    labels and paths, so it is done only to the exception that the message quotes.
    """

    def __str__(self) -> str:
        text = Exception.__str__(self)
        if self.__context__ and (quoted := str(self.__context__)):
            text = text.replace(quoted, redact(quoted, message=True))
        return redact(text)


class ConfigError(_OwnWording):
    """Bad configuration, data or usage. The message names the file, the key and the fix.

    >>> import llmeval
    >>> llmeval.run(["rule=most"])
    Traceback (most recent call last):
    llmeval.core.errors.ConfigError: command line: rule is "most", but must be majority, all, ...
    """


class StoreError(_OwnWording):
    """The results database cannot be read or written, as when it is damaged or the disk is full.

    >>> import llmeval, pathlib
    >>> pathlib.Path(".llmeval").mkdir()
    >>> _ = pathlib.Path(".llmeval/results.db").write_text("This is no database.")
    >>> llmeval.load_run()
    Traceback (most recent call last):
    llmeval.core.errors.StoreError: ...results.db...
    """


class UserCodeError(LlmevalError):
    """The user's own Python raised or hung. The message points at the user's line."""


Fault = Literal["request", "denied", "transient", "timeout", "limited", "unreachable", "fatal"]


class ModelError(LlmevalError):
    """A call gave no reply. An application may raise one to say how its failure should be handled.

    `fault` decides what happens next:

    - "request" or "denied": this try ends in an error.
    - "fatal": the model gets no more requests in this run.
    - any other: the call is retried, after `retry_after` seconds if that is given.

    Set `billable` if the provider may have charged for the call all the same.

    >>> ModelError("the index is being rebuilt", "transient", retry_after=2).fault
    'transient'
    """

    repeatable = True
    """False if the request must not be sent again, whatever the fault."""
    status: int | None = None
    """The HTTP status behind it, if there was one."""

    def __init__(
        self,
        message: str,
        fault: Fault = "request",
        retry_after: float | None = None,
        *,
        billable: bool = False,
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.retry_after = retry_after
        self.billable = billable


class JudgeError(LlmevalError):
    """A judge that was called from Python gave no usable verdict. That is neither pass nor fail.

    >>> import llmeval
    >>> llmeval.binary("What is 4 + 5?", "9", model=lambda call: "Who can say?")
    Traceback (most recent call last):
    llmeval.core.errors.JudgeError: ...
    """


class Stopped(_OwnWording):
    """A call was not made, because its model or the whole run has been stopped."""


WAITING = "it waits for a batch job."


class Deferred(Stopped):
    """A call has no reply yet, because it waits for a batch job."""


def shown(value: object, limit: int = 80) -> str:
    """A value as a message quotes it: on one line, escaped, and cut to `limit` characters."""
    import json

    text = redact(json.dumps(value, ensure_ascii=False, default=str))
    return text if len(text) <= limit else text[: limit - 1] + "…"


def suggest(word: object, known: Iterable[str]) -> str:
    """A sentence offering the nearest of `known`, or else listing them."""
    import difflib

    names = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(str(word).lower(), names, n=1, cutoff=0.7):
        return f'Did you mean "{names[close[0]]}"?'
    return f"Choose from: {', '.join(list(names.values())[:50])}." if names else "There are none."


def listed(names: Sequence[str], limit: int = 3) -> str:
    """`a, b and c`, or `a, b, c and 7 more`."""
    if len(names) > limit + 1:
        names = [*names[:limit], f"{len(names) - limit:,} more"]
    return " and ".join([", ".join(names[:-1]), names[-1]]) if len(names) > 1 else "".join(names)


def plural(count: int, noun: str) -> str:
    """`1 try`, `2 tries`, `1,000 cases`."""
    if count != 1:
        noun = noun[:-1] + "ies" if noun.endswith(("ry", "ly")) else noun + "s"
    return f"{count:,} {noun}"
