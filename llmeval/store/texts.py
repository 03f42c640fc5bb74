"""Keeps each long text once, however many cases, tries and runs hold it.

In stored JSON such a text becomes `{"$text": [literal, key, literal, key, ...]}`: its pieces in
order, of which every second one is the key of a shared text.
"""

import json
import re
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from llmeval.core import keys
from llmeval.core.jsontext import as_text, dumps

LONG = 200  # characters
MARK = "$text"

_QUOTED_MARK = f'"{MARK}"'
# `{name}` may be a placeholder or mere text, so the parts are looked for both ways.
_PLACEHOLDERS = re.compile(r"\\*<<[^<>\n]*>>"), re.compile(r"\\*<<[^<>\n]*>>|\{\w+\}")
_REPORTED = "steps", "context"  # the parts of a reply that other tries may repeat
_REMEMBERED = 256


def may_be_packed(body: str) -> bool:
    """Whether stored JSON needs `unpack`."""
    return _QUOTED_MARK in body


class Packer:
    """Replaces long texts with their keys. `take_new` gives the texts to store beside them.

    A prompt's `template` and shared `variables` let it find their parts inside longer messages.

    >>> packer = Packer([{"content": "x" * 300 + "<<question>>"}])
    >>> packed = packer.pack("x" * 300 + "Why?")
    >>> packed[MARK][2], unpack(packed, packer.take_new().__getitem__)[-6:]
    ('Why?', 'xxWhy?')
    """

    def __init__(
        self, template: Iterable[Mapping[str, Any]] = (), variables: Mapping[str, Any] = {}
    ) -> None:
        contents = [message["content"] for message in template]
        coarse, fine = (
            [part for content in contents for part in placeholder.split(content)]
            for placeholder in _PLACEHOLDERS
        )
        self._parts = _long([*coarse, *(fine if fine != coarse else ()), *variables.values()])
        self._keys: dict[str, str] = {}
        self._new: dict[str, str] = {}

    def pack_json(self, body: str, variables: Mapping[str, Any] = {}) -> str:
        """`pack`, from JSON to JSON."""
        if len(body) < LONG and not may_be_packed(body):
            return body
        return dumps(self.pack(json.loads(body), variables))

    def pack(self, data: Any, variables: Mapping[str, Any] = {}) -> Any:
        """Plain data with keys in place of long texts. `variables` are those of its case."""
        return self._packed(data, [*self._parts, *_long(variables.values())])

    def pack_try(self, attempt: dict[str, Any]) -> dict[str, Any]:
        """Likewise for a try. Its reply's own text stays in place, where queries look for it."""
        return _in_reported(attempt, lambda part: self._packed(part, []))

    def _packed(self, data: Any, parts: list[str]) -> Any:
        if isinstance(data, str):
            return data if len(data) < LONG else {MARK: self._pieces(data, parts)}
        if isinstance(data, list):
            return [self._packed(item, parts) for item in data]
        if not isinstance(data, dict):
            return data
        packed = {name: self._packed(value, parts) for name, value in data.items()}
        return {MARK: {"data": packed[MARK]}} if data.keys() == {MARK} else packed

    def _pieces(self, text: str, parts: list[str]) -> list[str]:
        pieces: list[str] = []
        for index, part in enumerate(parts):
            if len(text) < LONG:
                break
            before, found, after = text.partition(part)
            if found:
                pieces += [*self._pieces(before, parts[index + 1 :]), self._key(part)]
                text = after
        return [*pieces, text] if len(text) < LONG else [*pieces, "", self._key(text), ""]

    def _key(self, text: str) -> str:
        if (key := self._keys.get(text)) is None:
            if len(self._keys) >= _REMEMBERED:
                self._keys.clear()
            key = self._keys[text] = keys.text_key(text)
            self._new[key] = text
        return key

    def take_new(self) -> dict[str, str]:
        """The texts, by key, that have been replaced since the last call. One may come again."""
        new, self._new = self._new, {}
        return new


def _long(values: Iterable[Any]) -> list[str]:
    texts = (as_text(value) for value in values if isinstance(value, str | list | dict))
    return [text for text in texts if len(text) >= LONG]


def _in_reported(attempt: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    reply = attempt.get("reply", {})
    changed = {name: change(reply[name]) for name in _REPORTED if name in reply}
    return attempt | {"reply": reply | changed} if changed else attempt


def unpack(data: Any, text_of: Callable[[str], str]) -> Any:
    """What `Packer.pack` was given. `text_of` looks a key up."""
    if isinstance(data, list):
        return [unpack(item, text_of) for item in data]
    if not isinstance(data, dict):
        return data
    if data.keys() != {MARK}:
        return {name: unpack(value, text_of) for name, value in data.items()}
    if isinstance(pieces := data[MARK], dict):  # the user's own data looked like a mark
        return {MARK: unpack(pieces["data"], text_of)}
    texts = (text_of(piece) if index % 2 else piece for index, piece in enumerate(pieces))
    return "".join(filter(None, texts))


def unpack_try(attempt: dict[str, Any], text_of: Callable[[str], str]) -> dict[str, Any]:
    """What `Packer.pack_try` was given."""
    return _in_reported(attempt, lambda part: unpack(part, text_of))


def save_texts(db: sqlite3.Connection, run: int, texts: Mapping[str, str]) -> None:
    """Store texts, and note that a run needs them."""
    if texts:
        db.executemany("INSERT OR IGNORE INTO texts VALUES (?, ?)", texts.items())
        db.executemany("INSERT OR IGNORE INTO text_uses VALUES (?, ?)", [(run, k) for k in texts])
