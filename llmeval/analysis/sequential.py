"""A test for a fall in the pass rate that may be looked at after every case.

It is a bet (Waudby-Smith and Ramdas 2024). Each case multiplies a gambler's wealth by
1 + stake * (old share - new share). If nothing got worse, no stake can expect to gain, so the
chance that the wealth ever reaches 100 is at most 1 in 100 (Ville's inequality).
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from llmeval.analysis.entries import stops_early
from llmeval.core import stats
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Entry

STAKES = (0.05, 0.1, 0.2, 0.4, 0.7)
"""Small stakes find a small fall, and large ones a large fall soon. Each starts with a fifth."""

EARLY_ALARMS = 0.009
"""The chance of a false alarm that stopping early may use, of the gate's 2.5%.

The 1.6% that it leaves to the final test is just enough for six broken cases and none fixed.
"""

FEWEST_CASES = 21
"""With fewer there is little to save, so the final test keeps all of the 2.5%."""

_SMALLEST_ROUND = 10
_FIRST_ROUND = 14


class Evidence(NamedTuple):
    """What the cases so far say. `falls` and `squares` are sums over their falls."""

    wealths: tuple[float, ...] = (1.0,) * len(STAKES)
    cases: int = 0
    falls: float = 0.0
    squares: float = 0.0

    @property
    def wealth(self) -> float:
        return sum(self.wealths) / len(STAKES)


def after_case(evidence: Evidence, fall: float) -> Evidence:
    """The evidence with one more case, whose share of passes fell by this much, from -1 to 1.

    >>> round(after_case(Evidence(), 1).wealth, 2), round(after_case(Evidence(), -1).wealth, 2)
    (1.29, 0.71)
    """
    wealths = (w * (1 + stake * fall) for w, stake in zip(evidence.wealths, STAKES, strict=True))
    return Evidence(
        tuple(wealths), evidence.cases + 1, evidence.falls + fall, evidence.squares + fall * fall
    )


def is_proven(evidence: Evidence, pairs: int) -> bool:
    """Whether a regression is proven, as one of this many pairs of variants."""
    return evidence.wealth > pairs / EARLY_ALARMS


def p_value(evidence: Evidence, pairs: int) -> float:
    """The evidence as an adjusted p-value, which is below `stats.ALPHA` once it is proof."""
    return stats.ALPHA * pairs / EARLY_ALARMS / max(evidence.wealth, 1)


def round_size(evidence: Evidence, pairs: int) -> int:
    """How many more cases to start at once. It bears on time and cost, never on the verdict.

    A round costs a wait, and its cases beyond the proof are wasted. So it goes about half the way
    to where the proof could come. While there is no sign of a fall, each round triples the run.
    """
    if not (seen := evidence.cases):
        return _FIRST_ROUND
    square = (evidence.squares + 1) / (seen + 1)
    high_fall = evidence.falls / seen + math.sqrt(square / seen)
    growth = max(stake * high_fall - stake**2 * square / 2 for stake in STAKES)
    distance = math.log(pairs / EARLY_ALARMS / max(evidence.wealth, 1e-300))
    halfway = distance / growth / 2 if growth > 0 else math.inf
    return int(max(_SMALLEST_ROUND, seen / 8, min(halfway, 2 * seen)))


def share_if(variant: VariantInfo, entry: Entry, *, unscored_pass: bool) -> float:
    """A case's share of passes, had all of its errors and missing tries passed, or all failed.

    The bet takes the old side at its worst and the new side at its best. So neither errors nor a
    budget can raise a false alarm, whichever tries they strike.
    """
    known = {t.number: t.status == "pass" for t in entry.tries if t.status in ("pass", "fail")}
    passed = [known.get(number, unscored_pass) for number in range(1, variant.rule.total + 1)]
    if stops_early(variant):
        del passed[stats.fair_tries(passed, variant.rule) :]
    return sum(passed) / len(passed)


class EarlyLooks(NamedTuple):
    """What the final test must allow for, in a run that was watched as it went."""

    p_values: Mapping[tuple[str, str], float]
    """For each pair of labels that was watched, the `p_value` of its evidence."""

    @property
    def factor(self) -> float:
        """What the final test's p-values are multiplied by."""
        false_alarms = stats.ALPHA / 2  # only a fall is an alarm
        return false_alarms / (false_alarms - EARLY_ALARMS) if self.p_values else 1

    def adjusted(
        self, pair: tuple[str, str], final: Sequence[float], *, finished: bool, fell: bool
    ) -> list[float]:
        """A pair's adjusted p-values, its pass rate's first.

        A run that a budget cuts short can be resumed and looked at again, so only the bet may
        decide it.
        """
        found = [min(1.0, p * self.factor) if finished else 1.0 for p in final]
        if fell and (early := self.p_values.get(pair, 1.0)) < stats.ALPHA:
            found[0] = min(found[0], early)
        return found
