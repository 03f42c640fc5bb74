"""People's reviews, judges' drafts of them, and the random samples drawn for review."""

from collections.abc import Collection, Iterable
from typing import Literal

import msgspec
from msgspec.structs import replace

from llmeval.core.types import Data
from llmeval.store.database import stored
from llmeval.store.reader import Store

Origin = Literal["page", "import", "corrected", "accepted"]
"""`corrected` and `accepted` say what the reviewer made of a suggestion that was in view."""


class Review(Data, frozen=True, kw_only=True):
    """One person's score for one reply, with enough to be read after its run is gone."""

    key: str
    """Names what was asked and the reply."""
    reviewer: str
    score: float
    scale: str
    comment: str = ""
    origin: Origin
    time: str
    prompt: str
    reply: str
    case: str
    case_key: str
    variant: str
    number: int
    id: int = 0


class Draft(Data, frozen=True, kw_only=True):
    """What a judge made of a reply, before calibration. It was shown the reviews in `examples`."""

    key: str
    score: float
    comment: str = ""
    model: str = ""
    examples: dict[int, str] = {}
    """Each review's id, and its reply's key."""
    cost: float | None = None


_decode_review = msgspec.json.Decoder(Review).decode


class Reviews:
    """Entries are only ever added: a correction takes an earlier one's place, and keeps it."""

    def __init__(self, store: Store) -> None:
        self._db = store.db

    def _read(self, condition: str, *values: object) -> list[Review]:
        rows = self._db.rows(f"SELECT id, body FROM reviews WHERE {condition} ORDER BY id", values)
        return [replace(_decode_review(body), id=id) for id, body in rows]

    def current(self, after: int = 0) -> list[Review]:
        """The reviews in force, oldest first, of the replies with an entry newer than `after`."""
        return self._read("current AND key IN (SELECT key FROM reviews WHERE id > ?)", after)

    def entries(self, key: str | None = None) -> list[Review]:
        """Every entry, or every one for a reply, oldest first."""
        return self._read("key = ?", key) if key else self._read("1")

    def numbered(self, ids: Iterable[int]) -> list[Review]:
        """The entries with these ids, whether or not they have been corrected since."""
        return self._read("id IN (SELECT value FROM json_each(?))", stored(list(ids)))

    def add(self, reviews: Iterable[Review], replaced: Collection[int] = ()) -> None:
        """Store all or none. Each replaces its reviewer's entry for that reply in that case."""
        with self._db.transaction() as db:
            db.executemany("UPDATE reviews SET current = 0 WHERE id = ?", [[n] for n in replaced])
            for review in reviews:
                slot = review.key, review.reviewer, review.case_key
                db.execute(
                    "UPDATE reviews SET current = 0 WHERE (key, reviewer, case_key) = (?, ?, ?)",
                    slot,
                )
                db.execute(
                    "INSERT INTO reviews VALUES (NULL, ?, ?, ?, 1, ?)",
                    (*slot, stored(replace(review, id=0))),
                )

    def withdraw(self, ids: Collection[int]) -> None:
        """Take reviews out of force. Like corrected ones, they stay among the entries."""
        self._db.write("UPDATE reviews SET current = 0 WHERE id = ?", [[n] for n in ids])

    def judges(self, reviewer: str, scale: str) -> list[str]:
        """The identities of the judges that have drafted for a reviewer, the latest first."""
        sql = "SELECT judge FROM drafts WHERE reviewer = ? AND scale = ? GROUP BY judge"
        return [row[0] for row in self._db.rows(sql + " ORDER BY max(id) DESC", (reviewer, scale))]

    def drafts(self, reviewer: str, scale: str, judge: str) -> dict[str, Draft]:
        """A judge's latest draft for each reply."""
        sql = "SELECT body FROM drafts WHERE (reviewer, scale, judge) = (?, ?, ?) ORDER BY id"
        rows = self._db.rows(sql, (reviewer, scale, judge))
        return {d.key: d for d in (msgspec.json.decode(body, type=Draft) for (body,) in rows)}

    def keep_draft(self, reviewer: str, scale: str, judge: str, draft: Draft) -> None:
        row = reviewer, scale, judge, stored(draft)
        self._db.write("INSERT INTO drafts VALUES (NULL, ?, ?, ?, ?)", [row])

    def samples(self) -> dict[str, tuple[int, int]]:
        """The seed and size of the sample that was drawn from each population."""
        return {name: (seed, size) for name, seed, size in self._db.rows("SELECT * FROM samples")}

    def keep_sample(self, population: str, seed: int, size: int) -> None:
        """A sample can grow, but keeps its seed: nobody may draw again until it suits them."""
        self._db.write(
            "INSERT INTO samples VALUES (?, ?, ?)"
            " ON CONFLICT (population) DO UPDATE SET size = max(size, excluded.size)",
            [(population, seed, size)],
        )
