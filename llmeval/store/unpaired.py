"""Keeps the entries that wait for a partner in a comparison, on disk, however many they are."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from llmeval.core.jsontext import dumps
from llmeval.core.keys import question_of
from llmeval.core.types import Case, Entry
from llmeval.store.spilling import Pair, scratch

_SCHEMA = """
    CREATE TABLE entries (id INTEGER PRIMARY KEY, is_new, position, identity, body);
    CREATE INDEX by_identity ON entries (identity) WHERE identity IS NOT NULL;
    CREATE TABLE candidates (id INTEGER PRIMARY KEY, is_new, question, keys);
    CREATE TABLE partners (new INTEGER PRIMARY KEY, old INTEGER)"""
_BY_KEY = """
    SELECT json_extract(keys, ?) AS shared, id, is_new, question FROM candidates
    WHERE shared IS NOT NULL ORDER BY shared, id"""
_PARTNERS = """
    SELECT a.body, b.body FROM partners
    CROSS JOIN entries a ON a.id = old CROSS JOIN entries b ON b.id = new ORDER BY new"""
_IS_PAIRED = "id IN (SELECT old FROM partners UNION ALL SELECT new FROM partners)"
_decode = msgspec.json.Decoder(Entry).decode


class Candidate(NamedTuple):
    """An entry among those that share a key."""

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
        keys_of: Callable[[Case], Sequence[str | None]],
        choose: Callable[[list[Candidate]], list[tuple[int, int]]],
    ) -> Iterator[Pair]:
        """Remove and return pairs, found by each of a case's `keys_of` in turn.

        `choose` is given the entries that are left and share a key. It returns the ids of each old
        and new one to pair.
        """
        db, count = self._db, 0
        if db.execute("SELECT count(DISTINCT is_new) FROM entries").fetchone()[0] < 2:
            return
        for number, is_new, body in db.execute("SELECT id, is_new, body FROM entries"):
            keys = keys_of(case := _decode(body).case)
            count, row = len(keys), (number, is_new, question_of(case.key), dumps(keys))
            db.execute("INSERT INTO candidates VALUES (?, ?, ?, ?)", row)
        for index in range(count):
            rows = db.execute(_BY_KEY, [f"$[{index}]"])
            for _, alike in itertools.groupby(rows, key=lambda row: row[0]):
                if len(group := list(alike)) > 1:
                    chosen = choose([Candidate(*row[1:]) for row in group])
                    db.executemany("INSERT INTO partners (old, new) VALUES (?, ?)", chosen)
            db.execute(f"DELETE FROM candidates WHERE {_IS_PAIRED}")
        yield from ((_decode(old), _decode(new)) for old, new in db.execute(_PARTNERS))
        db.execute(f"DELETE FROM entries WHERE {_IS_PAIRED}")

    def rest(self, *, is_new: bool) -> Iterator[Entry]:
        """The entries of one side that are still here, in their own order."""
        sql = "SELECT body FROM entries WHERE is_new = ? ORDER BY position"
        return (_decode(body) for (body,) in self._db.execute(sql, [is_new]))
