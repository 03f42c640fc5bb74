"""Turns a judge's score into one reviewer's, by whichever method does best on held-out cases."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, get_args

from llmeval.core.errors import plural
from llmeval.review.scales import ReviewScale

Method = Literal["average", "median", "raw", "calibrated", "median_by_score"]
METHODS: tuple[Method, ...] = get_args(Method)
"""Of two that do equally well, the earlier is used."""
Errors = dict[Method, float]
"""Each method's absolute error on one case, after rounding to the scale."""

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


class _Fit:
    """What every method needs to know of some points. A point can be taken out again."""

    def __init__(self, points: Iterable[Point], scale: ReviewScale) -> None:
        self._scale = scale
        self._sums = [0.0] * 5  # the count, and the sums of x, y, x² and xy
        self._scores = Counter[float]()
        self._by_judge_score = defaultdict[int, Counter[float]](Counter)
        self.count(points, 1)

    def count(self, points: Iterable[Point], times: int) -> None:
        """Add points, or with -1 take them out."""
        for point in points:
            x, y = point.judge, point.human
            terms = zip(self._sums, (1, x, y, x * x, x * y), strict=True)
            self._sums = [total + times * term for total, term in terms]
            self._scores[y] += times
            self._by_judge_score[self._scale.nearest(x)][y] += times

    def estimates(self, judge: float) -> dict[Method, float]:
        """Each method's estimate of the person's score, given the judge's.

        The calibrated one is a least-squares line, flattened a little towards the average.
        """
        n, x, y, xx, xy = self._sums
        scale, average = self._scale, round(y / n, 9)  # so that float noise cannot tip a half
        slope = (xy - x * y / n) / (xx - x * x / n + (scale.span / 4) ** 2)
        line = min(scale.max, max(scale.min, round(average + slope * (judge - x / n), 9)))
        return {
            "average": average,
            "median": _median(self._scores, near=average),
            "raw": judge,
            "calibrated": line,
            "median_by_score": _median(self._by_judge_score[scale.nearest(judge)], near=line),
        }

    def errors(self, point: Point) -> Errors:
        guesses = self.estimates(point.judge).items()
        return {method: abs(self._scale.nearest(guess) - point.human) for method, guess in guesses}


def _median(scores: Counter[float], near: float) -> float:
    """Any value between the two middle scores is a median. This is the one closest to `near`."""
    total, seen, low = scores.total(), 0, None
    for score in sorted(+scores):
        seen += scores[score]
        if low is None and 2 * seen >= total:
            low = score
        if low is not None and 2 * seen > total:
            return min(max(near, low), score)
    return near


def _by_case(points: Sequence[Point]) -> dict[str, list[Point]]:
    cases = defaultdict(list)
    for point in points:
        cases[point.case].append(point)
    return cases


def case_errors(points: Sequence[Point], scale: ReviewScale) -> list[Errors]:
    """One reviewer's errors on each case, when fitted to the others. Empty if too few."""
    cases, fit, found = _by_case(points), _Fit(points, scale), []
    for own in cases.values() if len(cases) >= FEWEST else ():
        # Where scores are evenly split, holding one out tips the rounded average against it. That
        # would make the average look wrong every time, so it is not fitted again.
        whole = [fit.errors(point)["average"] for point in own]
        fit.count(own, -1)
        errors = [fit.errors(point) for point in own]
        fit.count(own, 1)
        for each, error in zip(errors, whole, strict=True):
            each["average"] = error
        found.append({method: sum(each[method] for each in errors) for method in METHODS})
    return found


def _leads(method: Method, other: Method, errors: Sequence[Errors]) -> bool:
    """Whether a method's error is less than another's by more than one standard error."""
    gains = [case[other] - case[method] for case in errors]
    mean = sum(gains) / len(gains)
    variance = sum((gain - mean) ** 2 for gain in gains) / (len(gains) - 1)
    return mean > math.sqrt(variance / len(gains)) + 1e-9


def _least(errors: Sequence[Errors]) -> Method:
    """The method with the least error, by the one-standard-error rule of cross-validation.

    The best of five tends to look better than it is, so the simplest, the average, stands unless
    the best leads it.
    """
    best = min(METHODS, key=lambda method: sum(case[method] for case in errors))
    return best if _leads(best, "average", errors) else "average"


def _chosen(own: Sequence[Errors], peers: Sequence[Errors]) -> Method:
    """What is best for all reviewers, unless this one's best was exact on every case of theirs."""
    for_one = _least(own)
    return _least([*own, *peers]) if any(case[for_one] for case in own) else for_one


class Calibration:
    """Estimates a reviewer's score from a judge's, by the method with the least absolute error.

    Each case is held out in turn. A few dozen cases choose poorly, so `peers`, the `case_errors` of
    other reviewers with the same judge, count too, unless another method is clearly better for this
    reviewer. With too few cases to choose, the calibration is `thin`, and uses the raw score.
    """

    def __init__(
        self, points: Sequence[Point], scale: ReviewScale, peers: Sequence[Errors] = ()
    ) -> None:
        own = case_errors(points, scale)
        self.n, self.thin = len(points), not own
        self.method: Method = "raw"
        self._fit = _Fit(points, scale)
        if own:
            self.method = _chosen(own, peers)

    def errors(self, point: Point) -> Errors:
        """How far each method is off on a point. It needs to be fitted to at least one."""
        return self._fit.errors(point)

    def estimate(self, judge: float) -> float:
        """The chosen method's estimate for a judge's score, before rounding."""
        return judge if self.method == "raw" else self._fit.estimates(judge)[self.method]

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
            "median": f"Nothing beat {reviewer}'s own median on {reviews} held out, so the score "
            "is that median, and says nothing about the reply.",
            "median_by_score": f"The score is the median of what {reviewer} gave when the judge "
            f"scored as it did here, among {reviews}.",
            "raw": f"The judge's own score came closest on {reviews} held out.",
            "calibrated": f"The judge's score is calibrated to {reviews} by {reviewer}.",
        }[self.method]


def held_out_errors(
    points: Sequence[Point], scale: ReviewScale, peers: Sequence[Errors] = ()
) -> Iterator[dict[str, float]]:
    """For each point, the absolute error of each method's rounded score, and of the `chosen` one.

    Its case has no part in the fit, nor in the choice of method.
    """
    cases = _by_case(points)
    names = sorted(cases)
    for start in range(min(FOLDS, len(names))):
        fold = set(names[start::FOLDS])
        held = [point for name in sorted(fold) for point in cases[name]]
        if rest := independent_of(points, fold, [point.key for point in held]):
            fitted = Calibration(rest, scale, peers)
            for point in held:
                errors = fitted.errors(point)
                yield dict([*errors.items(), ("chosen", errors[fitted.method])])
