"""Reads a worksheet's XML.

openpyxl's own reader is several times slower, and hides merged cells and formulas with no value.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, iterparse

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.text import Text
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.utils.cell import column_index_from_string, get_column_letter, range_boundaries
from openpyxl.utils.datetime import from_ISO8601
from openpyxl.xml.constants import REL_NS, SHEET_MAIN_NS
from openpyxl.xml.functions import fromstring

from llmeval.core.errors import shown
from llmeval.datasets.celltext import cell_text

_ROW, _VALUE, _FORMULA, _INLINE, _TEXT, _MERGED = (
    f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "v", "f", "is", "t", "mergeCell")
)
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


class SheetReader:
    """The rows of one of openpyxl's read-only sheets."""

    def __init__(self, sheet: Any) -> None:
        self._sheet, self._strings, self._epoch = sheet, sheet._shared_strings, sheet.parent.epoch
        self._formats: dict[str, str] = {}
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
        number = 0
        with self._sheet._get_source() as source:
            for _, element in iterparse(source):
                if element.tag == _ROW:
                    number = int(float(element.get("r", number + 1)))
                    yield self._row(number, element)
                    element.clear()
                elif element.tag == _MERGED:
                    self.merged.append(element.attrib["ref"])

    def _row(self, number: int, row: Element) -> SheetRow:
        cells: list[str] = []
        column, totals, fault = 0, 0, ""
        for cell in row:
            place, kind = cell.get("r"), cell.get("t", "n")
            column = column_index_from_string(place.rstrip("0123456789")) if place else column + 1
            text = self._text(cell, kind)
            problem = f"the error {shown(text)}. Correct it" if kind == "e" and text else ""
            if (formula := cell.find(_FORMULA)) is not None:
                # A formula that was dragged along a row is spelt out only in the first cell.
                totals += _sums_up(formula.text, column, number) if formula.text else totals > 0
                if not text and kind != "str":
                    problem = (
                        "a formula with no stored value. Open the file in a spreadsheet and save it"
                    )
            if problem:
                fault = fault or f"cell {get_column_letter(column)}{number} holds {problem}."
                text = "0"  # so that the row still has the shape of a row of totals
            if text:
                if len(cells) < column:
                    cells += [""] * (column - len(cells))
                cells[column - 1] = text
        return SheetRow(number, cells, fault, totals)

    def _text(self, cell: Element, kind: str) -> str:
        if kind == "inlineStr":
            return cell_text(_inline_text(cell.find(_INLINE)), "@", self._epoch)
        if not (stored := cell.findtext(_VALUE)):
            return ""
        value: Any = stored
        if kind == "s":
            return cell_text(self._strings[int(stored)], "@", self._epoch)
        if kind == "n":
            value = int(stored) if stored.lstrip("-").isdecimal() else float(stored)
        elif kind == "b":
            value = bool(int(stored))
        elif kind == "d":
            value = from_ISO8601(stored)
        if (style := cell.get("s") or "0") not in self._formats:
            styled = ReadOnlyCell(self._sheet, 1, 1, None, style_id=int(style))
            self._formats[style] = styled.number_format
        return cell_text(value, self._formats[style], self._epoch)


def _inline_text(inline: Any) -> str:
    if inline is None:
        return ""
    if len(inline) == 1 and inline[0].tag == _TEXT:
        return inline[0].text or ""
    rich: Any = Text.from_tree(inline)
    return str(rich.content)


def _sums_up(formula: str, column: int, row: int) -> bool:
    match = _AGGREGATE.match(formula)
    if not match:
        return False
    return column_index_from_string(match["column"]) == column and int(match["end"]) < row
