"""Reads a JSON text piece by piece, with numbers as they were typed.

Streaming parsers do not keep a number's spelling, so `json` decodes one value at a time.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

from llmeval.core.errors import ConfigError, shown
from llmeval.core.yamltext import MAX_DEPTH, scalar
from llmeval.datasets.table import MAX_ROW, Row, too_long

_CHUNK = 1 << 16
_TOKEN = 16  # characters: what ends this near a chunk's end may be a token cut in two
_SPACE = re.compile(r"[\s\ufeff]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep."


def _object(pairs: list[tuple[str, Any]]) -> Row:
    if len(result := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(_repeated(key))
    return result


def _repeated(key: str) -> str:
    return f"the key {shown(key)} appears twice. Remove one."


def _constant(word: str) -> None:
    raise ValueError(f"{word} is not a JSON value. Write null, or put it in quotes.")


_decode = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_float=scalar,
    parse_int=lambda text: int(text) if len(text) < 100 and text != "-0" else scalar(text),
    parse_constant=_constant,
).raw_decode


class Cursor:
    """A place in a JSON text. It holds one value at a time, of at most `limit` characters."""

    def __init__(self, text: TextIO, name: str, limit: int = MAX_ROW) -> None:
        self._text, self._name, self._limit = text, name, limit
        self._buffer, self._at, self._more = "", 0, True
        self._line, self._counted = 1, 0  # the line at that index of the buffer

    def where(self) -> str:
        """Such as `d.json: line 3`."""
        self._line += self._buffer.count("\n", self._counted, self._at)
        self._counted = self._at
        return f"{self._name}: line {self._line}"

    def peek(self) -> str:
        """Move to the next character that is not a space, and give it; empty text at the end."""
        while True:
            self._at = at = _SPACE.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if at < len(self._buffer) or not self._more:
                return self._buffer[at : at + 1]
            self._read_more()

    def value(self) -> Any:
        """The value that starts here. Call `peek` first."""
        while True:
            buffer, start = self._buffer, self._at
            try:
                value, end = _decode(buffer, start)
                if end - start > 2 * MAX_DEPTH:
                    _check_depth(value)
                if _SURROGATE.search(buffer, start, end):
                    _check_characters(value)
            except json.JSONDecodeError as error:
                is_cut = error.pos > len(buffer) - _TOKEN or error.msg.startswith("Unterminated")
                if not (self._more and is_cut):
                    raise self._invalid(error) from None
            except RecursionError:
                raise self.error(_TOO_DEEP) from None
            except ValueError as error:
                raise self.error(str(error)) from None
            else:
                if end <= len(buffer) - _TOKEN or not self._more or buffer[end - 1] in '}]"':
                    self._at = end
                    return value
            self._read_more()

    def values(self) -> Iterator[Any]:
        """The values that follow one another from here on."""
        while self.peek():
            yield self.value()

    def items(self) -> Iterator[Any]:
        """The items of the list that starts here."""
        for _ in self.members("]"):
            yield self.value()

    def keys(self) -> Iterator[str]:
        """The keys of the object that starts here. The caller reads each one's value."""
        seen = set()
        for first in self.members("}"):
            if first != '"':
                raise self.error("not valid JSON: a key must be in double quotes.")
            if (key := self.value()) in seen:
                raise self.error(_repeated(key))
            seen.add(key)
            if self.peek() != ":":
                raise self.error(f"not valid JSON: a colon is missing after {shown(key)}.")
            self._at += 1
            self.peek()
            yield key

    def skim(self, depth: int = 0) -> Any:
        """The value that starts here, with only the first item of its lists."""
        if depth > MAX_DEPTH:
            raise self.error(_TOO_DEEP)
        if self.peek() == "{":
            return {key: self.skim(depth + 1) for key in self.keys()}
        if self.peek() != "[":
            return self.value()
        first: list[Any] = []
        for item in self.items():
            first = first or [item]
        return first

    def members(self, closing: str) -> Iterator[str]:
        """Stop at each member of the list or object that starts here, with its first character."""
        self._at += 1
        while (first := self.peek()) != closing:
            if first in ",]}":  # or the end of the text
                raise self.misplaced()
            yield first
            if (after := self.peek()) == ",":
                self._at += 1
            elif after != closing:
                raise self.misplaced()
        self._at += 1

    def rest_of_line(self) -> str:
        """A little of the text from here on, to quote."""
        return self._buffer[self._at : self._at + 40].partition("\n")[0]

    def error(self, problem: str) -> ConfigError:
        """An error at this place."""
        return ConfigError(f"{self.where()}: {problem}")

    def misplaced(self) -> ConfigError:
        """The error for punctuation that is wrong here."""
        return self.error(
            "a bracket or comma is missing or out of place. The file must be valid JSON, or have "
            "one object on each line."
        )

    def _invalid(self, error: json.JSONDecodeError) -> ConfigError:
        where = self.where()
        last = self._line + self._buffer.count("\n", self._at, error.pos)
        near = self._buffer[max(self._at, error.pos - 20) : error.pos + 20]
        return ConfigError(
            f"{where}: not valid JSON: {error.msg.removesuffix(' at').lower()} at line {last}, "
            f"near {shown(near)}."
        )

    def _read_more(self) -> None:
        where, rest = self.where(), self._buffer[self._at :]
        if len(rest) > self._limit:
            raise too_long(where, self._limit)
        chunk = self._text.read(min(max(_CHUNK, len(rest)), self._limit + 1 - len(rest)))
        self._buffer, self._more = rest + chunk, bool(chunk)
        self._at = self._counted = 0


def _check_characters(value: Any) -> None:
    try:
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        raise ValueError(
            f"\\u{ord(error.object[error.start]):x} is half of a character, as left when text "
            "is cut inside an emoji. Remove it."
        ) from None


def _check_depth(value: Any) -> None:
    level: list[Any] = [value] if type(value) in (dict, list) else []
    for _ in range(MAX_DEPTH):
        level = [
            item
            for outer in level
            for item in (outer.values() if type(outer) is dict else outer)
            if type(item) in (dict, list)
        ]
        if not level:
            return
    raise ValueError(_TOO_DEEP)
