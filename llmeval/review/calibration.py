"""Turns a judge's score into one reviewer's, by whichever method does best on held-out cases."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from statistics import fmean, stdev
from typing import Literal, NamedTuple

from llmeval.core.errors import plural
from llmeval.review.scales import ReviewScale

Method = Literal["average", "raw", "calibrated"]

FEWEST = 8  # cases, below which no method can be told from another
FOLDS = 40


class Point(NamedTuple):
    """One reply with a judge's score and a person's.

    `shown` has the keys of the reviews that the judge saw as examples.
    """

    case: str
    key: str
    judge: float
    human: float
    shown: Collection[str] = ()


def independent_of(
    points: Sequence[Point], cases: Collection[str], keys: Collection[str]
) -> list[Point]:
    """The points that are not of these cases or replies, and were shown no review of them."""
    held = {*keys, *(point.key for point in points if point.case in cases)}
    return [p for p in points if p.key not in held and held.isdisjoint(p.shown)]


def _sums(points: Sequence[Point]) -> list[float]:
    """What a least-squares fit needs: n, and the sums of x, y, x² and xy."""
    terms = [(1, p.judge, p.human, p.judge**2, p.judge * p.human) for p in points]
    return [math.fsum(column) for column in zip(*terms, strict=True)]


def _estimates(sums: Sequence[float], judge: float, scale: ReviewScale) -> dict[Method, float]:
    """Each method's estimate of the person's score, given the judge's.

    The calibrated one is a least-squares line, flattened a little towards the average.
    """
    n, x, y, xx, xy = sums
    slope = (xy - x * y / n) / (xx - x * x / n + (scale.span / 4) ** 2)
    line = min(scale.max, max(scale.min, y / n + slope * (judge - x / n)))
    return {"average": y / n, "raw": judge, "calibrated": line}


def _by_case(points: Sequence[Point]) -> dict[str, list[Point]]:
    cases = defaultdict(list)
    for point in points:
        cases[point.case].append(point)
    return cases


class Calibration:
    """Estimates a reviewer's score from a judge's, by the method that fits the points best.

    The methods are the judge's `raw` score, a `calibrated` line and the reviewer's `average`. They
    are compared by squared error, with each case held out in turn. The judge is used only if it
    beats the average by more than a standard error. With too few cases to choose, the calibration
    is `thin`, and uses the raw score.
    """

    def __init__(self, points: Sequence[Point], scale: ReviewScale) -> None:
        cases = _by_case(points)
        self.n, self.thin = len(points), len(cases) < FEWEST
        self.method: Method = "raw"
        self._scale, self._sums = scale, _sums(points)
        if self.thin:
            return
        losses: dict[Method, list[float]] = defaultdict(list)
        for own in cases.values():
            rest = [whole - part for whole, part in zip(self._sums, _sums(own), strict=True)]
            guesses = [(_estimates(rest, point.judge, scale), point.human) for point in own]
            for method in guesses[0][0]:
                losses[method].append(sum((guess[method] - y) ** 2 for guess, y in guesses))
        if sum(losses["calibrated"]) < sum(losses["raw"]):
            self.method = "calibrated"
        gains = [a - b for a, b in zip(losses["average"], losses[self.method], strict=True)]
        if fmean(gains) <= stdev(gains) / math.sqrt(len(gains)) + 1e-9:
            self.method = "average"

    def estimates(self, judge: float) -> dict[Method, float]:
        """What each method makes of a judge's score. It needs at least one point."""
        return _estimates(self._sums, judge, self._scale)

    def estimate(self, judge: float) -> float:
        """The chosen method's estimate for a judge's score, before rounding."""
        return judge if self.method == "raw" else self.estimates(judge)[self.method]

    def describe(self, reviewer: str) -> str:
        """A sentence that says where the score comes from."""
        reviews = plural(self.n, "review")
        if self.thin:
            return (
                f"The history is too thin to calibrate on ({reviews}; it takes {FEWEST} cases), "
                "so the score is the judge's own."
            )
        return {
            "average": f"Nothing clearly beat {reviewer}'s own average on {reviews} held out, so "
            "the score is that average, and says nothing about the reply.",
            "raw": f"The judge's own score came closest on {reviews} held out.",
            "calibrated": f"The judge's score is calibrated to {reviews} by {reviewer}.",
        }[self.method]


def held_out_errors(points: Sequence[Point], scale: ReviewScale) -> Iterator[dict[str, float]]:
    """For each point, the absolute error of each method's rounded score, and of the `chosen` one.

    Its case has no part in the fit, nor in the choice of method.
    """
    cases = _by_case(points)
    names = sorted(cases)
    for start in range(min(FOLDS, len(names))):
        fold = set(names[start::FOLDS])
        held = [point for name in sorted(fold) for point in cases[name]]
        if rest := independent_of(points, fold, [point.key for point in held]):
            fitted = Calibration(rest, scale)
            for point in held:
                guesses = fitted.estimates(point.judge)
                named = [*guesses.items(), ("chosen", guesses[fitted.method])]
                yield {name: abs(scale.nearest(guess) - point.human) for name, guess in named}
