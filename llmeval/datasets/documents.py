"""Rows from JSON, JSON Lines and YAML, read one at a time."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, TextIO

import yaml

from llmeval.core.errors import ConfigError, shown
from llmeval.core.yamltext import MAX_DEPTH, Reader, scalar
from llmeval.datasets.table import MAX_COLUMNS, MAX_ROW, Row, respelled, too_long

_CHUNK = 1 << 16
_TOKEN = 16  # characters: an error this near a chunk's end may be a token cut in two
_BETWEEN = re.compile(r"[\s,\[\]\ufeff]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep."


def _object(pairs: list[tuple[str, Any]]) -> Row:
    if len(result := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {shown(key)} appears twice. Remove one.")
    return result


def _constant(word: str) -> None:
    raise ValueError(f"{word} is not a JSON value. Write null, or put it in quotes.")


_decode = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_float=scalar,
    parse_int=lambda text: int(text) if len(text) < 100 and text != "-0" else scalar(text),
    parse_constant=_constant,
).raw_decode


def json_rows(text: TextIO, name: str) -> Iterator[tuple[str, Row]]:
    """The objects in one JSON list, or those that follow one another as in JSON Lines.

    Streaming parsers do not give a number as it was typed, so `json` reads one row at a time.
    """
    buffer, at, line, count, listed, more = "", 0, 1, 0, False, True
    while True:
        start = _BETWEEN.match(buffer, at).end()  # type: ignore[union-attr]
        gap = buffer[at:start]
        first = line + gap.count("\n")
        where = f"{name}: line {first}"
        try:
            found = _row_at(buffer, start, more)
        except json.JSONDecodeError as error:
            last = first + buffer.count("\n", start, error.pos)
            raise ConfigError(
                f"{where}: not valid JSON: {error.msg.removesuffix(' at').lower()} at line {last}, "
                f"near {shown(buffer[max(start, error.pos - 20) : error.pos + 20])}."
            ) from None
        except ValueError as error:
            raise ConfigError(f"{where}: {error}") from None
        if found is None and more:
            if len(buffer) - at > MAX_ROW:
                raise too_long(where)
            rest = buffer[at:]
            chunk = text.read(min(max(_CHUNK, len(rest)), MAX_ROW + 1 - len(rest)))
            buffer, at, more = rest + chunk, 0, bool(chunk)
            continue
        marks = "" if gap == "\n" else "".join(gap.replace("\ufeff", "").split())
        if not count and marks.startswith("["):
            listed, marks = True, "," + marks[1:]
        if marks not in _punctuation(is_list=listed, row_follows=bool(found)):
            raise ConfigError(
                f"{where}: a bracket or comma is missing or out of place. The file must be one "
                "list of objects, or have one object on each line."
            )
        if found is None:
            return
        row, at = found
        line, count = first + buffer.count("\n", start, at), count + 1
        yield f"{name}: item {count}" if listed else where, row


def _punctuation(*, is_list: bool, row_follows: bool) -> tuple[str, ...]:
    """What may stand before a row, or after the last one."""
    if not is_list:
        return ("",)
    return (",",) if row_follows else ("]", ",]")


def _row_at(buffer: str, start: int, more: bool) -> tuple[Row, int] | None:
    """The object at `start` and its end, or None if the buffer stops short. Raises ValueError."""
    if start == len(buffer):
        return None
    if buffer[start] != "{":
        found = buffer[start : start + 40].partition("\n")[0]
        raise ValueError(f'found {shown(found)}, but a row must be an object: {{"question": ...}}.')
    try:
        row, end = _decode(buffer, start)
    except json.JSONDecodeError as error:
        if more and (error.pos > len(buffer) - _TOKEN or error.msg.startswith("Unterminated")):
            return None
        raise
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if end - start > 2 * MAX_DEPTH:
        _check_depth(row)
    if _SURROGATE.search(buffer, start, end):
        try:
            json.dumps(row, ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            raise ValueError(
                f"\\u{ord(error.object[error.start]):x} is half of a character, as left when text "
                "is cut inside an emoji. Remove it."
            ) from None
    return row, end


def _check_depth(row: Row) -> None:
    level: list[Any] = [row]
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


def yaml_rows(text: TextIO, name: str) -> Iterator[tuple[str, Row]]:
    """The mappings in a YAML list."""
    reader = Reader(text, name)
    parser: Any = reader.parser
    listed = False
    try:
        while not isinstance(event := parser.peek_event(), yaml.StreamEndEvent):
            opens = not listed and isinstance(event, yaml.SequenceStartEvent)
            if opens or not isinstance(event, yaml.NodeEvent):
                listed = opens
                parser.get_event()
                continue
            where = f"{name}: line {event.start_mark.line + 1}"  # type: ignore[union-attr]
            if not listed and not isinstance(event, yaml.ScalarEvent):
                raise ConfigError(f'{where}: the file must be a list. Start each row with "- ".')
            if isinstance(row := reader.value(), dict):
                yield where, row
            elif row is not None:
                raise ConfigError(
                    f"{where} is {shown(row)}, but a row must be a mapping: - question: ..."
                )
    except yaml.YAMLError as error:
        raise reader.syntax_error(error) from None


def with_wanted_keys(
    rows: Iterable[tuple[str, Row]], wanted: Collection[str]
) -> Iterator[tuple[str, Row]]:
    """The rows that are not empty, with their keys `respelled` as a table's headers are."""
    right: set[str] = set()
    for where, row in rows:
        if not row.keys() <= right:
            names = respelled(row, wanted, where)
            if len(right) < MAX_COLUMNS:
                right.update(key for key, name in zip(row, names, strict=True) if key == name)
            row = dict(zip(names, row.values(), strict=True))
        if row:
            yield where, row
