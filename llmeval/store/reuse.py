"""Finds stored replies that a run need not pay for again: to resume, to rescore, or as a cache."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from llmeval.core.events import Progress
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Entry, Reply, Try
from llmeval.store.reader import Store
from llmeval.store.rows import DAMAGE, TRY_COLUMNS

# Indexes on hashes slow every write, so each is made when a run first needs it.
_BY_REQUEST = "CREATE INDEX IF NOT EXISTS entries_by_request ON entries (request, grading)"
_BY_KEY = "CREATE INDEX IF NOT EXISTS cases_by_key ON cases (case_set, key)"

_OWN = "SELECT grading FROM entries WHERE variant = ? AND position = ? AND request = ?"
_EARLIER = """
    SELECT e.variant, e.position, e.grading,
        v.run IN (SELECT value FROM json_each(:lineage)) AS related
    FROM entries e INDEXED BY entries_by_request CROSS JOIN variants v ON v.id = e.variant
    WHERE e.request = :request AND (v.run != :run OR NOT v.current) AND (related OR :cache) AND """
_SEARCHES = (  # the same case's own tries first, and then those of any that asks the same
    _EARLIER + "e.grading = :grading ORDER BY related DESC, v.label = :label DESC, v.id DESC",
    _EARLIER + "e.grading != :grading",
)
_TRIES = f"SELECT {TRY_COLUMNS} FROM tries WHERE variant = ? AND position = ? AND number <= ?"
_POSITION = """
    SELECT c.position FROM variants v
    CROSS JOIN cases c INDEXED BY cases_by_key ON c.case_set = v.case_set AND c.key = ?2
    WHERE v.id = ?1"""
_REPLACED = "SELECT 1 FROM variants WHERE run = ? AND NOT current"

_Place = tuple[int, int]
"""An entry's variant, and its case's position."""


class EarlierTries:
    """The tries of a run that is `reopened`, of the runs that it continues, and of the cache."""

    def __init__(self, store: Store, run: int, *, reopened: bool) -> None:
        self._store, self._run, self._reopened = store, run, reopened
        lineage = store.lineage(run)
        self._lineage = json.dumps(lineage)
        self._continues = len(lineage) > 1 or bool(store.db.one(_REPLACED, [run]))
        self._indexed = False
        self._taken: set[_Place] = set()

    def find(
        self,
        entry: Progress,
        usable: Callable[[Reply], bool],
        *,
        cache: bool,
        stale: Collection[str],
    ) -> list[Try]:
        """The tries that an entry can start from, without status or `stale` scores."""
        if not (cache or self._reopened or self._continues):
            return []
        found: dict[int, Try] = {}
        own, total = (entry.variant.id, entry.case.position), entry.variant.rule.total
        for place, grading, related in self._candidates(entry, cache):
            if related and place in self._taken:  # two cases of one run never share a sample
                continue
            graded = related and grading == entry.grading
            for old in self._tries(place, total):
                reply = old.reply
                if old.number in found or reply is None or not usable(reply):
                    continue
                if reply.redacted and not (graded and not stale and old.status in ("pass", "fail")):
                    continue
                kept = tuple(s for s in old.scores if s.name not in stale) if graded else ()
                cached = old.cached or place != own
                found[old.number] = Try(old.number, None, reply, kept, None, cached)
                if related and place != own:
                    self._taken.add(place)
            if len(found) == total:
                break
        return list(found.values())

    def _candidates(self, entry: Progress, cache: bool) -> Iterator[tuple[_Place, str, bool]]:
        """Entries with this request, each with its grading and whether it is in the lineage."""
        db, own = self._store.db, (entry.variant.id, entry.case.position)
        if self._reopened and (row := db.one(_OWN, (*own, entry.request))):
            yield own, row[0], True
        if not (cache or self._continues):
            return
        if not self._indexed:
            db.define(_BY_REQUEST)
            self._indexed = True
        values: Any = {
            "request": entry.request,
            "grading": entry.grading,
            "label": entry.variant.label,
            "run": self._run,
            "lineage": self._lineage,
            "cache": cache,
        }
        for sql in _SEARCHES:
            for variant, position, grading, related in db.rows(sql, values):
                yield (variant, position), grading, bool(related)

    def _tries(self, place: _Place, total: int) -> Iterator[Try]:
        for row in self._store.db.rows(_TRIES, (*place, total)):
            with suppress(*DAMAGE):  # asking again mends it
                yield self._store.rows.attempt(row)


def entry_finder(
    store: Store, variants: Mapping[str, VariantInfo]
) -> Callable[[str, str], Entry | None]:
    """A function that gives the stored entry for a variant's label and a case's key."""
    store.db.define(_BY_KEY)

    def find(label: str, key: str) -> Entry | None:
        row = store.db.one(_POSITION, (variants[label].id, key))
        return next(store.entries(variants[label], row)) if row else None

    return find
