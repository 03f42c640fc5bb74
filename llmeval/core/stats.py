"""Statistics whose unit is the case, since tries of one case are not independent.

`Numbers` are one number per case, or a mapping from each number to how many cases have it.
docs/statistics.md explains the methods and how they behave in simulation.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from llmeval.core.rules import Rule
from llmeval.core.types import Data

Numbers = Iterable[float] | Mapping[float, int]
Interval = tuple[float, float]

ALPHA = 0.05

_Z = 1.959963984540054  # 95% of a normal distribution lies within this many deviations
_STUDENT = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)  # by freedom
_UNIT = 3_603_600  # a share of up to 16 tries, or of 20, 25, 50 or 100, is a whole number of these
_EXACT_STEPS = 20_000


class Difference(Data, frozen=True):
    """A mean of per-case differences. `interval` is None for a single case."""

    mean: float
    interval: Interval | None
    p_value: float


def mean(numbers: Numbers) -> float | None:
    """The mean, whatever the order of the cases; None if there are none."""
    counts = Counter(numbers)
    return math.fsum(x * n for x, n in counts.items()) / counts.total() if counts else None


def tidy(value: float) -> float:
    """A figure without the rounding error of a sum, so that 0.8 meets a bound of 0.8."""
    return float(f"{value:.12g}")


def mean_interval(numbers: Numbers) -> Interval | None:
    """A 95% interval for the mean of values on 0..1; None for fewer than two cases.

    Where every value is 0 or 1, it is Agresti and Coull's interval with Student's quantile.

    >>> [round(end, 2) for end in mean_interval([1] * 10)]
    [0.66, 1.0]
    """
    return _moments(Counter(numbers)).interval((0, 1))


class Moments:
    """The mean and spread of one number per case, without keeping the numbers."""

    __slots__ = ("count", "mean", "squares")

    def __init__(self, count: float = 0, mean: float = 0, squares: float = 0) -> None:
        self.count, self.mean, self.squares = count, mean, squares

    def add(self, value: float, weight: float = 1) -> None:
        """Welford's update, which loses no digits where the numbers are large and close."""
        self.count += weight
        distance = value - self.mean
        self.mean += distance * weight / self.count
        self.squares += weight * distance * (value - self.mean)

    def interval(self, scale: Interval | None) -> Interval | None:
        """A 95% interval for the mean: as `mean_interval` on a scale, and else Student's."""
        if self.count < 2:
            return None
        if scale:
            return _within(scale, self.padded_interval(*scale, weight=_Z**2 / 2))
        freedom = round(self.count) - 1
        quantile = _STUDENT[freedom - 1] if freedom <= len(_STUDENT) else _student(freedom)
        reach = quantile * math.sqrt(max(0, self.squares) / freedom / self.count)
        return self.mean - reach, self.mean + reach

    def padded_interval(self, low: float, high: float, weight: float) -> Interval:
        """Student's interval, after adding `weight` imagined cases at each end of the range.

        Without them, a few cases that agree would give an interval of no width.
        """
        padded = Moments(self.count, self.mean, self.squares)
        padded.add(low, weight)
        padded.add(high, weight)
        reach = _student(padded.count - 1) * math.sqrt(padded.squares) / padded.count
        return padded.mean - reach, padded.mean + reach


def _student(freedom: float) -> float:
    """Student's 97.5% quantile, by the first term of Fisher's expansion."""
    return _Z + (_Z**3 + _Z) / (4 * freedom)


def _within(scale: Interval, interval: Interval) -> Interval:
    return float(max(scale[0], interval[0])), float(min(scale[1], interval[1]))


def _moments(counts: Counter[float]) -> Moments:
    moments = Moments()
    for value, cases in sorted((+counts).items()):
        moments.add(value, cases)
    return moments


def paired(differences: Numbers, least_p_value: float = 0, *, bounded: bool = True) -> Difference:
    """Test whether per-case differences are more than noise. Needs at least one.

    They lie on -1..1, unless they are not `bounded`; then the largest stands in for that range.
    The interval follows Bonett and Price. In a close call its end is moved to zero, so that it
    never contradicts the test, which is exact. `least_p_value` is that of a test which must agree.
    """
    counts = Counter(differences)
    span = 1 if bounded else max(map(abs, counts))
    units = Counter[int]()
    for difference, n in counts.items():
        units[round(difference / span * _UNIT) if span else 0] += n
    average = sum(x * n for x, n in units.items()) / (_UNIT * counts.total())
    if not bounded:
        average = mean(counts) or 0.0
    p_value = max(_sign_flip_test(units), least_p_value)
    if counts.total() < 2:
        return Difference(average, None, p_value)
    interval = _moments(counts).padded_interval(-span, span, weight=1)
    low, high = _within((-1, 1), interval) if bounded else interval
    low, high = min(low, average), max(high, average)
    if p_value >= ALPHA:
        interval = min(low, 0.0), max(high, 0.0)
    else:
        interval = (max(low, 0.0), high) if average > 0 else (low, min(high, 0.0))
    return Difference(average, interval, p_value)


def _sign_flip_test(differences: Counter[int]) -> float:
    """The chance of a sum this far from zero, were each difference as likely to go either way."""
    sizes = Counter[int]()
    for difference, n in differences.items():
        if difference:
            sizes[abs(difference)] += n
    # Rounding to whole units must not separate sums that are really equal.
    observed = abs(sum(x * n for x, n in differences.items())) - sizes.total()
    if observed <= 0:
        return 1.0
    chances = {0: 1.0}
    for size, n in sorted(sizes.items()):
        if len(chances) * n > _EXACT_STEPS:
            spread = math.sqrt(2 * sum(x * x * count for x, count in sizes.items()))
            return math.erfc(max(0, observed - math.gcd(*sizes)) / spread)
        before, chances = chances, defaultdict(float)
        for ups in range(n + 1):
            ways = math.lgamma(n + 1) - math.lgamma(ups + 1) - math.lgamma(n - ups + 1)
            chance = math.exp(ways - n * math.log(2))
            for total, so_far in before.items():
                chances[total + size * (2 * ups - n)] += so_far * chance
    return min(1.0, math.fsum(p for total, p in chances.items() if abs(total) >= observed))


def holm(p_values: Sequence[float], among: int = 0, weights: Sequence[float] = ()) -> list[float]:
    """P-values adjusted for being several, or for being picked from `among` tests.

    With `weights`, each test gets a share of the allowed error in proportion to its own.

    >>> holm([0.01, 0.04]), holm([0.02, 0.02], weights=[1, 0.25])
    ([0.02, 0.04], [0.025, 0.025])
    """
    weights = weights or [1] * len(p_values)
    left = math.fsum(weights) + max(0, among - len(p_values))
    adjusted, floor = [1.0] * len(p_values), 0.0
    for index in sorted(range(len(p_values)), key=lambda i: p_values[i] / weights[i]):
        factor = max(1, left / weights[index])
        adjusted[index] = floor = max(floor, min(1.0, factor * p_values[index]))
        left -= weights[index]
    return adjusted


def fewest_cases(tests: float = 1) -> int:
    """With fewer changed cases than this, no difference is significant as one of `tests`.

    >>> fewest_cases(), fewest_cases(5)
    (6, 8)
    """
    return math.floor(math.log2(2 * tests / ALPHA)) + 1


def cases_needed(differences: Numbers, effect: float, tests: float = 1) -> int:
    """About how many cases like these would show a true `effect` four times in five."""
    from statistics import NormalDist

    counts = Counter(differences)
    square = math.fsum(x * x * n for x, n in counts.items()) / counts.total()
    square = square or abs(effect)  # nothing has changed yet: suppose that whole cases will flip
    z = NormalDist().inv_cdf
    needed = (z(1 - ALPHA / tests / 2) + z(0.8)) ** 2 * square / effect**2
    needed = max(needed, counts.total() + 1, fewest_cases(tests))
    step = 10 ** max(0, int(math.log10(needed)) - 1)
    return int(math.ceil(needed / step) * step)


def all_of(k: int, hits: int, tries: int) -> float:
    """An unbiased estimate of the chance that `k` new tries are all hits. Needs `k <= tries`."""
    return math.comb(hits, k) / math.comb(tries, k)


def fair_tries(passed: Sequence[bool], rule: Rule) -> int:
    """How many of a case's first scored tries give unbiased estimates under early stopping.

    The try that settles a verdict always agrees with it, so it is left out (Girshick, Mosteller
    and Savage's estimator), unless no case could have stopped sooner.
    """
    for made, passes in enumerate(accumulate(passed), 1):
        if not rule.to_settle(passes, made - passes):
            return max(made - 1, rule.to_settle(0, 0))
    return len(passed)


def percentile(numbers: Numbers, share: float) -> float | None:
    """The value with `share` of the numbers below it, interpolated; None if there is none."""
    counts = Counter(numbers)
    if not counts:
        return None
    values = sorted(counts)
    seen = list(accumulate(counts[value] for value in values))
    place = share * (seen[-1] - 1)
    low, high = (values[bisect_right(seen, end(place))] for end in (math.floor, math.ceil))
    return low + (high - low) * (place % 1)
