"""How closely two series of scores agree, and what that allows one to conclude."""

import math
import random
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from llmeval.core import stats
from llmeval.review.scales import ReviewScale

FEWEST = 20  # cases, below which no conclusion is drawn
STRONG, WEAK = 0.7, 0.4  # weighted kappas
_MOST_LABELS = 11

Trust = Literal["reliable", "rough", "unreliable", "unknown"]


class Pair(NamedTuple):
    """A person's score for a reply, beside that of a metric or a second reviewer."""

    case: str
    human: float
    other: float


class Measures(Struct, frozen=True, kw_only=True):
    """Statistics on the agreement of two series of scores.

    A figure that the data leave undefined is None. The kappas and `confusion` use rounded scores.
    """

    scale: str
    n: int
    cases: int
    pearson: float | None
    spearman: float | None
    mae: float | None = None
    rmse: float | None = None
    bias: float | None = None
    kappa: float | None = None
    weighted_kappa: float | None = None
    interval: stats.Interval | None = None
    """95%, for the weighted kappa."""
    labels: list[str] = []
    confusion: list[list[int]] = []
    """People's scores down, and the other's across."""
    trust: Trust = "unknown"


def measure(pairs: Sequence[Pair], scale: ReviewScale, *, on_scale: bool = True) -> Measures:
    """The agreement in these pairs. Values that are not `on_scale` are only correlated."""
    cases, humans, others = zip(*pairs, strict=True)
    related = {
        "scale": scale.name,
        "n": len(pairs),
        "cases": len(set(cases)),
        "pearson": _pearson(humans, others),
        "spearman": _pearson(_ranks(humans), _ranks(others)),
    }
    if not on_scale:
        return Measures(**related)  # type: ignore[arg-type]
    errors = [pair.other - pair.human for pair in pairs]
    rounded = [Pair(case, scale.nearest(a), scale.nearest(b)) for case, a, b in pairs]
    cells = Counter(pair[1:] for pair in rounded)
    steps = range(scale.min, scale.max + 1) if scale.span < _MOST_LABELS else ()
    weighted, interval = _weighted_kappa(rounded)
    trust: Trust = "unknown"
    if interval and len(set(cases)) >= FEWEST and len({pair.human for pair in rounded}) > 1:
        trust = _trust(*interval)
    return Measures(
        **related,  # type: ignore[arg-type]
        mae=statistics.fmean(map(abs, errors)),
        rmse=math.sqrt(statistics.fmean(error**2 for error in errors)),
        bias=statistics.fmean(errors),
        kappa=_kappa(rounded),
        weighted_kappa=weighted,
        interval=interval,
        labels=[scale.label(step) for step in steps],
        confusion=[[cells[row, column] for column in steps] for row in steps],
        trust=trust,
    )


def _trust(low: float, high: float) -> Trust:
    """What an interval of the weighted kappa shows."""
    if low >= STRONG:
        return "reliable"
    if low >= WEAK:
        return "rough"
    return "unreliable" if high < WEAK else "unknown"


def _pearson(a: Sequence[float], b: Sequence[float]) -> float | None:
    if len(set(a)) < 2 or len(set(b)) < 2:
        return None
    # Each side is scaled first, as the square of a tiny or huge value is 0 or infinite.
    top_a, top_b = max(map(abs, a)), max(map(abs, b))
    return statistics.correlation([x / top_a for x in a], [x / top_b for x in b])


def _ranks(values: Sequence[float]) -> list[float]:
    """Each value's rank, from 1. Equal values share the mean of their ranks."""
    rank, below = {}, 0
    for value, count in sorted(Counter(values).items()):
        rank[value] = below + (count + 1) / 2
        below += count
    return [rank[value] for value in values]


def _kappa(pairs: Sequence[Pair]) -> float | None:
    """Cohen's kappa: exact agreement, beyond what chance would give."""
    a, b, n = Counter(p.human for p in pairs), Counter(p.other for p in pairs), len(pairs)
    same, chance = n * sum(p.human == p.other for p in pairs), sum(a[k] * b[k] for k in a)
    return (same - chance) / (n * n - chance) if chance < n * n else None


def _weighted_kappa(pairs: Sequence[Pair]) -> tuple[float | None, stats.Interval | None]:
    """Cohen's kappa with quadratic weights, and its interval from resampling whole cases."""

    def kappa(rows: Sequence[Sequence[float]]) -> float | None:
        n, a, b, ab, squares = map(sum, zip(*rows, strict=True))
        chance = n * squares - 2 * a * b
        return 2 * (n * ab - a * b) / chance if chance else None

    terms = defaultdict(list)
    for case, a, b in pairs:
        terms[case].append((1, a, b, a * b, a * a + b * b))
    cases = sorted([*map(math.fsum, zip(*rows, strict=True))] for rows in terms.values())
    if (whole := kappa(cases)) is None or len(cases) < 2:
        return whole, None
    # A few cases that all agree would give an interval of no width. So the resampling includes
    # a made-up case of full disagreement, at half weight.
    low, high = min(min(p[1:]) for p in pairs), max(max(p[1:]) for p in pairs)
    squares = low * low + high * high
    padded = [*cases, [0.5, (low + high) / 4, (low + high) / 4, low * high / 2, squares / 2]]
    chooser, rounds = random.Random(0), max(40, min(1000, 400_000 // len(cases)))
    drawn = [kappa(chooser.choices(padded, k=len(padded))) or 0 for _ in range(rounds)]
    ends = [stats.percentile(drawn, share) or 0 for share in (0.025, 0.975)]
    return whole, (min(whole, ends[0]), max(whole, ends[1]))
