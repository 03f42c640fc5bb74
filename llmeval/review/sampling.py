"""Random samples for review, and the pass rates that their reviews correct."""

from collections import Counter
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from llmeval.core import keys, stats
from llmeval.core.errors import plural
from llmeval.core.runs import VariantInfo
from llmeval.review.review_set import ReviewSet
from llmeval.review.scales import ReviewScale
from llmeval.store.items import Item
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


class _Reviewed(NamedTuple):
    """A reviewed try: people's reviews of it, and the metrics that passed it."""

    reviews: tuple[Review, ...]
    passed_by: frozenset[str]


def _variants(review_set: ReviewSet) -> list[VariantInfo]:
    replies = review_set.replies
    return [variant for variant in replies.variants if replies.counts[variant.id]]


def draw(review_set: ReviewSet, size: int) -> None:
    """Record a sample of `size` tries from each variant, or enlarge the one that it has."""
    for population in map(review_set.replies.population, _variants(review_set)):
        seed = int(keys.sample_rank(0, population)[:12], 16)
        review_set.tables.keep_sample(population, seed, size)


def _samples(review_set: ReviewSet) -> dict[int, list[Item]]:
    """The random sample of each variant that has one, by the variant's id."""
    replies, recorded = review_set.replies, review_set.tables.samples()
    return {
        variant.id: replies.drawn(variant, *drawn)
        for variant in _variants(review_set)
        if recorded and (drawn := recorded.get(replies.population(variant)))
    }


def sampled(review_set: ReviewSet) -> set[str]:
    """The keys of the replies in the run's random samples."""
    return {item.key for sample in _samples(review_set).values() for item in sample}


def pass_rates(
    review_set: ReviewSet, reviewer: str | None, pass_at: float | None
) -> Iterator[PassRate]:
    """Each metric's pass rate for each variant, corrected by the reviews of a random sample.

    The correction is the mean difference between people's verdicts and the metric's.
    """
    replies, samples = review_set.replies, _samples(review_set)
    for variant in _variants(review_set):
        total, every_try = replies.counts[variant.id], replies.index.of_variant
        is_whole = all(_independent(review_set, item, reviewer) for item in every_try(variant))
        items = every_try(variant) if is_whole else samples.get(variant.id, [])
        sample = _reviewed(review_set, items, reviewer)
        refused = _refusal(sample, pass_at)
        for name in replies.metrics:
            passes = replies.statuses[variant.id, name, "pass"]
            scored = passes + replies.statuses[variant.id, name, "fail"]
            if not scored or name.rstrip("_0123456789") in _LIMITS:
                continue
            corrected, interval = None, None
            if not refused and sample.total() == total:
                shares = [_share(each.reviews, pass_at) for each in sample]
                corrected = fmean(shares, sample.values())
                interval = corrected, corrected
            elif not refused:
                gap = stats.paired(
                    _share(each.reviews, pass_at) - (name in each.passed_by)
                    for each in sample.elements()
                )
                shifts = gap.mean, *(gap.interval or (-1, 1))
                corrected, low, high = (min(1, max(0, passes / total + s)) for s in shifts)
                interval = low, high
            yield PassRate(
                metric=name,
                variant=variant.label,
                name=variant.name,
                replies=total,
                unscored=total - scored,
                judged=passes / scored,
                n=0 if refused else sample.total(),
                corrected=corrected,
                interval=interval,
                refused=refused,
            )


def _reviewed(
    review_set: ReviewSet, items: Iterable[Item], reviewer: str | None
) -> Counter[_Reviewed]:
    """Counted, since a few reviews of repeated replies can cover any number of tries."""
    return Counter(
        _Reviewed(
            _independent(review_set, item, reviewer),
            frozenset(score.name for score in item.scores if score.status == "pass"),
        )
        for item in items
    )


def _refusal(sample: Counter[_Reviewed], pass_at: float | None) -> str | None:
    """Why a sample cannot correct a pass rate, if it cannot."""
    scales = {review.scale for each in sample for review in each.reviews} - {"pass/fail"}
    if not sample:
        return (
            "The reviewed replies are not a random sample, so they could mislead. "
            'Draw one with "llmeval review --sample 50".'
        )
    if missing := sum(count for each, count in sample.items() if not each.reviews):
        return f"The random sample still has {plural(missing, 'reply')} to review."
    if len(scales) > 1:
        return "The sample was reviewed on several scales. Review it on one."
    if scales and pass_at is None:
        return 'Say which of people\'s scores pass, as in "--pass-at 4".'
    return None


def _independent(review_set: ReviewSet, item: Item, reviewer: str | None) -> tuple[Review, ...]:
    """An item's reviews, without the accepted suggestions, which only echo a judge."""
    found = review_set.about(item, reviewer) or review_set.reviews(reviewer, item.key)
    return tuple(review for review in found if review.origin != "accepted")


def _share(reviews: Iterable[Review], pass_at: float | None) -> float:
    """The share of a try's reviewers who passed it."""
    return fmean(_passes(review, pass_at) for review in reviews)


def _passes(review: Review, pass_at: float | None) -> bool:
    scale = ReviewScale.parse(review.scale)
    if scale.binary or pass_at is None:
        return review.score == 1
    scale.check_threshold(pass_at, "--pass-at")
    return review.score >= pass_at
