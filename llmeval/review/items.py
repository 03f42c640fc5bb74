"""A run's replies, joined by their content with the reviews that people have given them."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.core.types import Entry, Score, Try
from llmeval.review.exchanges import Exchange, exchanges
from llmeval.review.scales import ReviewScale
from llmeval.store import Store
from llmeval.store.reviews import Origin, Review, Reviews


class Item(Struct, frozen=True, gc=False):
    """One try that has a reply, without its texts, so that a large run fits in memory."""

    key: str
    variant: VariantInfo
    position: int
    case: str
    case_key: str
    number: int
    scores: tuple[Score, ...]
    split: float
    """How far apart its judges are, from 0 to 1."""

    def score(self, name: str) -> Score | None:
        return next((score for score in self.scores if score.name == name), None)


Reading = Callable[[Item], float | None]


class ReviewSet:
    """The replies of `run`, if there is one, and all of the project's reviews."""

    def __init__(self, store: Store, run: RunInfo | None) -> None:
        self.store, self.run, self.tables = store, run, Reviews(store)
        self.variants = store.variants(run.id) if run else []
        self.items = [item for variant in self.variants for item in self._items(variant)]
        self.by_key: dict[str, list[Item]] = {}
        for item in self.items:
            self.by_key.setdefault(item.key, []).append(item)
        self._reviews: dict[str, list[Review]] = {}
        self._reviewed: dict[tuple[str, str, str], tuple[list[Item], set[str]]] = {}
        self._newest = 0
        self.refresh()

    def _items(self, variant: VariantInfo) -> Iterator[Item]:
        for entry in self.store.entries(variant):
            case = entry.case
            for attempt, exchange in exchanges(variant, entry):
                given = [score for score in attempt.scores if score.status != "error"]
                votes = [vote.normalized for s in given for vote in s.votes or [s]]
                known = [vote for vote in votes if vote is not None] or [0]
                yield Item(
                    key=exchange.key,
                    variant=variant,
                    position=case.position,
                    case=case.label,
                    case_key=case.key,
                    number=attempt.number,
                    scores=tuple(replace(score, reason="", parts=(), votes=()) for score in given),
                    split=max(known) - min(known),
                )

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

    def tries_of(self, review: Review) -> list[Item]:
        """The tries that a review is about. If cases share the reply, only its own case's."""
        return self._tries_and_cases(review)[0]

    def _tries_and_cases(self, review: Review) -> tuple[list[Item], set[str]]:
        if (slot := (review.key, review.case_key, review.case)) not in self._reviewed:
            items = self.by_key.get(review.key, [])
            own = [item for item in items if item.case_key == review.case_key]
            own = own or [item for item in items if item.case == review.case] or items
            self._reviewed[slot] = own, {item.case_key for item in own}
        return self._reviewed[slot]

    def about(self, item: Item, reviewer: str | None = None) -> list[Review]:
        """The reviews that were given to this try, or to the same reply in its case."""
        return [
            r
            for r in self.reviews(reviewer, item.key)
            if item.case_key in self._tries_and_cases(r)[1]
        ]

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

    @functools.cached_property
    def metrics(self) -> dict[str, Score]:
        """Each metric's name, and one of its scores."""
        return {score.name: score for item in self.items for score in item.scores}

    def scale(self, given: str | None = None, reviewer: str | None = None) -> ReviewScale:
        """The scale to review on: `given`, the reviewer's latest, the metrics' or else 1 to 5."""
        if given:
            return ReviewScale.parse(given)
        if reviewer and (own := self.reviews(reviewer)):
            return ReviewScale.parse(own[-1].scale)
        spans = {score.scale for score in self.metrics.values() if score.scale}
        found = {ReviewScale(int(a), int(b)) for a, b in spans if ReviewScale.can_span(a, b)}
        if len(found) > 1:
            names = ", ".join(sorted(scale.name for scale in found))
            raise ConfigError(f'The metrics have several scales ({names}). Choose with "--scale".')
        return found.pop() if found else ReviewScale(1, 5)

    def reading(self, name: str, scale: ReviewScale) -> tuple[Reading, bool]:
        """A function from an item to a metric's value, and whether all values lie on `scale`.

        A value with a scale of its own is mapped onto `scale`. A bare number is taken as it is.
        """
        if name not in self.metrics:
            raise ConfigError(f"The run has no metric {shown(name)}. {suggest(name, self.metrics)}")

        def value(item: Item) -> float | None:
            if (score := item.score(name)) is None:
                return None
            number, share = type(score.value) in (int, float), score.normalized
            if score.status != "ungraded" and (scale.binary or (share is None and not number)):
                share = score.status == "pass"
            if share is not None:  # rounded, so that 2.5 stays a half on its way back
                return round(scale.min + share * scale.span, 12)
            return float(score.value) if number else None

        values = (v for v in map(value, self.items) if v is not None)
        return value, all(scale.min <= v <= scale.max for v in values)

    def value(self, review: Review, reading: Reading) -> float | None:
        """What a metric made of a reviewed reply."""
        return next((v for v in map(reading, self.tries_of(review)) if v is not None), None)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
