"""Cases read once and set aside on disk, so that a run of any size holds few in memory."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Self

import msgspec
from msgspec.structs import replace

from llmeval.core import keys
from llmeval.core.errors import ConfigError, StoreError, shown
from llmeval.core.jsontext import dumps
from llmeval.core.secrets import masked_settings
from llmeval.core.types import Case, not_asked, with_only
from llmeval.store.spilling import scratch

_decode = msgspec.json.Decoder(Case).decode

_SCHEMA = "CREATE TABLE cases (position INTEGER PRIMARY KEY, key, name, body)"
_REPEATS = """
    SELECT key || '-' || iif(name = '', nth, name) AS key, position FROM (
        SELECT key, name, position, row_number() OVER (PARTITION BY key ORDER BY position) AS nth
        FROM cases WHERE key IN (SELECT key FROM cases GROUP BY key HAVING count(*) > 1)
    ) WHERE nth > 1 OR name != ''
"""


def case_keyer(asked: Collection[str], inputs: Collection[str] | None) -> Callable[[Case], str]:
    """A function that gives a case's key, from its `inputs` if those are set, or else its row.

    A column such as `id` or `expected` counts only if the prompt has `asked` for it.
    """
    if inputs is not None:
        return lambda case: keys.case_key(with_only(case, inputs), ())
    return lambda case: keys.case_key(case, [n for n in not_asked(case) if n not in asked])


def storable(case: Case) -> Case:
    """A case without the keys and headers that its own judges may have."""
    if not (case.metrics or case.turns):
        return case
    turns = (replace(turn, metrics=tuple(masked_settings(turn.metrics))) for turn in case.turns)
    return replace(case, metrics=tuple(masked_settings(case.metrics)), turns=tuple(turns))


class CaseSet:
    """Gives each case its position and key, refuses a repeated name, and can be read many times.

    Cases that have a key already keep it, and their position.
    """

    def __init__(self, cases: Iterable[Case], key: Callable[[Case], str] | None = None) -> None:
        self._key = key
        self._size = 0
        try:
            self._db = scratch(self, _SCHEMA)
            self._db.create_function("shuffle", 2, lambda n, key: keys.sample_rank(int(n), key))
            self._db.executemany("INSERT INTO cases VALUES (?, ?, ?, ?)", self._rows(cases))
            self._refuse_repeated_names()
            self._db.execute(f"CREATE TABLE repeats AS {_REPEATS}")
            self._number_repeats()
        except sqlite3.OperationalError as error:
            raise StoreError(f"Cannot set cases aside in the temporary folder: {error}.") from None

    def _rows(self, cases: Iterable[Case]) -> Iterator[tuple[int, str, str, str]]:
        for self._size, case in enumerate(cases, 1):
            if self._key and not case.key:
                case = replace(case, position=self._size, key=self._key(case))
            self._keep(case)
            yield case.position, case.key, case.name, dumps(case)

    def _keep(self, case: Case) -> None:
        """Called with each case as it is set aside."""

    def _refuse_repeated_names(self) -> None:
        if positions := self._db.execute(
            "SELECT min(position), max(position) FROM cases WHERE name != ''"
            " GROUP BY name HAVING count(*) > 1 ORDER BY 2"
        ).fetchone():
            first, second = (case for case in self if case.position in positions)
            raise ConfigError(
                f"{second.where} has the name {shown(second.name)}, as {first.where} does. "
                "Give each case its own name or id."
            )

    def _number_repeats(self) -> None:
        self._db.executemany(
            "UPDATE cases SET key = ?1, body = json_set(body, '$.key', ?1) WHERE position = ?2",
            self._db.execute("SELECT * FROM repeats"),
        )

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Case]:
        rows = self._db.execute("SELECT body FROM cases ORDER BY position")
        return (_decode(body) for (body,) in rows)

    def shuffled(self, seed: int) -> Iterator[Case]:
        """The cases in a random order that depends only on the seed and their keys."""
        # The seed goes as text, since it may be too large for SQLite's integers.
        order = self._db.execute("SELECT position FROM cases ORDER BY shuffle(?, key)", [str(seed)])
        return (self._at(position) for (position,) in order)

    def _at(self, position: int) -> Case:
        found = self._db.execute("SELECT body FROM cases WHERE position = ?", [position])
        return _decode(found.fetchone()[0])

    def subset(self, positions: Collection[int]) -> Self:
        """The cases at these positions."""
        if len(positions) == len(self):
            return self
        return type(self)(case for case in self if case.position in positions)

    def rows(self) -> Iterator[tuple[int, str, str]]:
        """Each case's position and key, and its JSON as it may be stored."""
        rows = self._db.execute("SELECT position, key, body FROM cases ORDER BY position")
        for position, key, body in rows:
            yield position, key, dumps(storable(_decode(body))) if '"metrics":' in body else body


class InlineCaseSet(CaseSet):
    """Also keeps its cases in memory, since those written in Python may hold any object."""

    def __init__(self, cases: Iterable[Case], key: Callable[[Case], str] | None = None) -> None:
        self._cases: dict[int, Case] = {}
        super().__init__(cases, key)

    def _keep(self, case: Case) -> None:
        self._cases[case.position] = case

    def _number_repeats(self) -> None:
        super()._number_repeats()
        for key, position in self._db.execute("SELECT * FROM repeats"):
            self._cases[position] = replace(self._cases[position], key=key)

    def __iter__(self) -> Iterator[Case]:
        return iter(self._cases.values())

    def _at(self, position: int) -> Case:
        return self._cases[position]
