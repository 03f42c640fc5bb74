"""Statistics whose unit is the case, since tries of one case are not independent.

A `Sample` is one number per case, or a mapping from each number to how many cases have it.
docs/statistics.md explains the methods and how they behave in simulation.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from llmeval.core.rules import Rule
from llmeval.core.types import Data

Sample = Iterable[float] | Mapping[float, int]
Interval = tuple[float, float]

ALPHA = 0.05

_Z = 1.959963984540054  # 95% of a normal distribution lies within this many deviations
_UNIT = 3_603_600  # a share of up to 16 tries, or of 20, 25, 50 or 100, is a whole number of these
_EXACT_STEPS = 20_000


class Difference(Data, frozen=True):
    """A mean of per-case differences. `interval` is None for a single case."""

    mean: float
    interval: Interval | None
    p_value: float


def mean(sample: Sample) -> float | None:
    """The mean, whatever the order of the cases; None if there are none."""
    counts = Counter(sample)
    return math.fsum(x * n for x, n in counts.items()) / counts.total() if counts else None


def mean_interval(sample: Sample) -> Interval | None:
    """A 95% interval for the mean of values on 0..1; None for fewer than two cases.

    Where every value is 0 or 1, it is Agresti and Coull's interval with Student's quantile.

    >>> [round(end, 2) for end in mean_interval([1] * 10)]
    [0.66, 1.0]
    """
    return _padded_interval(Counter(sample), 0, 1, weight=_Z**2 / 2)


def _padded_interval(
    counts: Counter[float], low: float, high: float, weight: float
) -> Interval | None:
    """Student's interval, after adding `weight` imagined cases at each end of the range.

    They stand for cases unlike any seen so far, so a few that agree do not give certainty.
    """
    if counts.total() < 2:
        return None
    points = [*counts.items(), (low, weight), (high, weight)]
    size = counts.total() + 2 * weight
    centre = math.fsum(x * n for x, n in points) / size
    quantile = _Z + (_Z**3 + _Z) / (4 * (size - 1))  # the first term of Fisher's expansion of t
    reach = quantile * math.sqrt(math.fsum((x - centre) ** 2 * n for x, n in points)) / size
    return float(max(low, centre - reach)), float(min(high, centre + reach))


def paired(differences: Sample) -> Difference:
    """Test whether per-case differences on -1..1 are more than noise. Needs at least one.

    The interval follows Bonett and Price. In a close call its end is moved to zero, so that it
    never contradicts the test, which is exact.
    """
    counts = Counter(differences)
    units = Counter[int]()
    for difference, n in counts.items():
        units[round(difference * _UNIT)] += n
    average = sum(x * n for x, n in units.items()) / (_UNIT * counts.total())
    p_value = _sign_flip_test(units)
    if interval := _padded_interval(counts, -1, 1, weight=1):
        low, high = min(interval[0], average), max(interval[1], average)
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


def holm(p_values: Sequence[float], among: int = 0) -> list[float]:
    """P-values adjusted for being several, or for being picked from `among` tests."""
    tests = max(among, len(p_values))
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = floor = max(floor, min(1.0, (tests - rank) * p_values[index]))
    return adjusted


def fewest_cases(tests: int = 1) -> int:
    """With fewer changed cases than this, no difference is significant as one of `tests`.

    >>> fewest_cases(), fewest_cases(5)
    (6, 8)
    """
    return math.floor(math.log2(2 * tests / ALPHA)) + 1


def cases_needed(differences: Sample, effect: float, tests: int = 1) -> int:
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


def percentile(sample: Sample, share: float) -> float | None:
    """The value with `share` of the sample below it, interpolated; None if there is none."""
    counts = Counter(sample)
    if not counts:
        return None
    values = sorted(counts)
    seen = list(accumulate(counts[value] for value in values))
    place = share * (seen[-1] - 1)
    low, high = (values[bisect_right(seen, end(place))] for end in (math.floor, math.ceil))
    return low + (high - low) * (place % 1)
