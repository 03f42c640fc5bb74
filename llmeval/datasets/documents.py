"""Rows from JSON, JSON Lines and YAML, read one at a time."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, TextIO

import yaml

from llmeval.core.errors import ConfigError, shown
from llmeval.core.yamltext import Reader
from llmeval.datasets.jsoncursor import Cursor
from llmeval.datasets.table import MAX_COLUMNS, Row, respelled


def json_rows(text: TextIO, name: str) -> Iterator[tuple[str, Row]]:
    """The objects in one JSON list, or those that follow one another as in JSON Lines."""
    cursor = Cursor(text, name)
    if cursor.peek() == "[":
        for number, first in enumerate(cursor.members("]"), 1):
            if first != "{":
                raise _not_a_row(cursor)
            yield f"{name}: item {number}", cursor.value()
        if cursor.peek():
            raise cursor.misplaced()
    while first := cursor.peek():
        if first != "{":
            raise cursor.misplaced() if first in ",[]" else _not_a_row(cursor)
        yield cursor.where(), cursor.value()


def _not_a_row(cursor: Cursor) -> ConfigError:
    if "\0" in (found := cursor.rest_of_line()):
        raise UnicodeError
    return cursor.error(f'found {shown(found)}, but a row must be an object: {{"question": ...}}.')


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
