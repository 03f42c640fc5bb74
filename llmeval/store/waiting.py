"""Holds what is known of the entries that wait for a batch job, in a temporary file."""

import pickle
from typing import Generic, TypeVar

from llmeval.store.spilling import scratch

T = TypeVar("T")
_SCHEMA = "CREATE TABLE kept (variant, position, body, UNIQUE (variant, position))"


class WaitingEntries(Generic[T]):
    """Something for each entry, by its variant's id and its case's position."""

    def __init__(self) -> None:
        self._db = scratch(self, _SCHEMA)

    def put(self, variant: int, position: int, value: T) -> None:
        values = variant, position, pickle.dumps(value)
        self._db.execute("REPLACE INTO kept VALUES (?, ?, ?)", values)

    def take(self, variant: int, position: int) -> T | None:
        """What was put there, after which the entry no longer waits. None if it did not."""
        sql = "DELETE FROM kept WHERE variant = ? AND position = ? RETURNING body"
        rows = self._db.execute(sql, (variant, position)).fetchall()
        return pickle.loads(rows[0][0]) if rows else None

    def positions(self, variant: int) -> set[int]:
        rows = self._db.execute("SELECT position FROM kept WHERE variant = ?", [variant])
        return {position for (position,) in rows}
