"""Rows in a list inside a JSON or YAML document, as in `{"examples": [...]}`."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, TextIO

import yaml

from llmeval.core import yamltext
from llmeval.core.errors import ConfigError, listed, shown, suggest
from llmeval.datasets.jsoncursor import Cursor
from llmeval.datasets.layout import Layout
from llmeval.datasets.table import Row, folded

MAX_WHOLE = 100_000_000  # characters in a document that cannot be read a row at a time

Rows = Iterator[tuple[str, Row]]

_PLAIN_PATH = re.compile(r"[\w-]+(\.[\w-]+)*")
_MARKS_OF_A_CASE = ("input", "expected", "output", "outputs", "history", "turns", "steps")


def in_json(text: TextIO, name: str, layout: Layout) -> Rows | None:
    """The nested rows. If the rows are at the top: None, with `text` back at its start."""
    if layout.rows and _PLAIN_PATH.fullmatch(layout.rows):
        return _streamed(Cursor(text, name), name, layout.rows.split("."))
    if layout.rows:
        return _searched(Cursor(text, name, MAX_WHOLE).values(), name, layout.rows)
    outline = _outline(Cursor(text, name))
    text.seek(0)
    key = None if outline is None else _list_of_rows(outline, name, layout.wanted)
    return None if key is None else _streamed(Cursor(text, name), name, [key])


def in_yaml(text: TextIO, name: str, layout: Layout) -> Rows | None:
    """As `in_json`."""
    is_nested = layout.rows or _starts_with_mapping(text)
    text.seek(0)
    if not is_nested:
        return None
    if len(source := text.read(MAX_WHOLE + 1)) > MAX_WHOLE:
        raise ConfigError(
            f"{name} is longer than the limit of {MAX_WHOLE:,} characters. Make it a plain list."
        )
    text.seek(0)
    document = yamltext.load(source, name)
    if layout.rows:
        return _searched([document], name, layout.rows)
    key = _list_of_rows(document, name, layout.wanted)
    return None if key is None else _numbered(document[key], name)


def _starts_with_mapping(text: TextIO) -> bool:
    try:
        events = yaml.parse(text, yaml.CSafeLoader)
        first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
    except yaml.YAMLError:  # reading its rows gives the message
        return False
    return isinstance(first, yaml.MappingStartEvent)


def _outline(cursor: Cursor) -> Row | None:
    """A file's only object, with each of its lists cut to the first item; None for other files."""
    if cursor.peek() != "{":
        return None
    outline = {}
    for key in cursor.keys():  # noqa: SIM118
        outline[key] = cursor.skim()
    return None if cursor.peek() else outline


def _list_of_rows(document: Row, name: str, wanted: Collection[str]) -> str | None:
    """The key of a document's list of rows; None if the document is itself a row."""
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and key not in ("metrics", "tags")
    }
    firsts = {key: rows[0] for key, rows in lists.items() if rows and isinstance(rows[0], dict)}
    # An export that came out empty must not pass as one case.
    firsts = firsts or {key: {} for key, rows in lists.items() if not rows}
    if not firsts or isinstance(document.get("input"), dict):
        return None
    # Ids and tags may as well describe the whole set.
    telling = {*map(folded, wanted), *_MARKS_OF_A_CASE} - {"id", "tags"}
    own = telling.intersection(map(folded, document))
    better = [key for key, row in firsts.items() if telling.intersection(map(folded, row)) > own]
    if own and not better:
        return None
    if len(firsts) == 1 and (better or len(document) == 1):
        return next(iter(firsts))
    raise ConfigError(
        f"{name} holds objects under {listed([*map(shown, firsts)])}. Say where its rows are, as "
        f"in rows={(better or [*firsts])[0]}. If it is itself the one row, put it in a list."
    )


def _streamed(cursor: Cursor, name: str, path: Sequence[str]) -> Rows:
    def items() -> Iterator[Any]:
        while cursor.peek():
            yield from _items_at(cursor, name, path, ".".join(path))

    return _numbered(items(), name)


def _items_at(cursor: Cursor, name: str, path: Sequence[str], expression: str) -> Iterator[Any]:
    if cursor.peek() != ("{" if path else "["):
        raise _no_list(name, expression, "")
    if not path:
        yield from cursor.items()
        return
    seen = []
    for key in cursor.keys():  # noqa: SIM118
        seen.append(key)
        if key == path[0]:
            yield from _items_at(cursor, name, path[1:], expression)
        else:
            cursor.skim()
    if path[0] not in seen:
        raise _no_list(name, expression, suggest(path[0], seen))


def _searched(documents: Iterable[Any], name: str, expression: str) -> Rows:
    import jmespath

    def items() -> Iterator[Any]:
        for document in documents:
            try:
                found = jmespath.search(query, document)
            except (ValueError, TypeError, RecursionError):
                raise ConfigError(
                    f"rows is {shown(expression)}, but must be a JMESPath expression that fits "
                    f"{name}, such as examples or data[].questions[]."
                ) from None
            if not isinstance(found, list):
                hint = suggest(expression, document) if isinstance(document, dict) else ""
                raise _no_list(name, expression, hint)
            yield from found

    is_plain = _PLAIN_PATH.fullmatch(expression)
    query = ".".join(f'"{key}"' for key in expression.split(".")) if is_plain else expression
    return _numbered(items(), name)


def _numbered(items: Iterable[Any], name: str) -> Rows:
    for number, item in enumerate(items, 1):
        where = f"{name}: item {number}"
        if not isinstance(item, dict):
            raise ConfigError(
                f'{where} is {shown(item)}, but a row must be an object: {{"question": ...}}.'
            )
        yield where, item


def _no_list(name: str, expression: str, hint: str) -> ConfigError:
    fix = hint or 'Correct the setting "rows", or remove it if the file is a plain list.'
    return ConfigError(f"{name} has no list at {shown(expression)}, which rows names. {fix}")
