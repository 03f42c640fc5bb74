"""What a pairwise judge made of two variants' replies."""

from collections import Counter
from collections.abc import Sequence
from typing import Self

from llmeval.core import stats
from llmeval.core.types import Data, Preference, Verdict, total_usage

_POINTS = {"a": 0.0, "tie": 0.5, "b": 1.0}


class JudgedCase(Data, frozen=True):
    """One case: the reply before is response a, and the reply after is b."""

    case: str
    before: str
    after: str
    preference: Preference


class PreferenceSummary(Data, frozen=True, kw_only=True):
    """Wins and losses are the later variant's. `win_rate` counts a tie as half."""

    judge: str
    wins: int
    losses: int
    ties: int
    errors: int
    """Cases that lacked a reply on either side, or on which the judge failed."""
    win_rate: float | None
    interval: stats.Interval | None
    flips: int
    flip_rate: float | None
    """The share of cases judged in both orders whose verdict the order changed."""
    cost: float | None
    judged_cases: list[JudgedCase]

    @classmethod
    def of(cls, judge: str, judged_cases: Sequence[JudgedCase]) -> Self:
        found = [judged_case.preference for judged_case in judged_cases]
        winners = Counter(preference.winner for preference in found)
        points = [_POINTS[preference.winner] for preference in found if preference.winner]
        flips = [preference.flipped for preference in found if preference.orders]
        return cls(
            judge=judge,
            wins=winners["b"],
            losses=winners["a"],
            ties=winners["tie"],
            errors=winners[None],
            win_rate=stats.mean(points),
            interval=stats.mean_interval(points),
            flips=sum(flips),
            flip_rate=stats.mean(flips),
            cost=total_usage(found)[1],
            judged_cases=list(judged_cases),
        )

    @property
    def prefers(self) -> str | None:
        """`before` or `after`, if the interval leaves out an even match."""
        low, high = self.interval or (0, 1)
        return "after" if low > 0.5 else "before" if high < 0.5 else None

    @property
    def verdict(self) -> Verdict:
        """Fails if the judge clearly prefers the earlier replies."""
        return "fail" if self.prefers == "before" else "inconclusive" if self.errors else "pass"
