"""Reads a worksheet with openpyxl's parser.

That is used directly, because the public read-only sheet hides formulas and merged cells.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils.cell import column_index_from_string, get_column_letter, range_boundaries
from openpyxl.worksheet._reader import FORMULA_TAG, INLINE_STRING, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import REL_NS, SHEET_MAIN_NS
from openpyxl.xml.functions import fromstring

from llmeval.core.errors import shown
from llmeval.datasets.celltext import cell_text

_PLAIN_TEXT = f"{{{SHEET_MAIN_NS}}}t"
# A running total, as in SUM(C$2:C5), does not match, nor does the next id, as in MAX(A2:A5)+1.
_AGGREGATE = re.compile(
    r"(?:(?:ROUND|IFERROR)\()*(?:SUM|SUBTOTAL|AVERAGE|COUNT|MIN|MAX|MEDIAN|STDEV)[\w.]*\((?:\d+,)?"
    r"\$?(?P<column>[A-Z]+)(?P<fixed>\$?)\d+:\$?(?P=column)(?P=fixed)(?P<end>\d+)\b(?!\)\+)",
    re.IGNORECASE,
)


class SheetRow(NamedTuple):
    number: int
    cells: list[str]
    """Each as the sheet shows it."""
    fault: str
    """What is wrong with the first cell that has no usable value, if any."""
    totals: int
    """How many cells are formulas that sum up the column above them."""


class _Parser(WorkSheetParser):
    """Gives each cell's formula as well as its stored value."""

    def parse_cell(self, element: Any) -> Any:
        inline = element.find(INLINE_STRING)
        if inline is not None and len(inline) == 1 and inline[0].tag == _PLAIN_TEXT:
            # As a value it is read several times faster than as text that might have formatting.
            inline.tag, inline.text = VALUE_TAG, inline[0].text
            element.set("t", "str")
        cell = super().parse_cell(element)
        cell["formula"] = element.findtext(FORMULA_TAG)
        return cell


class SheetReader:
    """The rows of one of openpyxl's read-only sheets."""

    def __init__(self, sheet: Any) -> None:
        self._sheet, self._epoch = sheet, sheet.parent.epoch
        self._formats: dict[int, str] = {}
        self.merged: list[str] = []
        """The ranges of merged cells, once every row has been read."""

    def total_rows(self) -> Iterator[int]:
        """The number of each row that is the Total Row of one of the sheet's tables."""
        archive = self._sheet.parent._archive
        path = get_rels_path(self._sheet._worksheet_path)  # type: ignore[no-untyped-call]
        if path in archive.namelist():
            for part in get_dependents(archive, path).find(f"{REL_NS}/table"):
                table = fromstring(archive.read(part.target))
                if int(table.get("totalsRowCount", 0)):
                    yield range_boundaries(table.get("ref"))[3] or 0

    def rows(self) -> Iterator[SheetRow]:
        with self._sheet._get_source() as source:
            parser: Any = _Parser(source, self._sheet._shared_strings, data_only=True)
            for number, cells in parser.parse():
                parser.row_dimensions.clear()  # or it would grow with the sheet
                yield self._row(number, cells)
        if parser.merged_cells:
            self.merged = [merged.ref for merged in parser.merged_cells.mergeCell]

    def _row(self, number: int, cells: list[dict[str, Any]]) -> SheetRow:
        texts: dict[int, str] = {}
        totals, fault = 0, ""
        for cell in cells:
            column, formula = cell["column"], cell["formula"]
            if formula is not None:
                # A formula that was dragged along a row is spelt out only in the first cell.
                totals += _sums_up(formula, column, number) if formula else totals > 0
            if problem := _problem(cell):
                fault = fault or f"cell {get_column_letter(column)}{number} holds {problem}."
                texts[column] = "0"  # so that the row still has the shape of a row of totals
            elif cell["value"] is not None and (text := self._text(cell)):
                texts[column] = text
        row = [texts.get(column + 1, "") for column in range(max(texts, default=0))]
        return SheetRow(number, row, fault, totals)

    def _text(self, cell: dict[str, Any]) -> str:
        if isinstance(value := cell["value"], str):
            return cell_text(value, "@", self._epoch)
        if (style := cell["style_id"]) not in self._formats:
            styled = ReadOnlyCell(self._sheet, 1, 1, None, style_id=style)
            self._formats[style] = styled.number_format
        return cell_text(value, self._formats[style], self._epoch)


def _problem(cell: dict[str, Any]) -> str | None:
    """Why a cell has no usable value."""
    if cell["value"] is not None:
        return f"the error {shown(cell['value'])}. Correct it" if cell["data_type"] == "e" else None
    if cell["formula"] is not None and cell["data_type"] != "str":
        return "a formula with no stored value. Open the file in a spreadsheet and save it"
    return None


def _sums_up(formula: str, column: int, row: int) -> bool:
    match = _AGGREGATE.match(formula)
    if not match:
        return False
    return column_index_from_string(match["column"]) == column and int(match["end"]) < row
