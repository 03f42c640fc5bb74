"""Draws a report for a terminal of any width and encoding, with or without colour."""

import io
import re
from collections.abc import Iterable
from itertools import groupby
from typing import TextIO

from rich import table
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from llmeval.reports.blocks import Banner, Block, Detail, Diff, Heading, Note, Table, stacked
from llmeval.reports.wording import inert, visible

_STYLES = {"pass": "green", "fail": "red", "inconclusive": "yellow", "muted": "dim", "": ""}
_FOLD = 12  # a column of names no wider than this is never folded
_LABEL = 10  # the width of a detail's labels
_AMPLE = 50  # a column this wide is pleasant to read even when folded
_PADDING = re.compile(r"(?m)(?<! ) +(\x1b\[0m)?$")
_PLAIN = {"✓": "+", "✗": "x", "○": "o", "·": ".", "×": "x", "…": "...", "›": ">"}


def drawn(blocks: Iterable[Block], stream: TextIO | None = None) -> str:
    """Blocks as text, in the colours and the encoding that `stream` can take."""
    screen = _Screen(Console(file=stream or io.StringIO(), legacy_windows=False))
    previous: Block | None = None
    for block in blocks:
        follows = isinstance(block, Note) and isinstance(previous, Note | Banner)
        if previous and not follows and not isinstance(previous, Heading):
            screen.print(Text())
        screen.draw(block)
        previous = block
    return inert("".join(screen.lines))


class _Screen:
    def __init__(self, console: Console) -> None:
        self._console = console
        self.lines: list[str] = []
        self._plain = {
            ord(mark): plain
            for mark, plain in _PLAIN.items()
            if not mark.encode(console.encoding, "ignore")
        }

    def print(self, part: RenderableType) -> None:
        self.lines += self._lines(part)

    def _lines(self, part: RenderableType) -> list[str]:
        with self._console.capture() as captured:
            self._console.print(part)
        return _PADDING.sub(r"\1", captured.get()).splitlines(keepends=True)

    def _text(self, text: str, style: str = "", keep: str = "") -> Text:
        """Escaping what the terminal cannot encode happens here, so that columns still line up."""
        encoding = self._console.encoding
        safe = visible(text, keep).translate(self._plain).encode(encoding, "backslashreplace")
        return Text(safe.decode(encoding), style, overflow="fold")

    def draw(self, block: Block) -> None:
        match block:
            case Heading(text):
                self.print(self._text(text, "bold"))
            case Note(text, tone):
                self.print(self._text(text, _STYLES[tone]))
            case Banner(word, text, tone):
                self.print(self._lead(word, text, f"reverse {_STYLES[tone]}"))
            case Table():
                self._fitted(block)
            case Detail(word, title, tone, rows):
                self.print(self._lead(word, title, _STYLES[tone]))
                self._rows(rows)
            case Diff(lines):
                for line in lines:
                    self.print(self._text(line, {"-": "red", "+": "green"}.get(line[0], "dim")))

    def _lead(self, word: str, text: str, style: str) -> Text:
        return Text.assemble((word, f"bold {style}"), "  ", self._text(text), overflow="fold")

    def _fitted(self, block: Table) -> None:
        """A table in the first layout that fits, as a figure that is cut or folded misleads."""
        columns, rows, room = block.columns, block.rows, self._console.width + 2
        widths = [
            max(self._text(cell).cell_len for cell in cells) + 2
            for cells in zip(columns, *rows, strict=True)
        ]
        narrowest = sum(min(w, _FOLD + 2) if i < block.names else w for i, w in enumerate(widths))
        if columns[0] == "Variant" and sum(widths[1:]) + 4 <= room < sum(widths):
            rest = Table(columns[1:], [row[1:] for row in rows], block.names - 1)
            head, *lines = self._lines(Padding.indent(self._table(rest), 4))
            self.lines.append(head)
            for row, line in zip(rows, lines, strict=True):
                label = self._lines(self._text(row[0])) if row[0] else []
                self.lines += [*label, line]
        elif narrowest <= room:
            self.print(self._table(block))
        else:
            for row in rows:
                pairs = (f"{name}: {cell}" for name, cell in zip(columns, row, strict=True) if cell)
                self.print(self._text("; ".join(pairs)))

    def _table(self, block: Table) -> table.Table:
        grid = table.Table(box=None, pad_edge=False, header_style="dim")
        for index, name in enumerate(block.columns):
            longest = max(len(row[index]) for row in block.rows)
            grid.add_column(
                self._text(name),
                justify="left" if index < block.names else "right",
                overflow="fold",
                no_wrap=index >= block.names or max(longest, len(name)) <= _FOLD,
            )
        for row in block.rows:
            styles = [
                _STYLES.get(cell.split(" ")[0].lower(), "") if name == "Verdict" else ""
                for name, cell in zip(block.columns, row, strict=True)
            ]
            grid.add_row(*map(self._text, row, styles))
        return grid

    def _rows(self, rows: list[list[str]]) -> None:
        """Two values stay side by side if neither must be folded, or if each has ample room."""
        room = self._console.width - _LABEL - 6
        sides = zip(*(row[1:] for row in rows if len(row) == 3), strict=True)
        needed = sum(max(map(cell_len, "\n".join(side).split("\n"))) for side in sides)
        if needed > room and room < 2 * _AMPLE:
            rows = list(stacked(rows))
        for size, group in groupby(rows, len):
            grid = table.Table.grid(padding=(0, 2))
            grid.add_column(no_wrap=True, min_width=_LABEL)
            for _ in range(size - 1):
                grid.add_column(overflow="fold")
            for label, *values in group:
                grid.add_row(self._text(label, "dim"), *(self._text(v, keep="\n") for v in values))
            self.print(Padding.indent(grid, 2))
