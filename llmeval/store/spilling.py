"""Collections for a comparison of any size: entries wait on disk, and labels are packed tightly."""

import bisect
import itertools
import sqlite3
import weakref
from array import array
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, overload

import msgspec

from llmeval.core.jsontext import dumps
from llmeval.core.types import Case, Entry

T = TypeVar("T")
Pair = tuple[Entry, Entry]

_IN_MEMORY = 50  # pairs, which is more than a report shows unless it is told
_decode_pair = msgspec.json.Decoder(Pair).decode


class _ReadOnDemand(Sequence[T]):
    def _item(self, index: int) -> T:
        raise NotImplementedError

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> list[T]: ...
    def __getitem__(self, index: Any) -> Any:
        chosen = range(len(self))[index]
        return list(map(self._item, chosen)) if isinstance(chosen, range) else self._item(chosen)


class Labels(_ReadOnDemand[str]):
    """A growing list of short texts, in 8 bytes each besides their own."""

    def __init__(self) -> None:
        self._text, self._ends = bytearray(), array("q", [0])

    def append(self, label: str) -> None:
        self._text += label.encode(errors="replace")
        self._ends.append(len(self._text))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def _item(self, index: int) -> str:
        return self._text[self._ends[index] : self._ends[index + 1]].decode()


class LoneCases:
    """Cases of one side that found no partner."""

    def __init__(self) -> None:
        self._keys, self._labels = array("q"), Labels()

    def add(self, case: Case) -> None:
        self._keys.append(hash(case.key))
        self._labels.append(case.label)

    def split(self, others: "LoneCases") -> tuple[Labels, Labels]:
        """The labels of those that ask what none of the `others` does, and of the rest."""
        known = array("q", sorted(others._keys)) if self._keys else ()
        alone, asked_again = Labels(), Labels()
        for key, label in zip(self._keys, self._labels, strict=True):
            place = bisect.bisect_left(known, key)
            is_known = place < len(known) and known[place] == key
            (asked_again if is_known else alone).append(label)
        return alone, asked_again


class Pairs(_ReadOnDemand[Pair]):
    """A growing list of pairs of entries. All but the first few are in a temporary file."""

    def __init__(self) -> None:
        self.labels = Labels()
        self._first: list[Pair] = []
        self._db: sqlite3.Connection | None = None

    def append(self, pair: Pair) -> None:
        if len(self._first) < _IN_MEMORY:
            self._first.append(pair)
        else:
            self._db = self._db or scratch(
                self, "CREATE TABLE pairs (id INTEGER PRIMARY KEY, body)"
            )
            self._db.execute("INSERT INTO pairs VALUES (?, ?)", (len(self), dumps(pair)))
        self.labels.append(pair[1].case.label)

    def __len__(self) -> int:
        return len(self.labels)

    def _item(self, index: int) -> Pair:
        if index < _IN_MEMORY or self._db is None:
            return self._first[index]
        (body,) = self._db.execute("SELECT body FROM pairs WHERE id = ?", [index]).fetchone()
        return _decode_pair(body)

    def __iter__(self) -> Iterator[Pair]:
        rows = self._db.execute("SELECT body FROM pairs ORDER BY id") if self._db else ()
        return itertools.chain(self._first, (_decode_pair(body) for (body,) in rows))


def scratch(owner: object, schema: str) -> sqlite3.Connection:
    """A temporary database, which lasts as long as its owner."""
    db = sqlite3.connect("", check_same_thread=False)
    weakref.finalize(owner, db.close).atexit = False  # when another thread may still be using it
    db.executescript(f"PRAGMA journal_mode = OFF; {schema}")
    return db
