"""Decides a race: which variants have lost, and when the leader is close enough to the best.

Why the winner is wrong at most one time in twenty: for that, some other variant must have won a
false bet against the best one, either to drop it or to finish within the margin of it. Winning the
first of those bets implies winning the second, so each rival has one chance, of `RISK / rivals`.

A race may be run again without a winner that broke a gate. Then any variant may be the best of
those that are left, so the risk is shared among all pairs of variants.
"""

from array import array
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from llmeval.analysis.sequential import share_if
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Entry
from llmeval.optimize.betting import ROUNDING, Bet

RISK = 0.05
"""The highest chance that a race names a wrong winner."""

_CHALLENGERS = 8  # only the first few may drop others, so the work grows with variants, not pairs
_SMALLEST_ROUND = 10
_ROUND_SHARE = 0.05  # of the cases seen so far


class CaseScore(NamedTuple):
    """A variant's share of passes on a case, if its unscored tries had all failed or all passed."""

    low: float
    high: float

    @classmethod
    def of(cls, variant: VariantInfo, entry: Entry) -> "CaseScore":
        low = share_if(variant, entry, unscored_pass=False)
        return cls(low, share_if(variant, entry, unscored_pass=True))


class Entrant:
    """One variant's scores, in the order of the race."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.lows, self.highs = array("d"), array("d")
        self.low = self.high = 0.0
        """The sums of `lows` and of `highs`."""
        self.dropped_by: str | None = None

    @property
    def cases(self) -> int:
        return len(self.lows)

    def add(self, score: CaseScore) -> None:
        self.lows.append(score.low)
        self.highs.append(score.high)
        self.low += score.low
        self.high += score.high


class Race:
    """A race of two or more variants on `cases` cases, which it must be given in random order.

    `within` is a share, so one point is 0.01. In every comparison, a try without a score counts
    against the variant that would gain by it, so errors cannot make a winner. `chances` is how
    many bets share the risk, by default one for each rival.
    """

    def __init__(
        self, labels: Sequence[str], cases: int, within: float, chances: int | None = None
    ) -> None:
        self.cases, self._within = cases, within
        self.entrants = [Entrant(label) for label in labels]
        self.survivors = list(self.entrants)
        """Those that have not been dropped, the leader first."""
        self.winner: Entrant | None = None
        self.obstacle: Entrant | None = None
        """A variant with so many unscored tries that the leader can never be shown to match it."""
        self._risk = RISK / (chances or len(labels) - 1)
        self._bets: dict[tuple[str, Entrant, Entrant], Bet] = {}

    @property
    def seen(self) -> int:
        return self.survivors[0].cases

    @property
    def round_size(self) -> int:
        """How many cases to start next. Any that are begun after the decision are wasted."""
        return max(_SMALLEST_ROUND, int(self.seen * _ROUND_SHARE))

    def add(self, scores: Mapping[str, CaseScore]) -> None:
        """Take the next case, with each survivor's score by its label."""
        for entrant in self.survivors:
            entrant.add(scores[entrant.label])
        ranked = sorted(self.survivors, key=lambda entrant: -round(entrant.low, 9))
        leader, *rivals = ranked
        for rival in rivals:
            beaters = (other for other in ranked[:_CHALLENGERS] if self._beats(other, rival))
            rival.dropped_by = next((other.label for other in beaters), None)
        rivals = [rival for rival in rivals if rival.dropped_by is None]
        self.survivors = [leader, *rivals]
        if all(self._matches(leader, rival) for rival in rivals):
            self.winner = leader
        else:
            self.obstacle = next((r for r in rivals if self._is_out_of_reach(r, leader)), None)

    def _beats(self, one: Entrant, other: Entrant) -> bool:
        is_ahead = one.low > other.high + ROUNDING
        return is_ahead and self._shown(("beats", one, other), one.lows, other.highs, 0)

    def _matches(self, leader: Entrant, rival: Entrant) -> bool:
        if self.seen == self.cases:  # a bet cannot show a tie, but now there is nothing to guess
            return leader.low + self._within * self.cases >= rival.high - ROUNDING
        return self._shown(("matches", leader, rival), leader.lows, rival.highs, -self._within)

    def _is_out_of_reach(self, rival: Entrant, leader: Entrant) -> bool:
        if rival.high <= leader.low + self._within * self.seen:
            return False
        return self._shown(("hides", rival, leader), rival.highs, leader.lows, self._within)

    def _shown(
        self,
        claim: tuple[str, Entrant, Entrant],
        first: Sequence[float],
        second: Sequence[float],
        margin: float,
    ) -> bool:
        if claim not in self._bets:
            self._bets[claim] = Bet(first, second, cases=self.cases, margin=margin, risk=self._risk)
        return self._bets[claim].is_won()
