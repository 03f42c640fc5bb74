"""Pairs the cases of two variants by their content, never by their places."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from llmeval.analysis.entries import identity
from llmeval.core.jsontext import DIGEST_LENGTH, digest
from llmeval.core.types import ROW_COLUMNS, Case, Entry

T = TypeVar("T")


def grouped(items: Iterable[T], trait: Callable[[T], object]) -> dict[str, list[T]]:
    """Items by the hash of a trait, each group in their own order."""
    groups = defaultdict(list)
    for item in items:
        groups[digest(trait(item))].append(item)
    return dict(groups)


def paired_entries(
    before: Iterator[Entry], after: Iterator[Entry]
) -> Iterator[tuple[Entry | None, Entry | None]]:
    """Cases that ask and expect the same, side by side. One with no partner comes with None.

    If a column is on one side only, what the keys leave over is paired by the other columns.
    """
    waiting: dict[tuple[str, str], Entry] = {}
    old_columns, new_columns, new = set[str](), set[str](), []

    def read_until(wanted: tuple[str, str] | None) -> None:
        """Where both sides are in one order, only one case at a time is held."""
        while wanted not in waiting and (earlier := next(before, None)):
            waiting[identity(earlier.case)] = earlier
            old_columns.update(earlier.case.input)

    for entry in after:
        new_columns.update(entry.case.input)
        read_until(key := identity(entry.case))
        partner = waiting.get(key)
        if partner and _details(partner.case) == _details(entry.case):
            yield waiting.pop(key), entry
        else:
            new.append(entry)
    read_until(None)
    old = list(waiting.values())
    # A row that has not changed gets another key when `inputs` does.
    questions = [_question, lambda case: _question_in(set(case.input), case)]
    if (old_columns ^ new_columns).difference(ROW_COLUMNS):
        shared = (old_columns & new_columns).difference(ROW_COLUMNS)
        questions.append(lambda case: _question_in(shared, case))
    for question in questions:
        # Repeats of one question are told apart by all else that they have, as far as that goes.
        for detail in _details, lambda case: case.name, lambda case: None:
            pairs, old, new = _matched(old, new, question, detail)
            yield from pairs
    yield from ((None, entry) for entry in sorted(new, key=lambda entry: entry.case.position))
    yield from ((entry, None) for entry in sorted(old, key=lambda entry: entry.case.position))


def _details(case: Case) -> object:
    columns = {name: value for name, value in case.input.items() if name != "output"}
    return columns, case.metrics, case.turns, case.skip


def _question(case: Case) -> object:
    """A case's key, without the ending that numbers its repeats."""
    return case.key[:DIGEST_LENGTH]


def _question_in(columns: set[str], case: Case) -> object:
    """What a case asks in these columns alone. With nothing to go by, it is unlike any other."""
    values = {name: value for name, value in case.input.items() if name in columns}
    parts = values or case.name, case.history, [turn.user for turn in case.turns]
    return parts if any(parts) else id(case)


def _matched(
    old: list[Entry],
    new: list[Entry],
    question: Callable[[Case], object],
    detail: Callable[[Case], object],
) -> tuple[list[tuple[Entry, Entry]], list[Entry], list[Entry]]:
    """The pairs that agree in question, expectation and detail, and each side's other cases."""
    if not (old and new):
        return [], old, new

    def trait(entry: Entry) -> object:
        return question(entry.case), identity(entry.case)[1], detail(entry.case)

    olds, news = grouped(old, trait), grouped(new, trait)
    pairs: list[tuple[Entry, Entry]] = []
    for key, later in news.items():
        earlier = olds.get(key, [])
        # Several can only be paired in order, which is right if to one side they are repeats.
        if any(len({_question(entry.case) for entry in side}) == 1 for side in (earlier, later)):
            pairs += zip(earlier, later, strict=False)
    paired = {id(entry) for pair in pairs for entry in pair}
    old, new = ([entry for entry in side if id(entry) not in paired] for side in (old, new))
    return pairs, old, new
