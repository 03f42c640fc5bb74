"""Rows from an Excel workbook, with each cell as the text that the sheet shows."""

import warnings
import zipfile
import zlib
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.worksheet.cell_range import CellRange

from llmeval.core.errors import ConfigError, Notify, shown, suggest
from llmeval.datasets import table
from llmeval.datasets.layout import Layout
from llmeval.datasets.noncases import Cells
from llmeval.datasets.packed import unpacked_limit
from llmeval.datasets.sheetxml import SheetReader

MAX_HELD = 250_000_000  # bytes outside the sheets, chiefly their shared text

_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    OverflowError,
)


def workbook_rows(
    path: Path, name: str, layout: Layout, notify: Notify
) -> Iterator[tuple[str, table.Row]]:
    """The rows of the named sheet, or of the only visible one that holds anything."""
    try:
        _check_size(path, name)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it drops
            book = openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            if (chosen := _choose(book.worksheets, name, layout.sheet)) is not None:
                yield from _sheet_rows(SheetReader(chosen), name, layout, notify)
    except _DAMAGE:
        raise ConfigError(
            f"{name}: is damaged, has a password, or is not a workbook. Save it again as .xlsx."
        ) from None


def _check_size(path: Path, name: str) -> None:
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if "/media/" not in part.filename]
    total = sum(part.file_size for part in parts)
    held = sum(part.file_size for part in parts if "/worksheets/" not in part.filename)
    for size, limit in (total, unpacked_limit(path)), (held, MAX_HELD):
        if size > limit:
            raise ConfigError(
                f"{name}: unpacks to {size:,} bytes, past the limit of {limit:,}. Save it as CSV."
            )


def _choose(sheets: list[Any], name: str, sheet: str | None) -> Any:
    titles = {each.title: each for each in sheets}
    if sheet is not None:
        for title, each in titles.items():
            if title.strip().casefold() == sheet.strip().casefold():
                return each
        raise ConfigError(f"{name} has no sheet {shown(sheet)}. {suggest(sheet, titles)}")
    used = [each for each in sheets if each.sheet_state == "visible" and _holds_data(each)]
    if len(used) > 1:
        raise ConfigError(
            f"{name} has data in several sheets: {', '.join(shown(each.title) for each in used)}. "
            "Choose one with the sheet setting."
        )
    return used[0] if used else None


def _holds_data(sheet: Any) -> bool:
    return any(row.cells for row in SheetReader(sheet).rows())


def _sheet_rows(
    reader: SheetReader, name: str, layout: Layout, notify: Notify
) -> Iterator[tuple[str, table.Row]]:
    """A bad cell or merged cells are refused, except in a row that is left out."""
    formulas = dict.fromkeys(reader.total_rows(), True)
    faults: dict[int, ConfigError] = {}

    def cells() -> Iterator[Cells]:
        for row in reader.rows():
            if row.totals:
                formulas.setdefault(row.number, row.totals == table.width(row.cells))
            if row.fault:
                faults[row.number] = ConfigError(f"{name}: row {row.number}: {row.fault}")
                if row.number not in formulas:
                    raise faults[row.number]
            yield row.number, row.cells

    kept = array("q")
    for where, row in table.table_rows(
        cells(), name, layout, notify, sparse=True, formulas=formulas
    ):
        kept.append(int(where.rpartition(" ")[2]))
        if kept[-1] in faults:
            raise faults[kept[-1]]
        yield where, row
    for merged in map(CellRange, reader.merged):  # all but one of the cells read as empty
        if bisect_left(kept, merged.min_row) < bisect_right(kept, merged.max_row):
            raise ConfigError(
                f"{name}: row {merged.min_row}: the cells {merged.coord} are merged. "
                "Unmerge them, and give each its own value."
            )
