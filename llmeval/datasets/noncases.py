"""Finds the rows under a table's header that are not cases: totals, units, notes and headers.

No one sign is enough, since "Total" may be a case's input and any case may have an empty cell.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto

from llmeval.core.errors import ConfigError, Notify, listed, shown
from llmeval.datasets.figures import Figures, plain_number
from llmeval.datasets.layout import Layout

Cells = tuple[int, list[str]]
"""A row's number, as a spreadsheet shows it, and its cells."""

_TOTAL = (
    r"(?:grand |sub[- ]?|sous-)?total[se]?|sum|average|avg|mean|median|count|min|max|overall"
    r"|accuracy|pass rate|(?:gesamt|zwischen)?(?:summe|ergebnis)|gesamt|mittelwert|durchschnitt"
    r"|somme|moyenne|suma|promedio|soma|totaal|summa|razem|итого?|всего|[合小总総總][计計]|平均|합계"
)
_LABEL = re.compile(rf"\W*(?:{_TOTAL})(?: général| general| geral| ?\(.*\))?\W*", re.I)
_IN_LABEL = re.compile(rf"\b(?:{_TOTAL})\b", re.I)
_LONGEST_LABEL = 40
_NOTE = re.compile(
    r"[*†#©¹]|(?:notes?|sources?|nb)\s*:|(?:exported|generated|last updated)\b|\(?\d+ rows?\b", re.I
)
_UNIT = re.compile(
    r"[(\[<][^\W\d][^,]*[)\]>]|[-–—]|\W?[%$€£]\W?|units?|type|required|optional"
    r"|(?:free )?text|str|string|int|integer|float|number|numeric|bool|boolean|date",
    re.I,
)
_RULE = re.compile(r":?[-=]{3,}:?")
_NOTHING = ("", "-", "–", "—")
_NAMING = ("id", "case", "")
_NOT_ASKED = ("expected", "output", "tags")


class Proof(Enum):
    """How sure it is that a row is not a case."""

    CERTAIN = auto()
    LIKELY = auto()
    AT_FOOT = auto()
    """Likely, unless an ordinary row follows."""


Finding = tuple[Proof, str]
"""With what the row is taken for."""

_TOTALS = "a row of totals"
_A_NOTE = "a note or a heading"


def _bare(cell: str) -> str:
    # A pasted file's byte-order mark comes before the first quote, which then stays in the cell.
    return cell.strip('\ufeff" \xa0').casefold()


def _texts(cells: Sequence[str]) -> dict[int, str]:
    return {index: text for index, cell in enumerate(cells) if (text := cell.strip())}


def _is_label(cell: str) -> bool:
    return len(cell) <= _LONGEST_LABEL and bool(_LABEL.fullmatch(cell))


def _mostly(test: Callable[[str], object], cells: Iterable[str]) -> bool:
    """Whether over half of the cells that are not empty pass a test."""
    results = [bool(test(cell)) for cell in cells if cell.strip()]
    return 2 * sum(results) > len(results)


class Sieve:
    """Lets a table's cases through.

    `names` are its columns, `titles` the rows above its header, and `head` the first rows under
    it, which show what a case looks like. `formulas` has the rows that a workbook computes from
    the cells above, with whether that settles it. It may be filled as the rows are read.
    """

    def __init__(
        self,
        names: Sequence[str],
        titles: Sequence[Cells],
        head: Sequence[Cells],
        layout: Layout,
        formulas: Mapping[int, bool],
    ) -> None:
        self._names, self._titles, self._layout, self._formulas = names, titles, layout, formulas
        self._header = [*map(_bare, names)] if layout.header else []
        self._header_cells = {*self._header}
        self._head = [cells for _, cells in head if len(cells) >= len(names)]
        self._numeric = {
            index
            for index in range(len(names))
            if _mostly(plain_number, (cells[index] for cells in self._head))
        }
        self._figures = Figures(self._numeric)
        # The first and last rows may be units and totals, unless they are all there is to go by.
        inner = self._head[1:-1] or sorted(self._head, key=lambda cells: -len(_texts(cells)))[:1]
        plain = [
            cells
            for cells in inner
            if len(texts := _texts(cells)) > 1 and not _IN_LABEL.search(texts[min(texts)][:80])
        ] or inner
        self._usual = [i for i in range(len(names)) if all(row[i].strip() for row in plain)]
        """The columns that every case fills."""
        used = [i for i, name in enumerate(names) if name in layout.inputs]
        self._inputs = used or [i for i, name in enumerate(names) if name not in _NOT_ASKED]

    def cases(self, rows: Iterable[Cells], name: str, notify: Notify) -> Iterator[Cells]:
        """The rows that are cases. One notice lists the others, and a doubt is a ConfigError."""
        left_out = defaultdict[str, list[int]](list)
        for number, _ in self._titles:
            left_out["above the header"].append(number)
        previous, was_apart, after_totals, doubt = 0, False, False, None
        for row in rows:
            number, cells = row
            is_apart = 0 < previous < number - 1
            finding = None
            # In a file with an empty row after every row, a gap means nothing.
            stands_apart = after_totals or (is_apart and not was_apart)
            if stands_apart or not previous or self._stands_out(row):
                finding = self._find(row, is_first=not previous, is_apart=stands_apart)
            previous, was_apart, after_totals = number, is_apart, False
            if finding is None or number in self._layout.keep_rows:
                if doubt and len(_texts(cells)) >= len(self._usual):
                    doubt = None
            elif finding[0] is Proof.CERTAIN:
                left_out[finding[1]].append(number)
                self._figures.end_group()
                after_totals = finding[1] == _TOTALS
                continue
            elif self._layout.refuses_doubts:
                doubt = doubt or _doubt(name, row, finding[1])
                if finding[0] is Proof.LIKELY:
                    raise _doubt(name, row, finding[1])
            if len(cells) >= len(self._names):
                self._figures.add(cells)
            yield row
        if doubt:
            raise doubt
        if left_out:
            notify(_notice(name, left_out))

    def _stands_out(self, row: Cells) -> bool:
        """A quick test that spares nearly every row a closer look."""
        number, cells = row
        if len(cells) < len(self._names) or not all(map(cells.__getitem__, self._usual)):
            return True
        first = cells[0] or next(filter(None, cells))
        return _is_label(first) or _bare(first) in self._header_cells or number in self._formulas

    def _find(self, row: Cells, *, is_first: bool, is_apart: bool) -> Finding | None:
        number, cells = row
        texts = _texts(cells)
        if self._repeats_title(cells):
            return Proof.CERTAIN, "the title again"
        if len(cells) < len(self._names):
            return None  # and the table refuses it
        if found := self._as_header(cells):
            return found
        if is_first and len(texts) > 1 and all(map(_RULE.fullmatch, texts.values())):
            return Proof.CERTAIN, "a line under the header"
        empty = [index for index in self._usual if cells[index].strip() in _NOTHING]
        first = texts[start := min(texts)]
        # A case may leave one input empty, such as its context, if it starts with text in another.
        asks = (
            start in self._inputs and self._names[start] not in _NAMING and not plain_number(first)
        )
        lacks_input = not asks and any(index in self._inputs for index in empty)
        if proof := self._as_totals(number, texts, bool(empty), lacks_input, is_apart):
            return proof, _TOTALS
        if is_first and self._layout.header is True and self._describes(texts, lacks_input):
            return Proof.LIKELY, "a row of units or descriptions"
        is_lone, is_marked = len(texts) == 1 and bool(empty), bool(_NOTE.match(first))
        if not (is_marked or " " in first):
            return None
        if is_lone and lacks_input and 0 in texts:
            return Proof.LIKELY, _A_NOTE
        if is_lone + is_marked + is_apart > 1 or (is_marked and lacks_input):
            return Proof.AT_FOOT, _A_NOTE
        return None

    def _repeats_title(self, cells: list[str]) -> bool:
        """Whether a row repeats one from above the header, as when two exports are joined."""
        texts = [*map(_bare, _texts(cells).values())]
        return len(texts) < len(self._usual) and any(
            texts == [*map(_bare, _texts(title).values())] for _, title in self._titles
        )

    def _as_header(self, cells: list[str]) -> Finding | None:
        found = [*map(_bare, cells[: len(self._header)])]
        if not found or sorted(found) != sorted(self._header):
            return None
        if found != self._header:
            return Proof.LIKELY, "the header again, with its columns in another order"
        return Proof.CERTAIN if sum(map(bool, found)) > 1 else Proof.LIKELY, "the header again"

    def _as_totals(
        self, number: int, texts: dict[int, str], has_gap: bool, lacks_input: bool, is_apart: bool
    ) -> Proof | None:
        """A row of totals has at most one cell of text, its label, and otherwise numbers."""
        if self._formulas.get(number):
            return Proof.CERTAIN
        numbers = {i: plain for i, text in texts.items() if (plain := plain_number(text))}
        labels = [text for i, text in texts.items() if i not in numbers and text not in _NOTHING]
        first = texts[min(texts)]
        # A subtotal is labelled as in "Hard Total", but so may a question be.
        is_labelled = _is_label(first) or (lacks_input and bool(_IN_LABEL.search(first[:80])))
        if len(labels) > 1:
            adds_up = is_labelled and has_gap and self._figures.compare(numbers)[1]
            return Proof.LIKELY if adds_up else None
        if number in self._formulas:
            return Proof.CERTAIN if is_labelled or lacks_input else Proof.AT_FOOT
        has_number_as_name = any(
            name in _NAMING for i, name in enumerate(self._names) if i in numbers
        )
        if not is_labelled and (has_number_as_name or not has_gap):
            return None
        all_agree, telling = self._figures.compare(numbers)
        signs = is_labelled + lacks_input
        # Leaving out a real case could hide its failure, so small numbers that agree are no proof.
        if all_agree and is_labelled and telling and (lacks_input or has_gap + telling > 1):
            return Proof.CERTAIN
        if (signs == 2 and numbers) or (signs + telling > 1 and (is_labelled or all_agree)):
            return Proof.LIKELY
        return Proof.AT_FOOT if is_labelled and (has_gap or is_apart) else None

    def _describes(self, texts: dict[int, str], lacks_input: bool) -> bool:
        """Whether the first row's cells are about their columns, as those under them are not."""
        below = self._head[1:]
        cells = {i: text for i, text in texts.items() if i < len(self._names)}
        odd, wordy = set(), set()
        for index, text in cells.items():
            column = [row[index].strip() for row in below]
            name = re.escape(self._names[index].replace("_", " "))
            mention = re.compile(rf"\b{name}\b" if len(name) > 1 else "(?!)", re.I)
            if _mostly(plain_number, column) and not plain_number(text):
                wordy.add(index)
            for test in _UNIT.fullmatch, mention.search:
                if test(text) and not any(map(test, column)):
                    odd.add(index)
        count = len(odd | wordy)
        if not below or not count:
            return False
        if lacks_input and count == len(cells):
            return True
        return (count > 1 and 3 * count > 2 * len(cells)) or len(odd & wordy) > 1


def _doubt(name: str, row: Cells, what: str) -> ConfigError:
    number, cells = row
    return ConfigError(
        f"{name}: row {number} looks like {what}, not a case: "
        f"{shown(' | '.join(_texts(cells).values()))}. If so, delete it. If it is a case, add "
        f'its number to the setting "keep_rows", as in keep_rows=[{number}].'
    )


def _notice(name: str, left_out: Mapping[str, list[int]]) -> str:
    kinds = [
        f"{'row' if len(rows) == 1 else 'rows'} {listed([*map(str, rows)], 5)} ({what})"
        for what, rows in left_out.items()
    ]
    return f"{name}: left out {', '.join(kinds)}."
