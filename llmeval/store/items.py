"""The tries that can be reviewed, in temporary databases, so that a run of any size fits."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

from llmeval.core.errors import StoreError
from llmeval.core.jsontext import dumps
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Score
from llmeval.store.spilling import scratch

_ITEMS = """
    CREATE TABLE items (
        id INTEGER PRIMARY KEY, key, variant, position, label, case_key, number, split, scores
    )"""
_INDEXES = """
    CREATE INDEX by_key ON items (key);
    CREATE INDEX by_variant ON items (variant, key, number, case_key)"""
_FIRST_OF_ITS_KEY = "id = (SELECT min(id) FROM items AS same WHERE same.key = items.key)"
_ORDER = """
    CREATE TEMP TABLE ranked (rank, key);
    CREATE TABLE places (id INTEGER PRIMARY KEY, key)"""
_SORT = """
    INSERT INTO places (key) SELECT key FROM ranked ORDER BY rank, key;
    DROP TABLE ranked;
    CREATE INDEX by_key ON places (key)"""

_decode_scores = msgspec.json.Decoder(tuple[Score, ...]).decode


class Item(msgspec.Struct, frozen=True, gc=False):
    """One try that has a reply, without its texts. Tries with the same reply share a `key`."""

    key: str
    variant: VariantInfo
    position: int
    case: str
    case_key: str
    number: int
    split: float
    """How far apart its scores are, among metrics and judges, from 0 to 1."""
    scores: tuple[Score, ...]

    def score(self, name: str) -> Score | None:
        return next((score for score in self.scores if score.name == name), None)


@contextmanager
def _filling(db: sqlite3.Connection) -> Iterator[None]:
    try:
        with db:
            yield
    except sqlite3.OperationalError as error:
        raise StoreError(
            f"Cannot sort the run's replies in the temporary folder: {error}. Free some disk "
            "space, or set TMPDIR to another folder."
        ) from error


class ItemIndex:
    """Finds the items of a run's `variants`. Once it is built, threads may share it."""

    def __init__(self, variants: Iterable[VariantInfo], items: Iterable[Item]) -> None:
        self._variants = {variant.id: variant for variant in variants}
        self._db, self._lock = scratch(self, _ITEMS), threading.Lock()
        self._db.create_function("stripped", 1, str.strip, deterministic=True)
        with _filling(self._db):
            self._db.executemany(f"INSERT INTO items VALUES (NULL{', ?' * 8})", map(_row, items))
            self._db.executescript(_INDEXES)

    def _rows(self, sql: str, values: Sequence[object] = ()) -> Iterator[Any]:
        with self._lock:
            cursor = self._db.execute(sql, values)
        size = 1  # most callers want only the first row
        while True:
            with self._lock:
                batch = cursor.fetchmany(size)
            yield from batch
            if len(batch) < size:
                return
            size = min(2 * size, 64)

    def _items(self, condition: str, *values: object, order: str = "id") -> Iterator[Item]:
        rows = self._rows(f"SELECT * FROM items WHERE {condition} ORDER BY {order}", values)
        for _, key, variant, position, case, case_key, number, split, scores in rows:
            info = self._variants[variant]
            yield Item(key, info, position, case, case_key, number, split, _decode_scores(scores))

    def with_key(
        self, key: str, *, case_key: str | None = None, case: str | None = None
    ) -> Iterator[Item]:
        """The tries that gave a reply, in the run's order; if asked, only those of one case."""
        condition = "key = ? AND case_key = coalesce(?, case_key) AND label = coalesce(?, label)"
        return self._items(condition, _storable(key), case_key, case and _storable(case))

    def first(self, key: str) -> Item | None:
        """The first try that gave a reply."""
        return next(self.with_key(key), None)

    def firsts(self) -> Iterator[Item]:
        """The first try of each different reply."""
        return self._items(_FIRST_OF_ITS_KEY)

    def authors(self, key: str) -> list[VariantInfo]:
        """The variants that gave a reply."""
        rows = self._rows(
            "SELECT DISTINCT variant FROM items INDEXED BY by_key WHERE key = ?", [key]
        )
        return [self._variants[variant] for (variant,) in rows]

    def of_variant(self, variant: VariantInfo) -> Iterator[Item]:
        """A variant's tries, in an order that depends on their content alone."""
        return self._items("variant = ?", variant.id, order="key, number, case_key, id")

    def keys_and_numbers(self, variant: VariantInfo) -> Iterator[tuple[str, int]]:
        """The key and the number of each of a variant's tries, sorted."""
        sql = "SELECT key, number FROM items WHERE variant = ? ORDER BY key, number"
        return self._rows(sql, [variant.id])

    def of_case(self, name: str) -> list[Item]:
        """The tries of the cases with this name, whatever spaces are around theirs."""
        with self._lock, _filling(self._db):
            self._db.execute("CREATE INDEX IF NOT EXISTS by_case ON items (stripped(label))")
        return list(self._items("stripped(label) = ?", _storable(name)))

    def case_names(self, limit: int) -> list[str]:
        """The first `limit` names that `of_case` finds."""
        rows = self._rows("SELECT DISTINCT stripped(label) FROM items LIMIT ?", [limit])
        return [name for (name,) in rows]


def _row(item: Item) -> tuple[object, ...]:
    place = item.variant.id, item.position, item.case, item.case_key, item.number
    return item.key, *place, item.split, dumps(item.scores)


def _storable(text: str) -> str:
    """Text from a sheet may hold half of a surrogate pair, which SQLite refuses."""
    return text.encode(errors="replace").decode()


class KeyOrder:
    """Replies' keys, sorted by their rank and then by themselves. Places count from 0."""

    def __init__(self, ranked: Iterable[tuple[float, str]]) -> None:
        self._db = scratch(self, _ORDER)
        with _filling(self._db):
            self._db.executemany("INSERT INTO ranked VALUES (?, ?)", ranked)
            self._db.executescript(_SORT)
        self.size: int = self._db.execute("SELECT count(*) FROM places").fetchone()[0]

    def place(self, key: str) -> int | None:
        """Where a key is, or None if it is not among them."""
        row = self._db.execute("SELECT id - 1 FROM places WHERE key = ?", [key]).fetchone()
        return int(row[0]) if row else None

    def keys(self, start: int = 0) -> Iterator[str]:
        """The keys from the place `start` on."""
        rows = self._db.execute("SELECT key FROM places WHERE id > ? ORDER BY id", [start])
        return (key for (key,) in rows)
