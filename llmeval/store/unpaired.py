"""Keeps the entries that wait for a partner in a comparison, on disk, however many they are."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from llmeval.core.jsontext import dumps
from llmeval.core.types import Case, Entry
from llmeval.store.spilling import Pair, scratch

_SCHEMA = """
    CREATE TABLE entries (id INTEGER PRIMARY KEY, is_new, position, identity, body);
    CREATE INDEX by_identity ON entries (identity) WHERE identity IS NOT NULL;
    CREATE TABLE traits (id INTEGER PRIMARY KEY, is_new, question, traits);
    CREATE TABLE partners (new INTEGER PRIMARY KEY, old INTEGER)"""
_BY_TRAIT = """
    SELECT json_extract(traits, ?) AS trait, id, is_new, question FROM traits
    WHERE trait IS NOT NULL ORDER BY trait, id"""
_PARTNERS = """
    SELECT a.body, b.body FROM partners
    CROSS JOIN entries a ON a.id = old CROSS JOIN entries b ON b.id = new ORDER BY new"""
_IS_PAIRED = "id IN (SELECT old FROM partners UNION ALL SELECT new FROM partners)"
_decode = msgspec.json.Decoder(Entry).decode


class Waiting(NamedTuple):
    """An entry among those that share a trait."""

    id: int
    is_new: bool
    question: str


class Unpaired:
    """Entries of an old and a new side."""

    def __init__(self) -> None:
        self._db = scratch(self, _SCHEMA)

    def add(self, entry: Entry, *, is_new: bool, identity: str | None = None) -> None:
        """Keep an entry. With an `identity`, `take` can find it."""
        row = is_new, entry.case.position, identity, dumps(entry)
        self._db.execute("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?)", row)

    def take(self, identity: str) -> Entry | None:
        """Remove the entry with this identity, and return it."""
        sql = "SELECT id, body FROM entries WHERE identity = ?"
        if (row := self._db.execute(sql, [identity]).fetchone()) is None:
            return None
        self._db.execute("DELETE FROM entries WHERE id = ?", row[:1])
        return _decode(row[1])

    def matched(
        self,
        describe: Callable[[Case], tuple[str, Sequence[str | None]]],
        choose: Callable[[list[Waiting]], list[tuple[int, int]]],
    ) -> Iterator[Pair]:
        """Remove and return pairs, found by one trait after another.

        `describe` gives a case's question and its traits. `choose` is given the entries that are
        left with one value of a trait, and returns the ids of each old and new one to pair.
        """
        db, count = self._db, 0
        if db.execute("SELECT count(DISTINCT is_new) FROM entries").fetchone()[0] < 2:
            return
        for number, is_new, body in db.execute("SELECT id, is_new, body FROM entries"):
            question, traits = describe(_decode(body).case)
            count, row = len(traits), (number, is_new, question, dumps(traits))
            db.execute("INSERT INTO traits VALUES (?, ?, ?, ?)", row)
        for index in range(count):
            rows = db.execute(_BY_TRAIT, [f"$[{index}]"])
            for _, alike in itertools.groupby(rows, key=lambda row: row[0]):
                if len(group := list(alike)) > 1:
                    chosen = choose([Waiting(*row[1:]) for row in group])
                    db.executemany("INSERT INTO partners (old, new) VALUES (?, ?)", chosen)
            db.execute(f"DELETE FROM traits WHERE {_IS_PAIRED}")
        yield from ((_decode(old), _decode(new)) for old, new in db.execute(_PARTNERS))
        db.execute(f"DELETE FROM entries WHERE {_IS_PAIRED}")

    def rest(self, *, is_new: bool) -> Iterator[Entry]:
        """The entries of one side that are still here, in their own order."""
        sql = "SELECT body FROM entries WHERE is_new = ? ORDER BY position"
        return (_decode(body) for (body,) in self._db.execute(sql, [is_new]))
