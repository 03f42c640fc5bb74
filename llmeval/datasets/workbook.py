"""Rows from an Excel workbook, with each cell as the text that the sheet shows."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.datasets import table
from llmeval.datasets.celltext import cell_text
from llmeval.datasets.layout import Layout
from llmeval.datasets.packed import unpacked_limit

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


class _Parser(WorkSheetParser):
    """openpyxl's sheet parser, made to mark formulas that have no stored value.

    It is used directly because the public read-only sheet hides those, and merged cells too.
    """

    source: Any

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        unset = cell["value"] is None and cell["data_type"] != "str"
        if unset and element.find(FORMULA_TAG) is not None:
            cell["data_type"] = "f"
        return cell


def workbook_rows(path: Path, name: str, layout: Layout) -> Iterator[tuple[str, table.Row]]:
    """The rows of the named sheet, or of the only visible one that holds anything."""
    try:
        _check_size(path, name)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions that it drops
            book = openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            if (chosen := _choose(book.worksheets, name, layout.sheet)) is None:
                return
            parser = _parser(chosen)
            top = 0
            cells = _cells(parser, chosen, name)
            for where, row in table.table_rows(cells, name, layout, sparse=True):
                top = top or int(where.rpartition(" ")[2])
                yield where, row
            _refuse_merged(parser, top, name)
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


def _parser(sheet: Any) -> _Parser:
    return _Parser(sheet._get_source(), sheet._shared_strings, data_only=True)


def _holds_data(sheet: Any) -> bool:
    with (parser := _parser(sheet)).source:
        cells = (cell for _, row in parser.parse() for cell in row)
        return any(cell["value"] is not None or cell["data_type"] == "f" for cell in cells)


def _cells(parser: _Parser, sheet: Any, name: str) -> Iterator[table.Cells]:
    with parser.source:
        for number, row in parser.parse():
            parser.row_dimensions.clear()  # or it would grow with the sheet
            texts = {
                cell["column"]: _text(ReadOnlyCell(sheet, **cell), sheet.parent.epoch, name)
                for cell in row
                if cell["value"] is not None or cell["data_type"] == "f"
            }
            yield number, [texts.get(column + 1, "") for column in range(max(texts, default=0))]


def _text(cell: Any, epoch: Any, name: str) -> str:
    if cell.data_type == "f":
        problem = "a formula with no stored value. Open the file in a spreadsheet and save it"
    elif cell.data_type == "e":
        problem = f"the error {shown(cell.value)}. Correct it"
    elif isinstance(cell.value, str):
        return cell_text(cell.value, "@", epoch)
    else:
        return cell_text(cell.value, cell.number_format, epoch)
    raise ConfigError(f"{name}: row {cell.row}: cell {cell.coordinate} holds {problem}.")


def _refuse_merged(parser: Any, top: int, name: str) -> None:
    """Raise ConfigError for merged cells from row `top` on: all but one would read as empty."""
    for merged in parser.merged_cells.mergeCell if parser.merged_cells and top else ():
        if merged.max_row >= top:
            raise ConfigError(
                f"{name}: row {merged.min_row}: the cells {merged.ref} are merged. "
                "Unmerge them, and give each its own value."
            )
