"""Rows from CSV and TSV, whichever separator they use."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

from llmeval.core.errors import ConfigError, Notify
from llmeval.datasets import table
from llmeval.datasets.layout import Layout
from llmeval.datasets.noncases import Cells

_SEPARATORS = "\t;,|"  # a tie goes to the first, so those that are rare in prose come first
_NO_SEPARATOR = "\udfff"  # half a surrogate pair, which decoded text never holds
_LINES = 4 * table.HEAD
_DECLARED = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


def delimited_rows(
    text: TextIO, name: str, layout: Layout, notify: Notify
) -> Iterator[tuple[str, table.Row]]:
    """The rows under the header, with each cell as it was typed."""
    csv.field_size_limit(max(csv.field_size_limit(), table.MAX_ROW))
    lines = _lines(text, name)
    head = list(islice(lines, _LINES))
    if not head:
        return iter(())
    if "\0" in head[0]:
        raise UnicodeError
    head[0] = head[0].lstrip("\ufeff")
    separators = _SEPARATORS
    if declared := _DECLARED.fullmatch(head[0]):
        separators = declared[1]
        del head[0]
    if layout.header is True:
        fits = (_fit(head, each, layout.wanted) for each in separators)
    else:
        columns = len(layout.header) if layout.header else None
        fits = (_headless_fit(head, each, columns) for each in separators + _NO_SEPARATOR)
    _, style = max(fits, key=lambda fit: fit[0])
    return table.table_rows(_cells(chain(head, lines), name, style), name, layout, notify)


def _lines(text: TextIO, name: str) -> Iterator[str]:
    number = 0
    while line := text.readline(table.MAX_ROW + 1):
        number += 1
        if len(line) > table.MAX_ROW:
            raise table.too_long(f"{name}: line {number}")
        yield line


def _fit(
    lines: list[str], separator: str, wanted: Collection[str]
) -> tuple[tuple[int, ...], dict[str, Any]]:
    """How well `separator` makes a table of a file's first lines, and the csv options to use.

    The fit is a tuple to compare, with the strongest evidence first. `csv.Sniffer` is not used,
    since it goes by how often characters occur, which prose and titles mislead.
    """
    style: dict[str, Any] = {"delimiter": separator}
    if not (head := _first_rows(lines, separator)):
        return (), style
    start, matches = table.find_header(head, wanted)
    header = head[start][1]
    if len(header) == 1:
        # If all the rows under an unknown heading split, it may be a title. Keeping the separator
        # then gives an error that says so, where one column would hide the mistake.
        split = not matches and all(len(cells) > 1 for _, cells in head[start + 1 :])
        return (False, matches, False, split), style if split else {"delimiter": _NO_SEPARATOR}
    # Only a header typed as `a, b` makes such spaces part of the layout.
    raw = next(islice(csv.reader(lines, **style), head[start][0], None), [])
    style["skipinitialspace"] = {cell[0] for cell in raw[1:] if cell} == {" "}
    even = sum(len(cells) == len(header) for _, cells in head[start:])
    cut = len(lines) >= _LINES - 1  # the last row may stop inside a cell
    plain = start == 0 and even >= len(head) - cut
    return (plain, matches, True, even, len(header)), style


def _headless_fit(
    lines: list[str], separator: str, columns: int | None
) -> tuple[tuple[int, ...], dict[str, Any]]:
    """As `_fit`, for a table with no header and, if that is known, this many `columns`."""
    sizes = [len(cells) for _, cells in _first_rows(lines, separator)] or [0]
    even = sizes.count(sizes[0])
    splits = sizes[0] > 1 and 2 * even > len(sizes)
    if not splits and separator != _NO_SEPARATOR and sizes[0] != columns:
        return (), {"delimiter": separator}
    is_whole = separator == _NO_SEPARATOR
    fit = sizes[0] == columns, splits, 100 * even // len(sizes), sizes[0], is_whole
    return fit, {"delimiter": separator}


def _first_rows(lines: list[str], separator: str) -> list[Cells]:
    try:
        rows = enumerate(csv.reader(lines, skipinitialspace=True, delimiter=separator))
        return list(islice(table.filled(rows), table.HEAD))
    except csv.Error:
        return []


def _cells(lines: Iterable[str], name: str, style: dict[str, Any]) -> Iterator[Cells]:
    number = 0
    try:
        for number, cells in enumerate(csv.reader(lines, strict=True, **style), 1):
            yield number, cells
    except csv.Error as error:
        where = f"{name}: row {number + 1}"
        if "limit" in str(error):
            raise table.too_long(where) from None
        raise ConfigError(
            f"{where} has a cell that starts with a double quote but does not end with one. "
            'Put the whole cell in quotes, and write each quote inside it twice: "a ""b"" c".'
        ) from None
