"""Reads a verdict that is not quite JSON, or that follows some prose."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

from llmeval.core import jsontext

_EXPLANATIONS = ("explanation", "reasoning")
_OBJECT = re.compile(r'\{\s*"')
_MOST_OBJECTS = 50  # each is parsed, so a reply that is full of braces would be slow
# \f and \t are left out, since in text with a bad escape they start \frac and \times.
_ESCAPE = re.compile(r'(\\["\\/n]|\\u[0-9a-fA-F]{4})|\\')
_NOISE = re.compile(r"\\[nrt]|[^\w:=]")


def untidy_verdict(reply: str, keys: Collection[str], task: str) -> Any:
    """The object that a judge's reply ends in, if that is surely its own verdict; or else None.

    It is not if the prose before it has one of the verdict's `keys`, which may be a second verdict,
    or if the `task` holds the same verdict, which the judge may only be quoting. Prose after it may
    take it back.
    """
    text = reply.rstrip().rstrip("`~")
    for start in islice(_OBJECT.finditer(text), _MOST_OBJECTS):
        escaped = _ESCAPE.sub(lambda match: match[1] or "\\\\", text[start.start() :])
        try:
            data = jsontext.loads(escaped, raw_breaks=True)
        except ValueError:
            continue
        prose, material = _squeezed(text[: start.start()]), _squeezed(task)
        has_another = any(f"{_squeezed(key)}:" in prose for key in keys if key != "explanation")
        claims = _claims({key: data[key] for key in keys if key in data})
        is_quoted = all(_squeezed(claim) in material for claim in claims)
        return None if has_another or is_quoted else data
    return None


def _claims(data: dict[str, Any]) -> Iterator[str]:
    """Such as `passed:True`, for all that a verdict says but its explanations."""
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _claims({k: v for k, v in value.items() if k == "score"})
        elif key not in _EXPLANATIONS:
            yield f"{key}:{value:g}" if isinstance(value, float) else f"{key}:{value}"


def _squeezed(text: str) -> str:
    """Without what a quotation may change: case, spaces, quotes and escapes."""
    return _NOISE.sub("", text).replace("=", ":").casefold()
