"""A run's replies, joined by their content with the reviews that people have given them."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from llmeval.core.errors import ConfigError
from llmeval.core.runs import RunInfo
from llmeval.core.types import Entry, Try
from llmeval.review.exchanges import Exchange, exchanges
from llmeval.review.replies import Reading, Replies
from llmeval.review.scales import ReviewScale
from llmeval.store import Store
from llmeval.store.items import Item
from llmeval.store.reviews import Origin, Review, Reviews


class ReviewSet:
    """The replies of `run`, if there is one, and all of the project's reviews.

    The run is read when its replies are first needed, unless `replies` has them already.
    """

    def __init__(self, store: Store, run: RunInfo | None, replies: Replies | None = None) -> None:
        self.store, self.run, self.tables = store, run, Reviews(store)
        self._replies = replies
        self._reviews: dict[str, list[Review]] = {}
        self._scopes: dict[tuple[str, str, str], dict[str, str]] = {}
        self._values: dict[tuple[Reading, int], float | None] = {}
        self._newest = 0
        self.refresh()

    @functools.cached_property
    def replies(self) -> Replies:
        return self._replies or Replies(self.store, self.run)

    def read(self, item: Item) -> tuple[Exchange, Entry, Try]:
        """An item's texts, with its entry and its try, read from the store."""
        for entry in self.store.entries(item.variant, [item.position]):
            for attempt, exchange in exchanges(item.variant, entry):
                if attempt.number == item.number and exchange.key == item.key:
                    return exchange, entry, attempt
        raise ConfigError("The run has been deleted or resumed meanwhile. Start the command again.")

    def refresh(self) -> None:
        """Take in the reviews that have been stored since, also by other processes."""
        changed = defaultdict(list)
        for review in self.tables.current(after=self._newest):
            changed[review.key].append(review)
            self._newest = review.id
        self._reviews |= changed

    def reload(self) -> None:
        """Read all reviews again, which also drops those that have been withdrawn."""
        self._reviews, self._newest = {}, 0
        self.refresh()

    def reviews(self, reviewer: str | None = None, key: str | None = None) -> list[Review]:
        """The reviews in force, oldest first; if asked, only one person's or one reply's."""
        lists = [self._reviews.get(key, [])] if key else self._reviews.values()
        found = (r for reviews in lists for r in reviews if reviewer in (None, r.reviewer))
        return sorted(found, key=lambda review: review.id)

    def tries_of(self, review: Review) -> Iterator[Item]:
        """The tries that a review is about. If cases share the reply, only its own case's."""
        return self.replies.index.with_key(review.key, **self._scope(review))

    def _scope(self, review: Review) -> dict[str, str]:
        """What finds a review's case among those with its reply: its key, its name, or nothing."""
        if (slot := (review.key, review.case_key, review.case)) not in self._scopes:
            with_key = self.replies.index.with_key
            scopes = {"case_key": review.case_key}, {"case": review.case}
            found = (scope for scope in scopes if next(with_key(review.key, **scope), None))
            self._scopes[slot] = next(found, {})
        return self._scopes[slot]

    def about(self, item: Item, reviewer: str | None = None) -> list[Review]:
        """The reviews that were given to this try, or to the same reply in its case."""
        return [r for r in self.reviews(reviewer, item.key) if self._covers(r, item)]

    def _covers(self, review: Review, item: Item) -> bool:
        if review.case_key == item.case_key or not (scope := self._scope(review)):
            return True
        named = self.replies.index.with_key(item.key, case_key=item.case_key, case=review.case)
        return "case" in scope and next(named, None) is not None

    def review(
        self, item: Item, reviewer: str, score: float, scale: str, comment: str, origin: Origin
    ) -> Review:
        """A new review, which is not yet stored."""
        exchange = self.read(item)[0]
        return Review(
            key=item.key,
            reviewer=reviewer,
            score=score,
            scale=scale,
            comment=comment,
            origin=origin,
            time=now(),
            prompt=exchange.prompt,
            reply=exchange.reply,
            case=item.case,
            case_key=item.case_key,
            variant=item.variant.label,
            number=item.number,
        )

    def scale(self, given: str | None = None, reviewer: str | None = None) -> ReviewScale:
        """The scale to review on: `given`, the reviewer's latest, the metrics' or else 1 to 5."""
        if given:
            return ReviewScale.parse(given)
        if reviewer and (own := self.reviews(reviewer)):
            return ReviewScale.parse(own[-1].scale)
        spans = {score.scale for score in self.replies.metrics.values() if score.scale}
        found = {ReviewScale(int(a), int(b)) for a, b in spans if ReviewScale.can_span(a, b)}
        # Shares, such as recall or BLEU, have this scale, and people seldom score on it.
        found = found - {ReviewScale(0, 1)} or found
        if len(found) > 1:
            names = ", ".join(sorted(scale.name for scale in found))
            raise ConfigError(f'The metrics have several scales ({names}). Choose with "--scale".')
        return found.pop() if found else ReviewScale(1, 5)

    def value(self, review: Review, reading: Reading) -> float | None:
        """What a metric made of a reviewed reply."""
        if (slot := (reading, review.id)) not in self._values:
            values = map(reading, self.tries_of(review))
            self._values[slot] = next((value for value in values if value is not None), None)
        return self._values[slot]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
