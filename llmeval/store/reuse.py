"""Finds the stored replies that a run need not buy: to resume, to rescore, or as a cache."""

from collections.abc import Mapping
from typing import Any

from llmeval.core.events import Progress
from llmeval.core.types import Reply, Try
from llmeval.store.database import Database
from llmeval.store.reader import decode_messages, decode_try

# Indexes on hashes slow every write, so each is made when a run first needs it.
_BY_REQUEST = "CREATE INDEX IF NOT EXISTS tries_by_request ON tries (request, grading)"
_BY_KEY = "CREATE INDEX IF NOT EXISTS cases_by_key ON cases (case_set, key)"

_EARLIER = """
    SELECT t.id, t.paid, t.grading, t.body, v.run, t.number
    FROM tries t INDEXED BY tries_by_request CROSS JOIN variants v ON v.id = t.variant
    WHERE t.request = :request AND t.number <= :total
    AND (v.run = :run AND NOT v.current OR :cache AND v.run != :run) AND """
_SEARCHES = (  # the same case's own tries first, and then those of any that asks the same
    _EARLIER + "t.grading = :grading ORDER BY v.run = :run DESC, v.label = :label DESC, t.id DESC",
    _EARLIER + "t.grading != :grading",
)
# CROSS JOIN fixes the order. Left to itself, SQLite scans all of a variant's tries for each case.
_OF_SOURCE = """
    SELECT e.messages, t.body FROM variants v
    CROSS JOIN cases c INDEXED BY cases_by_key ON c.case_set = v.case_set AND c.key = ?2
    CROSS JOIN entries e ON e.variant = v.id AND e.position = c.position
    CROSS JOIN tries t ON t.variant = v.id AND t.position = c.position WHERE v.id = ?1"""


_DECIDED = "pass", "fail"

Slot = tuple[int, int, int]
"""A try's variant, its case's position, and its number."""


class Recall:
    """With `sources`, which maps a variant's label to the id of a stored one, it rescores."""

    def __init__(
        self, db: Database, run: int, sources: Mapping[str, int] | None, *, resuming: bool
    ) -> None:
        self._db, self._run, self._sources, self._resuming = db, run, sources, resuming
        self.moved: dict[Slot, tuple[int, float | None]] = {}
        """The row and the cost of each try that a resumed run is taking over."""
        self._taken: set[int] = set()
        self._indexes: set[str] = set()

    def settle(self, slot: Slot) -> None:
        """Forget a try whose row has been rewritten for good."""
        if slot in self.moved:
            self._taken.discard(self.moved.pop(slot)[0])

    def _index(self, statement: str) -> None:
        if statement not in self._indexes:
            with self._db.transaction() as db:
                db.execute(statement)
            self._indexes.add(statement)

    def fill(self, entry: Progress, *, cache: bool) -> None:
        """Put the stored tries that `entry` can use into it, with any scores that still hold."""
        if self._sources is not None:
            self._recall_source(entry, self._sources[entry.variant.label])
        elif cache or self._resuming:
            self._recall_request(entry, cache)

    def _recall_source(self, entry: Progress, source: int) -> None:
        self._index(_BY_KEY)
        for messages, body in self._db.rows(_OF_SOURCE, (source, entry.case.key)):
            old = decode_try(body)
            reply, error = old.reply, None if old.reply else old.error
            if reply and reply.redacted:
                reply, error = None, "the reply held a secret, so it was not stored whole"
            elif reply and entry.variant.model == "recorded" and not _is_own(reply, entry, old):
                continue  # another row's, which asked the same
            entry.messages = decode_messages(messages)
            entry.tries[old.number] = Try(old.number, reply=reply, error=error, cached=True)

    def _recall_request(self, entry: Progress, cache: bool) -> None:
        self._index(_BY_REQUEST)
        values: Any = {
            "request": entry.request,
            "grading": entry.grading,
            "label": entry.variant.label,
            "run": self._run,
            "cache": cache,
            "total": entry.variant.rule.total,
        }
        found = (row for sql in _SEARCHES for row in self._db.rows(sql, values))
        for row, paid, grading, body, run, number in found:
            if number in entry.tries or row in self._taken:
                continue
            old = decode_try(body)
            decided = run == self._run and grading == entry.grading and old.status in _DECIDED
            if old.reply is None or old.reply.error or (old.reply.redacted and not decided):
                continue
            if run == self._run:
                self.moved[entry.variant.id, entry.case.position, number] = row, paid
                self._taken.add(row)
                scores = old.scores if grading == entry.grading else ()
                entry.tries[number] = Try(number, None, old.reply, scores, cached=old.cached)
            else:
                entry.tries[number] = Try(number, reply=old.reply, cached=True)
            if len(entry.tries) == values["total"]:
                return


def _is_own(reply: Reply, entry: Progress, old: Try) -> bool:
    """Whether a recorded reply is still what its case has on record."""
    outputs = (entry.case.outputs or ())[old.number - 1 : old.number]
    return any(
        text == reply.text or (reply.reasoning and text.endswith(reply.text)) for text in outputs
    )
