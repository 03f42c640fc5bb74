"""Random samples for review, and the pass rates that their reviews correct."""

import heapq
from collections.abc import Iterator
from statistics import fmean

from msgspec import Struct

from llmeval.core import keys, stats
from llmeval.core.errors import plural
from llmeval.review.items import Item, ReviewSet
from llmeval.review.scales import ReviewScale
from llmeval.store.reviews import Review

# These metrics are exact, and reviewers are not asked about them, so they get no corrected rate.
_LIMITS = ("max_length", "min_length", "max_latency", "max_cost", "structured_output")


class PassRate(Struct, frozen=True, kw_only=True):
    """A metric's pass rate over one variant's replies: as `judged`, and `corrected` by people.

    `n` replies were reviewed. If there is no corrected rate, `refused` says why.
    """

    metric: str
    variant: str
    name: str
    """The variant's short name."""
    replies: int
    unscored: int
    judged: float
    n: int = 0
    corrected: float | None = None
    interval: stats.Interval | None = None
    refused: str | None = None


def _populations(review_set: ReviewSet) -> Iterator[tuple[str, list[Item]]]:
    """Each variant's tries, with a hash of their content, so that a rescore keeps their sample."""
    by_variant: dict[int, list[Item]] = {}
    for item in review_set.items:
        by_variant.setdefault(item.variant.id, []).append(item)
    for items in by_variant.values():
        yield keys.population_key((item.key, item.number) for item in items), items


def _drawn(items: list[Item], seed: int, size: int) -> list[Item]:
    """A random sample. It is the start of one shuffle, so a larger sample contains a smaller."""
    ordered = sorted(items, key=lambda item: (item.key, item.number, item.case_key))
    places = heapq.nsmallest(size, range(len(items)), key=lambda n: keys.sample_rank(seed, n))
    return [ordered[place] for place in places]


def draw(review_set: ReviewSet, size: int) -> None:
    """Record a sample of `size` tries from each variant, or enlarge the one that it has."""
    for population, _ in _populations(review_set):
        seed = int(keys.sample_rank(0, population)[:12], 16)
        review_set.tables.keep_sample(population, seed, size)


def sampled(review_set: ReviewSet) -> set[str]:
    """The keys of the replies in the run's random samples."""
    samples = review_set.tables.samples()
    if not samples:
        return set()
    return {
        item.key
        for population, items in _populations(review_set)
        if population in samples
        for item in _drawn(items, *samples[population])
    }


def pass_rates(
    review_set: ReviewSet, reviewer: str | None, pass_at: float | None
) -> Iterator[PassRate]:
    """Each metric's pass rate for each variant, corrected by the reviews of a random sample.

    The correction is the mean difference between people's verdicts and the metric's.
    """
    samples = review_set.tables.samples()
    for population, items in _populations(review_set):
        sample, refused = items, None
        if not all(_independent(review_set, item, reviewer) for item in items):
            sample = _drawn(items, *samples[population]) if population in samples else []
        reviews = [_independent(review_set, item, reviewer) for item in sample]
        scales = {review.scale for own in reviews for review in own} - {"pass/fail"}
        if not sample:
            refused = (
                "The reviewed replies are not a random sample, so they could mislead. "
                'Draw one with "llmeval review --sample 50".'
            )
        elif missing := reviews.count([]):
            refused = f"The random sample still has {plural(missing, 'reply')} to review."
        elif len(scales) > 1:
            refused = "The sample was reviewed on several scales. Review it on one."
        elif scales and pass_at is None:
            refused = 'Say which of people\'s scores pass, as in "--pass-at 4".'
        people = [] if refused else [fmean(_passes(r, pass_at) for r in own) for own in reviews]
        for name in review_set.metrics:
            statuses = [_status(item, name) for item in items]
            scored = statuses.count("pass") + statuses.count("fail")
            if not scored or name.rstrip("_0123456789") in _LIMITS:
                continue
            passes, corrected, interval = statuses.count("pass"), None, None
            if people and len(sample) == len(items):
                corrected = fmean(people)
                interval = corrected, corrected
            elif people:
                pairs = zip(people, sample, strict=True)
                gap = stats.paired(share - (_status(item, name) == "pass") for share, item in pairs)
                shifts = gap.mean, *(gap.interval or (-1, 1))
                corrected, low, high = (min(1, max(0, passes / len(items) + s)) for s in shifts)
                interval = low, high
            yield PassRate(
                metric=name,
                variant=items[0].variant.label,
                name=items[0].variant.name,
                replies=len(items),
                unscored=len(items) - scored,
                judged=passes / scored,
                n=len(people),
                corrected=corrected,
                interval=interval,
                refused=refused,
            )


def _status(item: Item, name: str) -> str | None:
    return score.status if (score := item.score(name)) else None


def _independent(review_set: ReviewSet, item: Item, reviewer: str | None) -> list[Review]:
    """An item's reviews, without the accepted suggestions, which only echo a judge."""
    found = review_set.about(item, reviewer) or review_set.reviews(reviewer, item.key)
    return [review for review in found if review.origin != "accepted"]


def _passes(review: Review, pass_at: float | None) -> bool:
    scale = ReviewScale.parse(review.scale)
    if scale.binary or pass_at is None:
        return review.score == 1
    scale.check_threshold(pass_at, "--pass-at")
    return review.score >= pass_at
