"""Adds up a table's columns as it is read, to recognise the totals under them."""

import math
import re
from collections.abc import Iterable, Sequence

_NUMBER = re.compile(
    r"[$€£¥]? ?([-+]?)[$€£¥]?(\d[\d.,' \xa0\u202f]*(?:e[-+]?\d+)?)\s?[%$€£¥]?", re.I
)
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+|[1-9]\d{0,2}(\.\d{3}){2,}")
_BATCH = 100  # rows that are added up at once, which is quicker than one by one


def plain_number(cell: str) -> str | None:
    """A cell's number as Python writes it: `1234.5` for `$1,234.5` or `1.234,5 €`."""
    if not (match := _NUMBER.fullmatch(cell.strip())):
        return None
    digits = re.sub(r"[\s']", "", match[2])
    if _GROUPED.fullmatch(digits):
        digits = digits.replace(".", "").replace(",", "")
    elif digits.rfind(",") > digits.rfind("."):
        digits = digits.replace(".", "").replace(",", ".")
    digits = digits.replace(",", "")
    return match[1] + digits if digits.count(".") < 2 else None


def _values(cells: Sequence[str]) -> list[float]:
    try:
        return [value for value in map(float, filter(None, cells)) if math.isfinite(value)]
    except ValueError:
        return [float(number) for number in map(plain_number, cells) if number]


class Tally:
    """The sums of some rows, in the columns that hold numbers."""

    def __init__(self) -> None:
        self.rows = 0
        self._columns: dict[int, tuple[int, float, float, float]] = {}
        """For each column: how many numbers it has, their sum, the least and the greatest."""

    def add(self, column: int, values: Sequence[float]) -> None:
        count, total, low, high = self._columns.get(column, (0, 0, math.inf, -math.inf))
        low, high = min(low, *values), max(high, *values)
        self._columns[column] = count + len(values), total + sum(values), low, high

    def match(self, column: int, number: str) -> bool | None:
        """None unless `number` is the column's sum, mean or count, to the digits that it shows.

        Otherwise, whether that is telling. A mean of 1 among scores from 0 to 2 is not, as any
        case may have that score.
        """
        value = float(number)
        if column not in self._columns:
            return self.rows > 1 if value == self.rows else None
        count, total, low, high = self._columns[column]
        rounding = 0.5001 * 10 ** -len(number.partition(".")[2])
        if any(abs(value - figure) <= rounding for figure in (total, total / count)):
            return count > 1 and low != value != high and (value % 1 > 0 or not low < value < high)
        return False if value == self.rows else None


class Figures:
    """Tallies of all the rows so far, and of those since the last subtotal."""

    def __init__(self, numeric: Iterable[int]) -> None:
        self._numeric = list(numeric)
        self._batch: list[list[str]] = []
        self._whole, self._group = Tally(), Tally()
        self._last_group = Tally()

    def add(self, cells: list[str]) -> None:
        self._batch.append(cells)
        if len(self._batch) == _BATCH:
            self._add_batch()

    def _add_batch(self) -> None:
        for column in self._numeric:
            if values := _values([cells[column] for cells in self._batch]):
                self._whole.add(column, values)
                self._group.add(column, values)
        self._whole.rows += len(self._batch)
        self._group.rows += len(self._batch)
        self._batch.clear()

    def end_group(self) -> None:
        """Note a row of totals, after which the next subtotal starts from nothing."""
        self._add_batch()
        if self._group.rows:
            self._last_group, self._group = self._group, Tally()

    def compare(self, numbers: dict[int, str]) -> tuple[bool, int]:
        """Whether all of a row's numbers sum up the rows above, and how many are telling."""
        self._add_batch()
        results = [(False, 0)]
        for tally in self._whole, self._group if self._group.rows else self._last_group:
            if numbers and tally.rows:
                matches = [tally.match(column, number) for column, number in numbers.items()]
                results.append((None not in matches, matches.count(True)))
        return max(results)
