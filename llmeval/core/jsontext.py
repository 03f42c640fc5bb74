"""Writes, hashes and reads JSON, including the JSON in a model's reply."""

import functools
import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

import msgspec

DIGEST_LENGTH = 24


def _plain(value: Any, strict: bool = False) -> Any:
    """JSON's form of an object that it has no type for, such as a NumPy or Pydantic value."""
    for method in ("model_dump", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    if strict and not isinstance(value, str):
        raise TypeError(f"a {type(value).__name__} is neither text nor data")
    return str(value)


_encode = msgspec.json.Encoder(enc_hook=_plain).encode
_encode_sorted = msgspec.json.Encoder(enc_hook=_plain, order="deterministic").encode
_OPENING_FENCE = re.compile(r"\s*(`{3,}|~{3,})[^`\n]*\n")


def plain(value: Any, *, strict: bool = False) -> Any:
    """Any value as JSON's types. Any other object becomes text, or if `strict`, a TypeError."""
    hook = functools.partial(_plain, strict=strict)
    return json.loads(json.dumps(msgspec.to_builtins(value, enc_hook=hook, str_keys=True)))


def dumps(value: Any) -> str:
    """Compact JSON. NaN becomes null, and half of a surrogate pair a question mark."""
    try:
        return _encode(value).decode()
    except UnicodeEncodeError:
        return json.dumps(plain(value), ensure_ascii=False).encode(errors="replace").decode()


def digest(value: Any) -> str:
    """A short hash of a value's content, whatever the order of its keys."""
    try:
        data = _encode_sorted(value)
    except (TypeError, UnicodeEncodeError):  # keys that are not text, or text that is not Unicode
        data = json.dumps(plain(value), sort_keys=True).encode()
    return hashlib.blake2b(data, digest_size=DIGEST_LENGTH // 2).hexdigest()


def digest_of_list(items: Iterable[Any]) -> str:
    """The `digest` of a list of plain data that may be too long to hold.

    >>> digest_of_list(iter([("a", 1), ("b", 2)])) == digest([("a", 1), ("b", 2)])
    True
    """
    state = hashlib.blake2b(b"[", digest_size=DIGEST_LENGTH // 2)
    for index, item in enumerate(items):
        state.update((b"," if index else b"") + _encode_sorted(item))
    state.update(b"]")
    return state.hexdigest()


def unfenced(text: str) -> str:
    """The inside of a reply that is one Markdown code block; any other reply as it is."""
    if not (opening := _OPENING_FENCE.match(text)):
        return text
    fence, rest = opening[1], text[opening.end() :].rstrip()
    inside = rest.rstrip(fence[0])
    is_one_block = rest.endswith(fence) and f"\n{fence}" not in inside
    return inside.rstrip() if is_one_block else text


def loads(text: str, *, raw_breaks: bool = False) -> Any:
    """Read a reply that must be one JSON value. Raises ValueError, also for a repeated key.

    With `raw_breaks`, a string may hold line breaks and tabs that are not escaped.
    """

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(result := dict(pairs)) < len(pairs):
            raise ValueError("an object repeats a key")
        return result

    def constant(name: str) -> None:
        raise ValueError(f"{name} is not a JSON value")

    try:
        return json.loads(
            text, object_pairs_hook=mapping, parse_constant=constant, strict=not raw_breaks
        )
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def as_text(value: Any) -> str:
    """Text as it is; anything else as JSON writes it: `7`, `true`, `null`, `[1, 2]`."""
    if isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=_plain)
