"""Whether one side is better than the other, case by case, and whether that is more than noise."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from llmeval.analysis.case_pairing import paired_entries
from llmeval.analysis.entries import is_truncated, pass_share
from llmeval.analysis.gate import Proof, chosen_for_failing, variant_doubts
from llmeval.analysis.pairing import Side, paired_variants
from llmeval.analysis.preference import PreferenceSummary
from llmeval.core import stats
from llmeval.core.rules import worst
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Data, Entry, Verdict

SMALL_CHANGE = 0.05
"""The difference that `cases_needed` is for, when the sides are level."""

_NONE_SHARED = "The two sides share no cases."

Pair = tuple[Entry, Entry]
Outcome = Literal["better", "worse", "unclear"]


class Comparison(Data, frozen=True, kw_only=True):
    """Two variants on the cases that they share. `difference` is after minus before."""

    before: VariantInfo
    after: VariantInfo
    outcome: Outcome
    withheld: str | None
    """Why a rise in the pass rate is not called an improvement."""
    gating: bool
    """False if every shared case is marked `skip` on a side. Otherwise such cases are left out."""
    shared_cases: int
    scored_cases: int
    """Shared cases with a pass or a fail on both sides. The statistics rest on these alone."""
    before_rate: float | None
    after_rate: float | None
    difference: float | None
    interval: stats.Interval | None
    p_value: float | None
    adjusted_p_value: float | None
    """Allows for the other comparisons made with this one, and decides `outcome`."""
    cases_needed: int | None
    before_errors: int
    after_errors: int
    before_truncated: int
    """Graded replies that were cut off at `max_tokens`."""
    after_truncated: int
    fixed: list[Pair]
    broken: list[Pair]
    only_before: list[str]
    only_after: list[str]
    new_expectation: list[str]
    """Cases that ask the same on both sides but expect something else."""
    lost_cases: int
    """Cases that gated before, and have no partner that still does."""
    doubts: list[str]
    """What gated before and was not measured again, and other ways to miss a regression."""
    changed_checks: list[str]
    """Each way in which the checks are not shown to be the same, which could hide a regression."""
    added_checks: list[str]
    """Checks that gate only after. They can hide nothing."""

    @property
    def verdict(self) -> Verdict:
        if self.gating and self.outcome == "worse":
            return "fail"
        return "inconclusive" if self.doubts or self.changed_checks else "pass"

    @property
    def label(self) -> str:
        """`a to b`, or the one label that both variants have."""
        return " to ".join(dict.fromkeys([self.before.label, self.after.label]))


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


def compare(before: Side, after: Side) -> Comparisons:
    """Compare each pair of variants, allowing for how many pairs there are."""
    variants = paired_variants(before.variants, after.variants)
    tallies = [_PairTally(before, old, after, new) for old, new in variants]
    tested = [tally for tally in tallies if tally.test]
    p_values = stats.holm([tally.test.p_value for tally in tested if tally.test])
    adjusted = dict(zip(tested, p_values, strict=True))
    pairs = [tally.result(adjusted.get(tally), len(variants)) for tally in tallies]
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


class _SharedCases:
    """The gating cases that two variants share, or the skipped ones."""

    def __init__(self) -> None:
        self.count = 0
        self.errors, self.truncated = [0, 0], [0, 0]
        self.shares: list[tuple[float, float]] = []
        self.fixed: list[Pair] = []
        self.broken: list[Pair] = []

    def add(self, old: Entry, new: Entry, shares: tuple[float | None, float | None]) -> None:
        self.count += 1
        for side, entry in enumerate((old, new)):
            self.errors[side] += sum(attempt.status == "error" for attempt in entry.tries)
            self.truncated[side] += sum(map(is_truncated, entry.tries))
        if shares[0] is not None and shares[1] is not None:
            self.shares.append((shares[0], shares[1]))
        if {old.verdict, new.verdict} == {"pass", "fail"}:
            (self.fixed if new.verdict == "pass" else self.broken).append((old, new))


class _PairTally:
    """Reads the cases of two variants once."""

    def __init__(self, before: Side, old: VariantInfo, after: Side, new: VariantInfo) -> None:
        self._old, self._new = old, new
        self._chosen = chosen_for_failing(before, old, after, new)
        # A `--failed` run looks better than the run that it follows, so that one looks worse.
        earlier_replies = after.run.origin == "rescore" or after.run.id <= (old.failed_in or 0)
        self._reversed = bool(self._chosen and old.failed_in and earlier_replies)
        self._proof = Proof(old, new, rescored=after.run.origin == "rescore")
        gating, skipped = _SharedCases(), _SharedCases()
        self._gone: dict[str, str] = {}
        self._added: dict[str, str] = {}
        for first, second in paired_entries(before.entries(old), after.entries(new)):
            if first:
                self._proof.add(first, second)
            if first and second:
                shares = pass_share(old, first), pass_share(new, second)
                shared = skipped if first.case.skip or second.case.skip else gating
                shared.add(first, second, shares)
            elif lone := first or second:
                (self._gone if first else self._added)[lone.case.key] = lone.case.label
        self._gating = bool(gating.count or not skipped.count)
        self._shared = gating if self._gating else skipped
        self._differences = Counter(b - a for a, b in self._shared.shares)
        self.test = stats.paired(self._differences) if self._differences else None

    def result(self, adjusted_p_value: float | None, tests: int) -> Comparison:
        shared, test, gone, added = self._shared, self.test, self._gone, self._added
        checks = self._proof.checks.differences()
        withheld = self._chosen
        if checks.changed or checks.added:
            withheld = "the two sides are not shown to have the same checks"
        significant = adjusted_p_value is not None and adjusted_p_value < stats.ALPHA
        outcome: Outcome = "unclear"
        if test and test.mean < 0:
            withheld = self._chosen if self._reversed else None
        if test and significant and not withheld:
            outcome = "better" if test.mean > 0 else "worse"
        doubts = self._proof.doubts(set(added), tests, worse=outcome == "worse")
        if self._reversed and self._proof.gated:
            doubts.append(f"On the old side, {self._chosen}.")
        needed = None
        if test and not significant:
            needed = stats.cases_needed(self._differences, test.mean or SMALL_CHANGE, tests)
        return Comparison(
            before=self._old,
            after=self._new,
            outcome=outcome,
            withheld=withheld if test and test.mean else None,
            gating=self._gating,
            shared_cases=shared.count,
            scored_cases=len(shared.shares),
            before_rate=stats.mean(a for a, _ in shared.shares),
            after_rate=stats.mean(b for _, b in shared.shares),
            difference=test.mean if test else None,
            interval=test.interval if test else None,
            p_value=test.p_value if test else None,
            adjusted_p_value=adjusted_p_value,
            cases_needed=needed,
            before_errors=shared.errors[0],
            after_errors=shared.errors[1],
            before_truncated=shared.truncated[0],
            after_truncated=shared.truncated[1],
            fixed=shared.fixed,
            broken=shared.broken,
            only_before=[label for key, label in gone.items() if key not in added],
            only_after=[label for key, label in added.items() if key not in gone],
            new_expectation=[label for key, label in added.items() if key in gone],
            lost_cases=self._proof.lost,
            doubts=doubts,
            changed_checks=checks.changed,
            added_checks=checks.added,
        )
