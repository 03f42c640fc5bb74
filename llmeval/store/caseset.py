"""Cases read once and set aside on disk, so that a run of any size holds few in memory."""

import sqlite3
import weakref
from collections.abc import Collection, Iterable, Iterator

import msgspec
from msgspec.structs import replace

from llmeval.core.errors import ConfigError, StoreError, shown
from llmeval.core.jsontext import digest, dumps
from llmeval.core.types import ROW_COLUMNS, Case

decode_case = msgspec.json.Decoder(Case).decode

_REPEATS = """
    SELECT key || '-' || iif(name = '', nth, name) AS key, position FROM (
        SELECT key, name, position, row_number() OVER (PARTITION BY key ORDER BY position) AS nth
        FROM cases WHERE key IN (SELECT key FROM cases GROUP BY key HAVING count(*) > 1)
    ) WHERE nth > 1 OR name != ''
"""


class CaseSet:
    """Gives each case its position and key, refuses a repeated name, and can be read many times.

    A column such as `id` or `expected` is part of the key only if the prompt has `asked` for it.
    With `live`, the cases also stay in memory, as those from Python may hold any object.
    """

    def __init__(
        self, cases: Iterable[Case], *, asked: Collection[str] = (), live: bool = False
    ) -> None:
        self._unasked = set(ROW_COLUMNS).difference(asked)
        self._db = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._live: dict[int, Case] | None = {} if live else None
        self._size = 0
        try:
            self._db.execute("CREATE TABLE cases (position INTEGER PRIMARY KEY, key, name, body)")
            self._db.executemany("INSERT INTO cases VALUES (?, ?, ?, ?)", self._rows(cases))
            self._refuse_repeated_names()
            self._number_repeats()
        except sqlite3.OperationalError as error:
            raise StoreError(f"Cannot set cases aside in the temporary folder: {error}.") from None

    def _rows(self, cases: Iterable[Case]) -> Iterator[tuple[int, str, str, str]]:
        for self._size, case in enumerate(cases, 1):
            if not case.key:
                asked = {k: v for k, v in case.input.items() if k not in self._unasked}
                turns = [turn.user for turn in case.turns]
                key = digest((asked or case.name, case.history, turns))
                case = replace(case, position=self._size, key=key)
            if self._live is not None:
                self._live[case.position] = case
            yield case.position, case.key, case.name, dumps(case)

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
        self._db.execute(f"CREATE TABLE repeats AS {_REPEATS}")
        self._db.executemany(
            "UPDATE cases SET key = ?1, body = json_set(body, '$.key', ?1) WHERE position = ?2",
            self._db.execute("SELECT * FROM repeats"),
        )
        if self._live is not None:
            for key, position in self._db.execute("SELECT * FROM repeats"):
                self._live[position] = replace(self._live[position], key=key)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Case]:
        if self._live is not None:
            return iter(self._live.values())
        return (decode_case(body) for _, _, body in self.rows())

    def rows(self) -> Iterator[tuple[int, str, str]]:
        """Each case's position, key and JSON."""
        return self._db.execute("SELECT position, key, body FROM cases ORDER BY position")
