"""Finds a table's header and names its cells, whichever format they came from."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from llmeval.core.errors import ConfigError, Notify, plural, shown
from llmeval.datasets.layout import Layout
from llmeval.datasets.noncases import Cells, Sieve

Row = dict[str, Any]

MAX_ROW = 20_000_000  # characters
MAX_COLUMNS = 20_000
HEAD = 50  # rows in which the header is sought

_EVEN = (
    "Give each row one cell per column, and put a cell that holds a separator or a line break in "
    "double quotes."
)


def too_long(where: str, limit: int = MAX_ROW) -> ConfigError:
    """The error for a row past the limit."""
    return ConfigError(
        f"{where} is longer than the limit of {limit:,} characters. "
        "Shorten it, or close the quote that it leaves open."
    )


def folded(header: str) -> str:
    """A name without its case and padding."""
    return " ".join(unicodedata.normalize("NFKC", header).casefold().split())


def respelled(headers: Iterable[str], wanted: Collection[str], where: str) -> list[str]:
    """`headers` without padding, and spelt as in `wanted` where only case and spacing differ."""
    spellings = {folded(name): name for name in wanted}
    names = [
        header if header in wanted else spellings.get(folded(header), header)
        for header in (header.strip().lstrip("\ufeff") for header in headers)
    ]
    for name, count in Counter(names).items():
        if name and count > 1:
            raise ConfigError(
                f"{where} has {count} columns named {shown(name)}. Rename all but one."
            )
    return names


def filled(rows: Iterable[Cells]) -> Iterator[Cells]:
    """The rows that are not empty."""
    return (row for row in rows if "".join(row[1]).strip())


def width(cells: Sequence[str]) -> int:
    """How many cells are not empty."""
    return sum(bool(cell.strip()) for cell in cells)


def find_header(head: Sequence[Cells], wanted: Collection[str]) -> tuple[int, int]:
    """Which of a table's first filled rows is its header, and how many of `wanted` that holds."""
    names = set(map(folded, wanted))
    counts = [
        len(names & {folded(cell) for cell in cells if len(cell) < 1000}) for _, cells in head
    ]
    widths = [width(cells) for _, cells in head]

    def follows_gap(index: int) -> bool:
        return index > 0 and head[index][0] > head[index - 1][0] + 1

    # One match may be a value such as "output", so the rows above must also look like a title.
    # The first row with several is taken, or a second table would turn the first into a title.
    best = next((i for i, count in enumerate(counts) if count > 1), counts.index(max(counts)))
    most = counts[best]
    if most > 1 or (most and (follows_gap(best) or max(widths[:best], default=0) < widths[best])):
        return best, most
    first = next((index for index, cells in enumerate(widths) if cells > 1), 0)
    padded = all(len(cells) > 1 for _, cells in head[:first])
    if not (padded or (follows_gap(first) and not counts[0])):
        first = 0
    return first, counts[first]


def table_rows(
    rows: Iterable[Cells],
    name: str,
    layout: Layout,
    notify: Notify,
    *,
    sparse: bool = False,
    formulas: Mapping[int, bool] = {},
) -> Iterator[tuple[str, Row]]:
    """The rows under the header that are cases. `notify` hears of the others.

    Unless `sparse`, they must all have as many cells. `formulas` is as for `Sieve`.
    """
    rows = filled(rows)
    if not (head := list(islice(rows, HEAD))):
        return
    if layout.header is not True:
        yield from _headless_rows(head, rows, name, layout, notify, sparse, formulas)
        return
    start, _ = find_header(head, layout.wanted)
    top, header = head[start]
    _check_columns(len(header), f"{name}: row {top}")
    try:
        names = respelled(header, layout.wanted, f"{name}: row {top}")
    except ConfigError as error:
        raise ConfigError(f'{error} If the file has no header, set "header: false".') from None
    while names and not names[-1]:
        names.pop()
    size, gaps, usual = len(names), [i for i, key in enumerate(names) if not key], 0
    titles, head = head[:start], head[start + 1 :]
    if sparse:
        head, rows = [*_padded(head, size)], _padded(rows, size)
    sieve = Sieve(names, titles, head, layout, formulas)
    for number, cells in sieve.cases(chain(head, rows), name, notify):
        where = f"{name}: row {number}"
        if not sparse and len(cells) != usual:
            if usual or len(cells) < size or width(cells[len(header) :]):
                raise _ragged(where, len(cells), usual, len(header), top)
            usual = len(cells)
        row = dict(zip(names, cells, strict=False))
        if gaps or len(cells) > size:
            _refuse_unnamed(cells, chain(gaps, range(size, len(cells))), where, top)
            row.pop("", None)
        yield where, row


def _padded(rows: Iterable[Cells], size: int) -> Iterator[Cells]:
    return ((number, cells + [""] * (size - len(cells))) for number, cells in rows)


def _check_columns(count: int, where: str) -> None:
    if count > MAX_COLUMNS:
        raise ConfigError(f"{where} has more than the limit of {MAX_COLUMNS:,} columns.")


def _headless_rows(
    head: list[Cells],
    rest: Iterable[Cells],
    name: str,
    layout: Layout,
    notify: Notify,
    sparse: bool,
    formulas: Mapping[int, bool],
) -> Iterator[tuple[str, Row]]:
    """Every row, with the names that the setting `header` gives, or else 1, 2 and so on."""
    top, first = head[0]
    if isinstance(layout.header, bool):
        size = max(len(cells) for _, cells in head) if sparse else len(first)
        names, other = [str(n + 1) for n in range(size)], f"row {top} has {size}"
    else:
        names = respelled(layout.header, layout.wanted, "header")
        size, other = len(names), f'"header" names {len(names)}'
    _check_columns(size, f"{name}: row {top}")
    usual = size if sparse else max(size, len(first))
    if (
        layout.header
        and [*map(folded, first[:size])] == [*map(folded, names)]
        and not width(first[size:])
    ):
        head = head[1:]
    if sparse:
        head, rest = [*_padded(head, size)], _padded(rest, size)
    sieve = Sieve(names, (), head, layout, formulas)
    for number, cells in sieve.cases(chain(head, rest), name, notify):
        where = f"{name}: row {number}"
        if len(cells) != usual or width(cells[size:]):
            raise ConfigError(f"{where} has {plural(len(cells), 'cell')}, but {other}. {_EVEN}")
        yield where, dict(zip(names, cells, strict=False))


def _ragged(where: str, found: int, usual: int, header: int, top: int) -> ConfigError:
    other = f"the header in row {top} has {header}"
    if found == header:
        other = f"the rows above it have {usual}"
    return ConfigError(
        f"{where} has {plural(found, 'cell')}, but {other}. {_EVEN}"
        + (f" If row {top} is a title, leave an empty row under it." if header == 1 else "")
        + (" If the row is a note or a total, delete it." if found < header else "")
    )


def _refuse_unnamed(cells: list[str], unnamed: Iterable[int], where: str, top: int) -> None:
    for index in unnamed:
        # pandas and R write row numbers in a first column with no name.
        if cells[index].strip() and not (index == 0 and cells[0].isdigit()):
            raise ConfigError(
                f"{where} has {shown(cells[index])} in column {index + 1}, which has no name in "
                f"the header in row {top}. Name the column, or empty it."
            )
