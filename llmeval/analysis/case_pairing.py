"""Pairs the cases of two variants by their content, never by their places."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from llmeval.analysis.entries import identity
from llmeval.core.jsontext import digest, dumps
from llmeval.core.keys import question_of
from llmeval.core.types import ROW_COLUMNS, Case, Entry
from llmeval.store.unpaired import Candidate, Unpaired

T = TypeVar("T")


def grouped(items: Iterable[T], key_of: Callable[[T], object]) -> dict[str, list[T]]:
    """Items by the hash of what `key_of` gives, each group in their own order."""
    groups = defaultdict(list)
    for item in items:
        groups[digest(key_of(item))].append(item)
    return dict(groups)


def paired_entries(
    before: Iterator[Entry], after: Iterator[Entry]
) -> Iterator[tuple[Entry | None, Entry | None]]:
    """Cases that ask and expect the same, side by side. One with no partner comes with None.

    If a column is on one side only, what the keys leave over is paired by the other columns.
    """
    old_columns, new_columns = set[str](), set[str]()
    unpaired: Unpaired | None = None  # where both sides are in one order, none is needed

    def set_aside(entry: Entry, *, is_new: bool) -> None:
        nonlocal unpaired
        unpaired = unpaired or Unpaired()
        unpaired.add(entry, is_new=is_new, identity=None if is_new else _identity(entry.case))

    def read_until(wanted: tuple[str, str] | None) -> Entry | None:
        for earlier in before:
            old_columns.update(earlier.case.input)
            if identity(earlier.case) == wanted:
                return earlier
            set_aside(earlier, is_new=False)
        return None

    for entry in after:
        new_columns.update(entry.case.input)
        waiting = unpaired.take(_identity(entry.case)) if unpaired else None
        partner = waiting or read_until(identity(entry.case))
        if partner and _details(partner.case) == _details(entry.case):
            yield partner, entry
            continue
        set_aside(entry, is_new=True)
        if partner:
            set_aside(partner, is_new=False)
    read_until(None)
    if unpaired is None:
        return
    shared = None
    if (old_columns ^ new_columns).difference(ROW_COLUMNS):
        shared = (old_columns & new_columns).difference(ROW_COLUMNS)
    yield from unpaired.matched(lambda case: _match_keys(case, shared), _partners)
    yield from ((None, entry) for entry in unpaired.rest(is_new=True))
    yield from ((entry, None) for entry in unpaired.rest(is_new=False))


def _identity(case: Case) -> str:
    return dumps(identity(case))


def _match_keys(case: Case, shared_columns: set[str] | None) -> list[str | None]:
    """Hashes that a case may share with its partner, from the surest sign to the weakest."""
    # A row that has not changed gets another key when `inputs` does.
    questions = [question_of(case.key), _question_in(set(case.input), case)]
    if shared_columns is not None:
        questions.append(_question_in(shared_columns, case))
    # Repeats of one question are told apart by all else that they have, as far as that goes.
    details, expected = (_details(case), case.name, None), identity(case)[1]
    return [
        digest((question, expected, detail)) if question else None
        for question in questions
        for detail in details
    ]


def _details(case: Case) -> object:
    columns = {name: value for name, value in case.input.items() if name != "output"}
    return columns, case.metrics, case.turns, case.skip


def _question_in(columns: set[str], case: Case) -> object:
    """What a case asks in these columns alone. None if there is nothing to go by."""
    values = {name: value for name, value in case.input.items() if name in columns}
    parts = values or case.name, case.history, [turn.user for turn in case.turns]
    return parts if any(parts) else None


def _partners(alike: list[Candidate]) -> list[tuple[int, int]]:
    """Several can only be paired in order, which is right if to one side they are repeats."""
    old, new = ([each for each in alike if each.is_new == side] for side in (False, True))
    if any(len({each.question for each in side}) == 1 for side in (old, new)):
        return [(first.id, second.id) for first, second in zip(old, new, strict=False)]
    return []
