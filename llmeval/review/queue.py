"""One reviewer's work on one run: what is pending, in which order, and what is suggested."""

import asyncio
import bisect
import functools
import heapq
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from msgspec import Struct

from llmeval.core.errors import ConfigError, shown
from llmeval.judges import Image, images_in
from llmeval.models import ModelClient
from llmeval.review import sampling
from llmeval.review.calibration import Calibration, Errors, Method, Point, case_errors
from llmeval.review.drafting import EXAMPLES, DraftJudge, History, Material
from llmeval.review.replies import Reading
from llmeval.review.review_set import ReviewSet
from llmeval.review.reviewers import usual_spelling
from llmeval.store.items import Item, KeyOrder
from llmeval.store.reviews import Origin, Review

AT_ONCE = 64  # drafts that are being asked for at one time


class Suggestion(Struct, frozen=True, kw_only=True):
    """A model's guess at a review. It is derived when asked for, and is never stored as one."""

    key: str
    score: int
    comment: str
    judge: str
    judge_score: float
    method: Method
    note: str
    examples: list[Review]


def metric_points(review_set: ReviewSet, history: History, reading: Reading) -> list[Point]:
    """A metric's values beside a reviewer's own scores."""
    values = ((review, review_set.value(review, reading)) for review in history.own)
    return [Point(r.case_key, r.key, value, r.score) for r, value in values if value is not None]


class Queue:
    """The replies of one run that one reviewer works through, with a suggestion for each.

    Suggestions come from the scores of `metric`, or else from the drafts of the judge that was last
    used.
    """

    def __init__(
        self,
        review_set: ReviewSet,
        reviewer: str,
        scale: str | None = None,
        metric: str | None = None,
    ) -> None:
        self.review_set, self.metric = review_set, metric
        self.reviewer = usual_spelling(
            reviewer, {review.reviewer for review in review_set.reviews()}
        )
        self.scale = review_set.scale(scale, self.reviewer)
        self.sample = sampling.sampled(review_set)
        self._reading: Reading | None = None
        self._undraftable: set[str] = set()
        if metric:
            self._reading, fits = review_set.replies.reading(metric, self.scale)
            if not fits:
                raise ConfigError(
                    f"The values of {shown(metric)} are not all within {self.scale.name}. Have it "
                    "return Grade(value, min=..., max=...)."
                )
        self.use(next(iter(review_set.tables.judges(self.reviewer, self.scale.name)), ""))
        self._order = KeyOrder(map(self._rank, review_set.replies.index.firsts()))
        self._place = functools.cache(self._order.place)
        self.size = self._order.size
        """How many different replies the run has."""

    def use(self, judge: str) -> None:
        """Base suggestions on the stored drafts of the judge with this identity."""
        self._judge = judge
        self.drafts = self.review_set.tables.drafts(self.reviewer, self.scale.name, judge)
        self.refresh()

    def refresh(self) -> None:
        """Learn from the latest reviews and drafts."""
        self.review_set.refresh()
        reviews = self.review_set.reviews(self.reviewer)
        self.history, self.done = History(reviews, self.scale), self.settled(reviews)
        self.points = self.history.points(self.drafts)
        if self._reading:
            self.points = metric_points(self.review_set, self.history, self._reading)
        self.calibration = Calibration(self.points, self.scale, list(self._peers()))

    def _peers(self) -> Iterator[Errors]:
        """How well each method predicts the other reviewers, from the same metric or judge."""
        review_set, scale = self.review_set, self.scale
        others = {review.reviewer for review in review_set.reviews()} - {self.reviewer}
        for name in sorted(others) if self.points else ():
            history = History(review_set.reviews(name), scale)
            if self._reading:
                points = metric_points(review_set, history, self._reading)
            else:
                points = history.points(review_set.tables.drafts(name, scale.name, self._judge))
            yield from case_errors(points, scale)

    def settled(self, reviews: Iterable[Review]) -> dict[str, Review]:
        """The reviews that finish a reply, by its key.

        An accepted suggestion does not finish a reply in the random sample, which needs a person's
        own score.
        """
        return {r.key: r for r in reviews if r.origin != "accepted" or r.key not in self.sample}

    def _judge_score(self, item: Item) -> float | None:
        if item.key in self.sample:  # it measures the judge, so the judge must not sway it
            return None
        if self._reading:
            return self._reading(item)
        return draft.score if (draft := self.drafts.get(item.key)) else None

    def doubt(self, item: Item) -> float:
        """How unsure the suggestion for an item is, from 0 to 1.

        It grows with how far rounding and calibration have moved the judge's score.
        """
        if (raw := self._judge_score(item)) is None:
            return 0
        estimate = self.calibration.estimate(raw)
        gap = abs(estimate - self.scale.nearest(estimate)) + abs(estimate - raw)
        return min(1, gap / self.scale.span)

    def _rank(self, item: Item) -> tuple[float, str]:
        """The sort key: first the random sample, then the replies that are most in doubt.

        Ties go by the reply's hash, since the run's order would tell which model wrote it.
        """
        return -2 if item.key in self.sample else -max(item.split, self.doubt(item)), item.key

    def reviewed(self) -> list[str]:
        """The keys of the run's replies that the reviewer has scored, the latest first."""
        return [key for key in reversed(self.done) if self._place(key) is not None]

    def _reviewed_places(self) -> list[int]:
        return sorted(place for key in self.done if (place := self._place(key)) is not None)

    def pending_before(self, key: str) -> int:
        """How many pending replies come before one of the run's replies."""
        place = self._place(key)
        assert place is not None
        return place - bisect.bisect_left(self._reviewed_places(), place)

    def pending(self, skip: int = 0) -> Iterator[Item]:
        """One try of each reply that the reviewer has yet to score, after the first `skip`."""
        start = skip
        for place in self._reviewed_places():
            if place <= start:
                start += 1
        replies = self.review_set.replies
        return (replies[key] for key in self._order.keys(start) if key not in self.done)

    def open_to_suggestions(self) -> Iterator[Item]:
        """The pending replies, apart from those in the random sample."""
        return (item for item in self.pending() if item.key not in self.sample)

    def count_open_to_suggestions(self) -> int:
        return self.size - len(self.sample.union(self.reviewed()))

    def suggestions(
        self, items: Iterable[Item], limit: int | None = None
    ) -> list[tuple[Item, Suggestion]]:
        """The first `limit` of these items that have a suggestion, each with it."""
        found = ((item, suggestion) for item in items if (suggestion := self.suggestion(item)))
        return list(islice(found, limit))

    def suggestion(self, item: Item) -> Suggestion | None:
        """The suggestion for a pending reply. None if it has no draft, or is in the sample."""
        if (raw := self._judge_score(item)) is None:
            return None
        fitted = self.calibration
        if self.metric:
            [score] = (s for s in self.review_set.read(item)[2].scores if s.name == self.metric)
            # A panel's own reason names its models, which a blind page must not be sent.
            comment = next((v.reason for v in score.votes if v.value == score.value), score.reason)
            near = heapq.nsmallest(EXAMPLES, self.points, key=lambda point: abs(point.judge - raw))
            judge = f"the metric {self.metric}"
            examples = [self.review_set.reviews(self.reviewer, point.key)[-1] for point in near]
        else:
            draft = self.drafts[item.key]
            comment, judge = draft.comment, draft.model
            examples = self.review_set.tables.numbered(draft.examples)
        return Suggestion(
            key=item.key,
            score=self.scale.nearest(fitted.estimate(raw)),
            comment=comment,
            judge=judge,
            judge_score=raw,
            method=fitted.method,
            note=fitted.describe(self.reviewer),
            examples=examples,
        )

    async def draft(
        self,
        draft_judge: DraftJudge,
        client: ModelClient,
        items: Iterable[Item],
        *,
        limit: int,
        again: bool,
    ) -> list[str]:
        """Ask the judge for missing drafts, store them, and return the cause of each failure.

        It drafts the reviewed replies that calibration needs, and up to `limit` of `items`. With
        `again`, an item is drafted anew if it would now be shown other examples.
        """
        self.use(draft_judge.identity)
        history, failures = self.history, []

        def for_calibration() -> Iterator[Material]:
            for material in history.undrafted(self.drafts):
                if material.exchange.key not in self._undraftable:
                    yield material._replace(images=self._images(material.exchange.key))

        def wanted() -> Iterator[Material]:
            for item in items:
                if again or item.key not in self.drafts:
                    exchange = self.review_set.read(item)[0]
                    examples = history.nearest(exchange, item.case_key)
                    old = self.drafts.get(item.key)
                    if not old or list(old.examples) != [review.id for review in examples]:
                        yield Material(exchange, examples, self._images(item.key))

        async def work(jobs: Iterator[Material]) -> None:
            for material in jobs:
                draft, score = await draft_judge.draft(client, *material)
                if draft:
                    slot = self.reviewer, self.scale.name, draft_judge.identity
                    self.review_set.tables.keep_draft(*slot, draft)
                    self.drafts[draft.key] = draft
                else:
                    failures.append(score.reason)
                    if score.usage:  # it was paid for, and would be again with each suggestion
                        self._undraftable.add(material.exchange.key)

        jobs = chain(for_calibration(), islice(wanted(), limit))
        await asyncio.gather(*(work(jobs) for _ in range(AT_ONCE)))
        self.refresh()
        return failures

    def _images(self, key: str) -> list[Image]:
        """The images in a reply's prompt. A review of another run's reply has only their names."""
        item = self.review_set.replies.index.first(key)
        if not item or not images_in(item.variant.template):
            return []
        _, entry, _ = self.review_set.read(item)
        return images_in(entry.messages)

    def save(self, item: Item, score: float, comment: str, suggested: float | None) -> None:
        """Store a review. Agreeing with the score that was `suggested` counts as accepting it."""
        earlier = self.review_set.about(item, self.reviewer)
        origin: Origin = "page"
        if suggested is not None:
            origin = "accepted" if score == suggested else "corrected"
        elif earlier and earlier[-1].score == score and item.key not in self.sample:
            origin = earlier[-1].origin  # only the comment is new
        review = self.review_set.review(
            item, self.reviewer, score, self.scale.name, comment, origin
        )
        self.review_set.tables.add([review], [old.id for old in earlier])
        self.refresh()
