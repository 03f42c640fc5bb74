"""What a pairwise judge made of two variants' replies."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Self

from llmeval.core import stats
from llmeval.core.errors import plural
from llmeval.core.types import Data, Preference, Verdict, total_usage
from llmeval.reports.blocks import Banner, Block, Detail, Heading, Note, Tone
from llmeval.reports.wording import dollars, percent, percent_range, shortened

_POINTS = {"a": 0.0, "tie": 0.5, "b": 1.0}
_SIDES = {"a": "before", "b": "after", "tie": "tie"}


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

    def record(self) -> dict[str, Any]:
        """Its part of `compare --format json`."""
        names = (name for name in self.__struct_fields__ if name != "judged_cases")
        cases = [
            {
                "case": judged_case.case,
                "winner": _SIDES.get(judged_case.preference.winner or ""),
                "flipped": judged_case.preference.flipped,
                "reasoning": judged_case.preference.reasoning,
                "error": judged_case.preference.error,
            }
            for judged_case in self.judged_cases
        ]
        return {name: getattr(self, name) for name in names} | {"cases": cases}

    def blocks(self, title: str, limit: int) -> Iterator[Block]:
        """The win rate, and then up to `limit` cases with the judge's reasons, losses first."""
        yield Heading(f"{title}, judged by {self.judge}")
        tones: dict[str | None, Tone] = {"after": "pass", "before": "fail", None: "inconclusive"}
        word = {"after": "PREFERRED", "before": "NOT PREFERRED", None: "UNCLEAR"}[self.prefers]
        span = f" (95% interval {percent_range(self.interval)})" if self.interval else ""
        counts = (
            f"{self.wins:,} won, {self.losses:,} lost, {self.ties:,} tied, {self.errors:,} in error"
        )
        rate = f"Win rate of the reply after: {percent(self.win_rate)}{span}. {counts}."
        yield Banner(word, rate, tones[self.prefers])
        if self.flip_rate is not None:
            yield Note(
                f"The order changed the verdict in {plural(self.flips, 'case')} "
                f"({percent(self.flip_rate)}), counted as ties. Judge's cost: {dollars(self.cost)}."
            )
        for cause, count in Counter(
            judged_case.preference.error for judged_case in self.judged_cases
        ).most_common(6):
            if cause:
                yield Note(f"{plural(count, 'case')}: {cause}", "inconclusive")
        decided = [
            judged_case
            for judged_case in self.judged_cases
            if judged_case.preference.winner in ("a", "b")
        ]
        for judged_case in sorted(
            decided, key=lambda judged_case: judged_case.preference.winner == "b"
        )[:limit]:
            won = judged_case.preference.winner == "b"
            rows = [
                ["", "before (a)", "after (b)"],
                ["replies", shortened(judged_case.before, 400), shortened(judged_case.after, 400)],
                ["why", shortened(judged_case.preference.reasoning, 600)],
            ]
            yield Detail(
                "WON" if won else "LOST", judged_case.case, "pass" if won else "fail", rows
            )
