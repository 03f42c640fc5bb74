"""Measures how well metrics, reviewers and suggestions agree with the scores that people gave."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from llmeval.core.errors import ConfigError
from llmeval.review import sampling
from llmeval.review.calibration import Calibration, Point, case_errors, held_out_errors
from llmeval.review.drafting import History
from llmeval.review.measures import Measures, Pair, measure
from llmeval.review.queue import metric_points
from llmeval.review.review_set import ReviewSet
from llmeval.review.scales import ReviewScale
from llmeval.store.reviews import Review

WORST = 5  # disagreements that are kept for each comparison


class Disagreement(Struct, frozen=True):
    """One reply to which a reviewer gave `score`, and a metric or second reviewer `other`."""

    case: str
    reviewer: str
    score: float
    other: float
    comment: str
    reply: str


class Compared(Measures, frozen=True, kw_only=True):
    """A metric against people, or the second of two reviewers against the first."""

    name: str
    statement: str
    worst: list[Disagreement]


class HeldOut(Struct, frozen=True, kw_only=True):
    """How well one judge or metric predicts reviews that it was not fitted to.

    Each figure is a mean absolute error of rounded scores. `mae` is that of the suggestions as they
    are shown, and the others are those of each method of `calibration`.
    """

    name: str
    scale: str
    n: int
    mae: float
    raw_mae: float
    average_mae: float
    calibrated_mae: float
    median_mae: float
    median_by_score_mae: float
    methods: dict[str, str]
    """The method that each reviewer's suggestions now use; `thin` if none can be chosen."""


class Agreement(Struct, frozen=True, kw_only=True):
    """The report of `review agreement` on one run.

    `reviews` counts people's own scores, of which `corrected` replaced a suggestion. Suggestions
    that were `accepted` are counted here, but left out of every figure.
    """

    run: str
    reviews: int
    accepted: int
    corrected: int
    metrics: list[Compared]
    reviewers: list[Compared]
    suggestions: list[HeldOut]
    pass_rates: list[sampling.PassRate]


def agreement(
    review_set: ReviewSet, reviewer: str | None = None, pass_at: float | None = None
) -> Agreement:
    """Everything that the reviews of a run's replies show, separately for each scale."""
    assert review_set.run
    given = [review for review in review_set.reviews(reviewer) if review.key in review_set.replies]
    if not given:
        raise ConfigError(
            f'No reply of run {review_set.run.id} has been reviewed. Start with "llmeval review", '
            'or name another run with "--run".'
        )
    own = [review for review in given if review.origin != "accepted"]
    metrics: list[Compared] = []
    reviewers: list[Compared] = []
    suggestions: list[HeldOut] = []
    for scale in map(ReviewScale.parse, sorted({review.scale for review in own})):
        reviews = [review for review in own if review.scale == scale.name]
        names = sorted({review.reviewer for review in reviews})
        histories = {name: History(review_set.reviews(name), scale) for name in names}
        for name in review_set.replies.metrics:
            reading, fits = review_set.replies.reading(name, scale)
            values = ((review, review_set.value(review, reading)) for review in reviews)
            if pairs := [(review, value) for review, value in values if value is not None]:
                metrics.append(_compared(name, pairs, scale, on_scale=fits))
            if fits:
                points = {
                    who: metric_points(review_set, h, reading) for who, h in histories.items()
                }
                suggestions += _held_out(name, points, scale)
        suggestions += _drafted(review_set, histories, scale)
        reviewers += _between(reviews, scale)
    return Agreement(
        run=str(review_set.run.id),
        reviews=len(own),
        accepted=len(given) - len(own),
        corrected=sum(review.origin == "corrected" for review in own),
        metrics=metrics,
        reviewers=reviewers,
        suggestions=suggestions,
        pass_rates=list(sampling.pass_rates(review_set, reviewer, pass_at)),
    )


def _compared(
    name: str, pairs: list[tuple[Review, float]], scale: ReviewScale, *, on_scale: bool = True
) -> Compared:
    found = measure([Pair(r.case_key, r.score, v) for r, v in pairs], scale, on_scale=on_scale)
    apart = [(r, v) for r, v in pairs if on_scale and scale.nearest(v) != scale.nearest(r.score)]
    worst = heapq.nlargest(WORST, apart, key=lambda pair: abs(pair[0].score - pair[1]))
    fields: dict[str, Any] = asdict(found)
    return Compared(
        **fields,
        name=name,
        statement=_statement(found),
        worst=[Disagreement(r.case, r.reviewer, r.score, v, r.comment, r.reply) for r, v in worst],
    )


def _statement(found: Measures) -> str:
    if found.mae is None:
        return (
            f"Its values are not scores from {found.scale}, so only correlations are given. "
            "A Python metric can return Grade(value, min=..., max=...) to have them mapped."
        )
    said = {
        "reliable": "It agrees closely with people, and can be relied on for replies like these.",
        "rough": "It follows people well enough to compare averages. Check single verdicts.",
        "unreliable": "It agrees little with people. Do not rely on it.",
        "unknown": "These reviews do not show that it can be relied on. Review more cases, both "
        "good and bad.",
    }[found.trust]
    if found.interval:
        low, high = found.interval
        said += f" Weighted kappa {found.weighted_kappa:.2f} (95%: {low:.2f} to {high:.2f})."
    return said


def _between(reviews: Iterable[Review], scale: ReviewScale) -> Iterator[Compared]:
    """Each pair of reviewers compared on the replies that both scored, the most shared first."""
    by_reply: dict[str, dict[str, Review]] = defaultdict(dict)
    for review in reviews:
        by_reply[review.key][review.reviewer] = review
    shared = defaultdict(list)
    for given in by_reply.values():
        for first, second in itertools.combinations(sorted(given), 2):
            shared[first, second].append((given[first], given[second].score))
    for (first, second), pairs in sorted(shared.items(), key=lambda item: (-len(item[1]), item[0])):
        yield replace(_compared(f"{first} and {second}", pairs, scale), statement="")


def _drafted(
    review_set: ReviewSet, histories: dict[str, History], scale: ReviewScale
) -> Iterator[HeldOut]:
    """The held-out errors of each judge that has drafted suggestions."""
    points: dict[tuple[str, str], dict[str, list[Point]]] = defaultdict(dict)
    for name, history in histories.items():
        for judge in review_set.tables.judges(name, scale.name):
            drafts = review_set.tables.drafts(name, scale.name, judge)
            points[next(iter(drafts.values())).model, judge][name] = history.points(drafts)
    for (model, _), own in points.items():
        yield from _held_out(model, own, scale)


def _held_out(name: str, points: dict[str, list[Point]], scale: ReviewScale) -> Iterator[HeldOut]:
    by_reviewer = {who: case_errors(own, scale) for who, own in points.items()}
    peers = {
        who: [case for other, cases in by_reviewer.items() if other != who for case in cases]
        for who in points
    }
    errors = [e for who, own in points.items() for e in held_out_errors(own, scale, peers[who])]
    if errors:
        mean = {method: fmean(error[method] for error in errors) for method in errors[0]}
        fitted = {who: Calibration(own, scale, peers[who]) for who, own in points.items() if own}
        yield HeldOut(
            name=name,
            scale=scale.name,
            n=len(errors),
            mae=mean["chosen"],
            raw_mae=mean["raw"],
            average_mae=mean["average"],
            calibrated_mae=mean["calibrated"],
            median_mae=mean["median"],
            median_by_score_mae=mean["median_by_score"],
            methods={who: "thin" if fit.thin else fit.method for who, fit in fitted.items()},
        )
