"""The parts that a report is made of, before it becomes terminal text, Markdown or HTML.

Every string is plain text, and may hold anything that a user or a model wrote.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal, Self

from msgspec import Struct

Tone = Literal["pass", "fail", "inconclusive", "muted", ""]


class Part(Struct, frozen=True, tag=True):
    """Written as JSON with its class's name under `type`."""


class Banner(Part, frozen=True):
    """A conclusion: one word, and the sentence behind it."""

    word: str
    text: str
    tone: Tone


class Heading(Part, frozen=True):
    text: str


class Note(Part, frozen=True):
    text: str
    tone: Tone = ""


class Table(Part, frozen=True):
    """The first `names` columns hold text, and the rest numbers."""

    columns: list[str]
    rows: list[list[str]]
    names: int = 1

    @classmethod
    def of(cls, rows: Sequence[dict[str, str]], names: int = 1) -> Self:
        """From rows with the same keys, without the number columns that say nothing."""
        columns = [
            column
            for index, column in enumerate(rows[0])
            if index < names or any(row[column] not in ("", "-") for row in rows)
        ]
        return cls(columns, [[row[column] for column in columns] for row in rows], names)


class Detail(Part, frozen=True):
    """One case. Each row is a label and a value, or a label and two values side by side.

    The first row with two values names the sides.
    """

    word: str
    title: str
    tone: Tone
    rows: list[list[str]]


class Diff(Part, frozen=True):
    """Lines that start with `-`, `+` or a space."""

    lines: list[str]


Block = Banner | Heading | Note | Table | Detail | Diff


def stacked(rows: Sequence[list[str]]) -> Iterator[list[str]]:
    """A detail's rows for a narrow place: one side's values, and below them the other's."""
    for size, group in groupby(rows, len):
        if size == 2:
            yield from group
            continue
        names, first, *rest = group
        for side in (1, 2):
            yield [names[side], first[side]]
            yield from ([f"  {row[0]}", row[side]] for row in rest if row[side])


def aligned(rows: Sequence[list[str]]) -> Iterator[str]:
    """A detail's rows as lines of plain text."""
    for label, value in stacked(rows):
        for index, line in enumerate(value.split("\n")):
            yield f"{'' if index else label:<11} {line}"
