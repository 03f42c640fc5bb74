"""Read-only queries for pages, which show a few cases of a run that may be very large."""

from llmeval.core.runs import VariantInfo
from llmeval.core.types import Case
from llmeval.store.reader import Store

_BY_KEY = """
    SELECT c.position FROM variants v JOIN cases c USING (case_set)
    WHERE v.id = ? AND c.key = ?"""


def case_set_of(store: Store, variant: VariantInfo) -> int:
    """A number that variants share if they have the same cases at the same positions."""
    return int(store.db.one("SELECT case_set FROM variants WHERE id = ?", [variant.id])[0])


def position_of(store: Store, variant: VariantInfo, case: Case) -> int | None:
    """Where a variant has the question that a case of another run asks."""
    # Keys have no index, and most cases stay in their place.
    row = store.db.one(f"{_BY_KEY} AND c.position = ?", [variant.id, case.key, case.position])
    row = row or store.db.one(_BY_KEY, [variant.id, case.key])
    return int(row[0]) if row else None


def data_version(store: Store) -> int:
    """A number that changes whenever another connection writes to the store."""
    return int(store.db.one("PRAGMA data_version")[0])


def runs_deleted(store: Store) -> int:
    """A number that grows whenever a run is deleted, since no run's id is used again."""
    last_id = "coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'runs'), 0)"
    return int(store.db.one(f"SELECT {last_id} - count(*) FROM runs")[0])
