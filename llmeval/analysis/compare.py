"""Whether one side is better than the other, case by case, and whether that is more than noise."""

from collections.abc import Sequence

from llmeval.analysis.comparison import Comparison
from llmeval.analysis.gate import variant_doubts
from llmeval.analysis.pair_tally import METRICS_WEIGHT, PairTally
from llmeval.analysis.pairing import Side, paired_variants
from llmeval.analysis.preference import PreferenceSummary
from llmeval.analysis.sequential import EarlyLooks
from llmeval.core import stats
from llmeval.core.rules import worst
from llmeval.core.types import Data, Verdict

_NONE_SHARED = "The two sides share no cases."


class Comparisons(Data, frozen=True, kw_only=True):
    """Every pair of variants of two sides."""

    before: Side
    after: Side
    pairs: list[Comparison]
    unpaired_before: list[str]
    unpaired_after: list[str]
    doubts: list[str]

    @property
    def verdict(self) -> Verdict:
        """Fails on a significant regression, and passes only if `gate` has its whole proof."""
        verdicts = [pair.verdict for pair in self.pairs]
        return worst([*verdicts, "inconclusive"] if self.doubts else verdicts)

    def verdict_with(self, preferences: Sequence[PreferenceSummary]) -> Verdict:
        """The verdict, and that of the judge where there is a preference for each pair."""
        judged = zip(self.pairs, preferences, strict=False)
        return worst(
            [self.verdict, *(preference.verdict for pair, preference in judged if pair.gating)]
        )


def compare(before: Side, after: Side, looks: EarlyLooks | None = None) -> Comparisons:
    """Compare each pair of variants, allowing for how many tests that makes, and for `looks`."""
    variants = paired_variants(before.variants, after.variants)
    strict = looks is not None
    tallies = [PairTally(before, old, after, new, strict=strict) for old, new in variants]
    tests = [test for tally in tallies for test in tally.tests]
    adjusted = iter(stats.holm([t.p_value for t in tests], weights=[t.weight for t in tests]))
    size = len(variants) + METRICS_WEIGHT * sum(len(tally.tests) > 1 for tally in tallies)
    finished, pairs = after.run.state == "finished", []
    for tally in tallies:
        own = [next(adjusted) for _ in tally.tests]
        if looks is not None:
            own = looks.adjusted(tally.labels, own, finished=finished, fell=tally.fell)
        pairs.append(tally.result(own, size * (looks.factor if looks else 1)))
    doubts = list(variant_doubts(before, after, variants))
    if pairs and not any(pair.gating and pair.shared_cases for pair in pairs):
        some = any(pair.shared_cases for pair in pairs)
        doubts.append("Every shared case is marked skip, so none gates." if some else _NONE_SHARED)
    olds, news = ({pair[side].label for pair in variants} for side in (0, 1))
    return Comparisons(
        before=before,
        after=after,
        pairs=pairs,
        unpaired_before=[v.label for v in before.variants if v.label not in olds],
        unpaired_after=[v.label for v in after.variants if v.label not in news],
        doubts=doubts,
    )
