"""A sequential test that one variant's mean score is above another's, on a fixed set of cases.

It is betting without replacement (Waudby-Smith and Ramdas 2024). A gambler stakes part of their
wealth on each case going to the first variant, at odds that are fair if the claim is false. Then
the chance that the wealth ever reaches W is at most 1/W, however often it is looked at.
"""

from collections.abc import Sequence

from llmeval.analysis.sequential import STAKES

ROUNDING = 1e-9
"""Sums of scores that differ by no more than this are equal."""


class Bet:
    """The claim that, over all `cases`, `first` exceeds `second` by more than `margin` on average.

    Both hold scores from 0 to 1 in one random order, and grow as cases are seen. If the claim is
    false, `is_won` ever says True with a chance of at most `risk`. A lower score in `first`, a
    higher one in `second` or a larger margin never wins a bet that would not have been won.
    """

    def __init__(
        self,
        first: Sequence[float],
        second: Sequence[float],
        *,
        cases: int,
        margin: float,
        risk: float,
    ) -> None:
        self._first, self._second, self._cases = first, second, cases
        self._goal = len(STAKES) / risk
        self._wealths = [1.0] * len(STAKES)
        self._needed = margin * cases  # what the differences still to come must add up to
        self._seen = 0
        self._won = False

    def is_won(self) -> bool:
        """Whether the claim is shown. It catches up with the cases added since the last call."""
        while not self._won and self._seen < len(self._first):
            self._play(self._first[self._seen] - self._second[self._seen])
        return self._won

    def _play(self, difference: float) -> None:
        fair = min(1.0, self._needed / (self._cases - self._seen))
        if fair > -1:
            gain = (difference + 1) / (fair + 1) - 1
            self._wealths = [w * (1 + s * gain) for w, s in zip(self._wealths, STAKES, strict=True)]
        self._needed -= difference
        self._seen += 1
        worst_rest = self._seen - self._cases  # if every remaining case went the other way
        self._won = sum(self._wealths) >= self._goal or worst_rest > self._needed + ROUNDING
