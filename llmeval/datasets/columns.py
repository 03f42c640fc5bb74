"""Applies the setting `columns`, and reads the lists that cells spell."""

import ast
import re
import warnings
from collections.abc import Collection, Mapping
from typing import Any

from llmeval.core import jsontext
from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.core.steps import from_cell
from llmeval.core.types import ROW_COLUMNS
from llmeval.datasets.table import Row

_INDEX = re.compile(r"\[(\d+)\]")
_STARTS_A_LIST = re.compile(r"""\s*\[\s*[{"'“‘]""")


def first_key(path: str) -> str:
    """The column in which a path starts: `answer` for `answer.aliases`."""
    return _keys(path)[0]


def _keys(path: str) -> list[str]:
    return _INDEX.sub(r".\1", path).split(".")


def renamed(row: Row, columns: Mapping[str, str], keep: Collection[str], where: str) -> Row:
    """A flat row with the `columns` under their new names. Those in `keep` have both names."""
    moved, sources = {}, set()
    for target, column in columns.items():
        if column in row:
            moved[target] = row[column]
            sources.add(column)
        else:
            moved[target] = _at_path(row, column, target, where)
            sources.add(first_key(column))
    return {key: value for key, value in row.items() if key not in sources or key in keep} | moved


def remapped(row: Row, columns: Mapping[str, str], where: str) -> Row:
    """As `renamed`, for a structured row, where a column is a key of the row or of its `input`."""
    columns = {target: column.removeprefix("input.") for target, column in columns.items()}
    merged = row["input"] | row
    moved = renamed(merged, columns, (), where)
    sources = {column if column in merged else first_key(column) for column in columns.values()}
    outer, inner = (
        {key: value for key, value in part.items() if key not in sources}
        for part in (row, row["input"])
    )
    for target in columns:
        (outer if target in ROW_COLUMNS else inner)[target] = moved[target]
    return outer | {"input": inner}


def _at_path(row: Row, path: str, target: str, where: str) -> Any:
    keys = _keys(path)
    value: Any = row
    for depth, key in enumerate(keys):
        value = from_cell(value)
        try:
            value = _part(value, key)
        except LookupError:
            if not isinstance(value, dict):
                hint = f"Its {'.'.join(keys[:depth])} is {shown(value)}."
            elif path.isdecimal():
                hint = 'If the file has no header, set "header: false".'
            else:
                hint = suggest(key, value)
            raise ConfigError(
                f"{where} has no column {shown(path)}, which columns.{target} names. {hint}"
            ) from None
    return value


def _part(value: Any, key: str) -> Any:
    """A mapping's value or a list's item. A key that is no index is taken from every item."""
    if isinstance(value, dict):
        return value[key]
    if not isinstance(value, list):
        raise KeyError(key)
    return value[int(key)] if key.isdecimal() else [_part(item, key) for item in value]


def list_in_cell(cell: Any, where: str) -> Any:
    """The list of texts or objects that a cell spells, in JSON or as pandas writes it.

    Any other cell is returned as it is. One that only starts like such a list is a ConfigError, or
    a conversation with a missing quote would be left out unnoticed.
    """
    if not (isinstance(cell, str) and _STARTS_A_LIST.match(cell)):
        return cell
    try:
        return jsontext.loads(cell, raw_breaks=True)
    except ValueError as error:
        problem = str(error)
    try:
        with warnings.catch_warnings(action="ignore"):
            return jsontext.plain(ast.literal_eval(cell.strip()), strict=True)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ConfigError(
            f"{where} starts like a list, but is not valid JSON: {problem}. Correct it, or rename "
            "the column if it is only text."
        ) from None
