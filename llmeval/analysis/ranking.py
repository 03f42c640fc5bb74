"""Ranks variants that ran on the same cases, and says which are really behind the best."""

import math
from array import array
from collections import defaultdict
from collections.abc import Sequence

from llmeval.analysis.entries import ENOUGH_SCORED, identity
from llmeval.analysis.summary import Place, Ranking, VariantSummary
from llmeval.core import stats
from llmeval.core.types import Case


class Shares:
    """One variant's pass rate on each case, in 16 bytes a case."""

    def __init__(self) -> None:
        self.cases, self.values = array("q"), array("d")

    def add(self, case: Case, share: float | None) -> None:
        self.cases.append(hash(identity(case)))
        self.values.append(math.nan if share is None else share)

    def aligned(self) -> tuple[bytes, Sequence[float]]:
        """A key for the set of cases, and the rates in an order that depends only on that set."""
        order = sorted(range(len(self.cases)), key=self.cases.__getitem__)
        key = array("q", (self.cases[i] for i in order)).tobytes()
        return key, array("d", (self.values[i] for i in order))


_Entrant = tuple[VariantSummary, Sequence[float]]


def rank(variants: Sequence[VariantSummary], shares: Sequence[Shares]) -> list[Ranking]:
    """A ranking for each set of cases on which at least two variants were scored."""
    groups = defaultdict[bytes, list[_Entrant]](list)
    for variant, own in zip(variants, shares, strict=True):
        key, values = own.aligned()
        groups[key].append((variant, values))
    return [ranking for group in groups.values() if (ranking := _ranking(group))]


def _rankable(variant: VariantSummary) -> bool:
    return variant.scored_cases >= max(1, ENOUGH_SCORED * variant.cases.total)


def _ranking(group: list[_Entrant]) -> Ranking | None:
    ranked = [entrant for entrant in group if _rankable(entrant[0])]
    if len(ranked) < 2:
        return None
    ranked.sort(key=lambda entrant: -round(entrant[0].pass_rate or 0, 12))
    (best, top), *others = ranked
    tests = [
        stats.paired(a - b for a, b in zip(values, top, strict=True) if not math.isnan(a - b))
        for _, values in others
    ]
    # The best was picked after looking, so any pair of variants could have been the one tested.
    adjusted = stats.holm([test.p_value for test in tests], among=math.comb(len(ranked), 2))
    places = [Place(label=best.info.label, standing="best", difference=0.0, p_value=None)]
    leaders = [best]
    for (variant, _), test, p_value in zip(others, tests, adjusted, strict=True):
        worse = p_value < stats.ALPHA and test.mean < 0
        places.append(
            Place(
                label=variant.info.label,
                standing="worse" if worse else "tied",
                difference=test.mean,
                p_value=p_value,
            )
        )
        if not worse:
            leaders.append(variant)
    return Ranking(
        cases=len(top),
        places=places,
        cheapest=_cheapest(leaders),
        unranked=[variant.info.label for variant, _ in group if not _rankable(variant)],
    )


def _cheapest(variants: list[VariantSummary]) -> str | None:
    """Of several at the lowest price, the one with the highest pass rate."""
    costs = [variant.cost_per_try for variant in variants if variant.cost_per_try is not None]
    if len(costs) < len(variants):
        return None
    # Sums of equal prices differ in their last digits, by the order in which they were added.
    lowest = min(costs)
    cheapest = [v for v in variants if math.isclose(v.cost_per_try or 0, lowest, rel_tol=1e-9)]
    return cheapest[0].info.label if len(cheapest) < len(variants) else None
