"""Lays a run's cases out as rows, and works out once which rows each filter shows.

A set of rows is an integer with a bit for each row. A million rows then take 125 kB, and
combining or counting filters takes microseconds.
"""

import bisect
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from llmeval.analysis.entries import identity
from llmeval.core.jsontext import dumps
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Case, Entry
from llmeval.reports import details
from llmeval.store import Store
from llmeval.store.browsing import case_set_of

EVERY_VARIANT = 0
"""In place of a variant's number, which counts from 1 in the order of the sweep."""

_MOST_TAGS = 500
_STRIDE = 4096  # rows that are counted at once on the way to a page


class Places(Struct, frozen=True):
    """One set of cases, as two arrays: the rows that it has, in order, and their positions."""

    rows: bytes
    positions: bytes

    def position(self, row: int) -> int | None:
        rows = memoryview(self.rows).cast("I")
        index = bisect.bisect_left(rows, row)
        found = index < len(rows) and rows[index] == row
        return memoryview(self.positions).cast("I")[index] if found else None

    def row(self, position: int) -> int | None:
        try:
            return memoryview(self.rows).cast("I")[array("I", self.positions).index(position)]
        except ValueError:
            return None


class Grid(Struct, frozen=True):
    """A row for each case. Variants share a row only if they show the case alike."""

    size: int
    places: list[Places]
    places_of: list[int]
    """For each variant, its index in `places`."""
    filters: dict[int, dict[str, bytes]]
    """By a variant's number, the packed rows of each filter that shows any."""
    tags: dict[str, bytes]

    def of(self, number: int) -> Places:
        """The cases of the variant with this number."""
        return self.places[self.places_of[number - 1]]


def unpacked(rows: bytes | None) -> int:
    """A set of rows from a `Grid`."""
    return int.from_bytes(zlib.decompress(rows), "little") if rows else 0


def _packed(rows: int) -> bytes:
    return zlib.compress(rows.to_bytes(rows.bit_length() // 8 + 1, "little"), 1)


def row_set(rows: Iterable[int], size: int) -> int:
    """The set of these rows, of a grid with `size` rows."""
    bits = bytearray(size // 8 + 1)
    for row in rows:
        bits[row >> 3] |= 1 << (row & 7)
    return int.from_bytes(bits, "little")


def members(rows: int, skip: int = 0) -> Iterator[int]:
    """The rows of a set in order, after the first `skip`.

    >>> list(members(row_set([1, 4, 6], 8), skip=1))
    [4, 6]
    """
    bits, at = format(rows, "b")[::-1], 0
    while at < len(bits) and (count := bits.count("1", at, at + _STRIDE)) <= skip:
        at, skip = at + _STRIDE, skip - count
    while (at := bits.find("1", at)) >= 0:
        if (skip := skip - 1) < 0:
            yield at
        at += 1


def build_grid(store: Store, variants: Sequence[VariantInfo]) -> Grid:
    """Read each of a run's entries once. `variants` are in the order of the sweep."""
    sets = [case_set_of(store, variant) for variant in variants]
    indexes = {case_set: index for index, case_set in enumerate(dict.fromkeys(sets))}
    layout, totals = _Layout(len(indexes)), _Totals()
    filters: dict[int, dict[str, bytes]] = {}
    for number, (variant, case_set) in enumerate(zip(variants, sets, strict=True), 1):
        found = defaultdict[str, "array[int]"](lambda: array("I"))
        for row, entry in layout.rows(indexes[case_set], store.entries(variant, messages=False)):
            for name in _filters(entry):
                found[name].append(row)
        own = {name: row_set(rows, layout.size) for name, rows in found.items()}
        own["all"] = sum(own.get(f"verdict:{name}", 0) for name in _VERDICTS)
        totals.add(number, own)
        filters[number] = _kept(own)
    filters[EVERY_VARIANT] = _kept(totals.result())
    return Grid(
        size=layout.size,
        places=layout.places(),
        places_of=[indexes[case_set] for case_set in sets],
        filters=filters,
        tags={
            tag: _packed(row_set(rows, layout.size)) for tag, rows in sorted(layout.tags.items())
        },
    )


_VERDICTS = "pass", "fail", "inconclusive"
_FILTER_OF = {"pass": "passed", "fail": "failed", "inconclusive": "inconclusive"}


def _kept(filters: dict[str, int]) -> dict[str, bytes]:
    shown = (name for name, rows in filters.items() if rows and not name.startswith("verdict:"))
    return {name: _packed(filters[name]) for name in shown}


def _filters(entry: Entry) -> set[str]:
    """The filters that show an entry. A case that does not gate is never listed as passed."""
    names, statuses = {f"verdict:{entry.verdict}"}, set()
    if entry.verdict == "fail" or not entry.case.skip:
        names.add(_FILTER_OF[entry.verdict])
    for attempt in entry.tries:
        statuses.add(attempt.status)
        for score in attempt.scores:
            if score.status == "fail":
                names.add(f"metric:{score.name}")
    if "error" in statuses:
        names.add("errors")
    if "pass" in statuses and "fail" in statuses:
        names.add("flaky")
    return names


class _Layout:
    """Gives each case of each set its row."""

    def __init__(self, sets: int) -> None:
        self.size, self._sets = 0, sets
        self.tags: dict[str, array[int]] = {}
        self._rows: list[array[int]] = []
        self._positions: list[array[int]] = []
        self._known: dict[int, int] = {}

    def rows(self, index: int, entries: Iterable[Entry]) -> Iterator[tuple[int, Entry]]:
        if index < len(self._rows):
            yield from zip(self._rows[index], entries, strict=True)
            return
        self._rows.append(rows := array("I"))
        self._positions.append(positions := array("I"))
        for entry in entries:
            rows.append(row := self._row(entry.case, is_last=index == self._sets - 1))
            positions.append(entry.case.position)
            yield row, entry

    def _row(self, case: Case, *, is_last: bool) -> int:
        if self._sets > 1:
            look = hash((identity(case), case.label, case.tags, dumps(details.inputs(case))))
            if (row := self._known.get(look)) is not None:
                return row
            if not is_last:
                self._known[look] = self.size
        for tag in case.tags:
            if tag in self.tags or len(self.tags) < _MOST_TAGS:
                self.tags.setdefault(tag, array("I")).append(self.size)
        self.size += 1
        return self.size - 1

    def places(self) -> list[Places]:
        self._known.clear()
        found = []
        for rows, positions in zip(self._rows, self._positions, strict=True):
            if any(a > b for a, b in pairwise(rows)):
                order = sorted(range(len(rows)), key=rows.__getitem__)
                rows, positions = (array("I", (a[i] for i in order)) for a in (rows, positions))
            found.append(Places(rows.tobytes(), positions.tobytes()))
        return found


class _Totals:
    """The filters across all variants."""

    def __init__(self) -> None:
        self._any = defaultdict[str, int](int)
        self._shared = self._passed_twice = self._not_passed = 0
        self._passes: dict[int, bytes] = {}

    def add(self, number: int, own: dict[str, int]) -> None:
        passes = own.get("verdict:pass", 0)
        self._shared |= self._any["all"] & own["all"]
        self._passed_twice |= self._any["verdict:pass"] & passes
        self._not_passed |= own["all"] & ~own.get("passed", 0)
        self._passes[number] = _packed(own.get("passed", 0))
        for name, rows in own.items():
            self._any[name] |= rows

    def result(self) -> dict[str, int]:
        passed, failed, unsettled = (self._any[f"verdict:{name}"] for name in _VERDICTS)
        found = self._any | {
            "passed": self._any["all"] & ~self._not_passed,
            "differ": passed & failed | passed & unsettled | failed & unsettled,
        }
        for number, passes in self._passes.items():
            found[f"only:{number}"] = unpacked(passes) & self._shared & ~self._passed_twice
        return found
