"""Whether one side is better than the other, case by case, and whether that is more than noise."""

import difflib
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from msgspec.structs import replace

from llmeval.core import stats
from llmeval.core.errors import plural
from llmeval.core.jsontext import as_text
from llmeval.core.rules import worst
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Data, Entry, Verdict
from llmeval.reports.entries import ENOUGH_SCORED, pass_share
from llmeval.reports.pairing import Side, paired_entries, paired_variants
from llmeval.reports.preference import PreferenceSummary

SMALL_CHANGE = 0.05
"""The difference that `cases_needed` is for, when the sides are level."""

Pair = tuple[Entry, Entry]


class Comparison(Data, frozen=True, kw_only=True):
    """Two variants on the cases that they share. `difference` is after minus before."""

    before: VariantInfo
    after: VariantInfo
    outcome: Literal["better", "worse", "unclear"]
    gating: bool
    """False if every shared case is marked `skip`. Otherwise such cases are left out."""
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
    fixed: list[Pair]
    broken: list[Pair]
    only_before: list[str]
    only_after: list[str]
    new_expectation: list[str]
    """Cases that ask the same on both sides but expect something else."""
    doubts: list[str]
    """Why a regression could have gone unseen."""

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
        """Fails on a significant regression, and passes only if one could have been seen."""
        verdicts: list[Verdict] = [
            "fail" if pair.outcome == "worse" else "inconclusive" if pair.doubts else "pass"
            for pair in self.pairs
            if pair.gating
        ]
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
    pairs = [_compared(before, old, after, new, len(variants)) for old, new in variants]
    tested = [index for index, pair in enumerate(pairs) if pair.p_value is not None]
    adjusted = stats.holm([pairs[index].p_value or 0 for index in tested])
    for index, p_value in zip(tested, adjusted, strict=True):
        pairs[index] = pair = replace(pairs[index], adjusted_p_value=p_value)
        if p_value < stats.ALPHA:
            outcome = "better" if (pair.difference or 0) > 0 else "worse"
            pairs[index] = replace(pair, outcome=outcome, cases_needed=None)
    doubts = []
    if after.run.state != "finished":
        doubts.append(f"The new side, {after.name}, is partial.")
    if not pairs:
        doubts.append("No variants could be paired. Name one on each side, as RUN:VARIANT.")
    elif not any(pair.gating for pair in pairs):
        doubts.append("Every shared case is marked skip, so none gates.")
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
        self.count = self.unsettled = 0
        self.errors = [0, 0]
        self.shares = Counter[tuple[float, float]]()
        self.fixed: list[Pair] = []
        self.broken: list[Pair] = []

    def add(self, old: Entry, new: Entry, shares: tuple[float | None, float | None]) -> None:
        self.count += 1
        self.unsettled += new.verdict == "inconclusive"
        for side, entry in enumerate((old, new)):
            self.errors[side] += sum(attempt.status == "error" for attempt in entry.tries)
        if shares[0] is not None and shares[1] is not None:
            self.shares[shares[0], shares[1]] += 1
        if {old.verdict, new.verdict} == {"pass", "fail"}:
            (self.fixed if new.verdict == "pass" else self.broken).append((old, new))

    def doubts(self, gone: int, tests: int) -> list[str]:
        """`gone` cases of the old side have no partner."""
        scored = self.shares.total()
        if not self.count:
            return ["The two sides share no cases."]
        if self.count < ENOUGH_SCORED * (self.count + gone):
            return [f"The sides share only {plural(self.count, 'case')} of {self.count + gone:,}."]
        if self.unsettled:
            return [f"The new side left {plural(self.unsettled, 'shared case')} inconclusive."]
        if scored < ENOUGH_SCORED * self.count:
            return [f"Only {scored:,} of {self.count:,} shared cases were scored on both sides."]
        if self.broken and scored < stats.fewest_cases(tests):
            cases, among = plural(scored, "case"), f" among {tests:,} comparisons" * (tests > 1)
            return [f"Something broke, and {cases} can never be significant{among}."]
        return []


def _compared(
    before: Side, old: VariantInfo, after: Side, new: VariantInfo, tests: int
) -> Comparison:
    gating, skipped = _SharedCases(), _SharedCases()
    gone: dict[str, str] = {}
    added: dict[str, str] = {}
    for first, second in paired_entries(before.entries(old), after.entries(new)):
        if first and second:
            shares = pass_share(old, first), pass_share(new, second)
            (skipped if second.case.skip else gating).add(first, second, shares)
        elif lone := first or second:
            (gone if first else added)[lone.case.key] = lone.case.label
    shared = skipped if skipped.count and not gating.count else gating
    shares_of_cases = list(shared.shares.elements())
    differences = Counter(b - a for a, b in shares_of_cases)
    test = stats.paired(differences) if differences else None
    return Comparison(
        before=old,
        after=new,
        outcome="unclear",
        gating=shared is gating,
        shared_cases=shared.count,
        scored_cases=shared.shares.total(),
        before_rate=stats.mean(a for a, _ in shares_of_cases),
        after_rate=stats.mean(b for _, b in shares_of_cases),
        difference=test.mean if test else None,
        interval=test.interval if test else None,
        p_value=test.p_value if test else None,
        adjusted_p_value=None,
        cases_needed=(
            stats.cases_needed(differences, test.mean or SMALL_CHANGE, tests) if test else None
        ),
        before_errors=shared.errors[0],
        after_errors=shared.errors[1],
        fixed=shared.fixed,
        broken=shared.broken,
        only_before=[label for key, label in gone.items() if key not in added],
        only_after=[label for key, label in added.items() if key not in gone],
        new_expectation=[label for key, label in added.items() if key in gone],
        doubts=shared.doubts(len(gone), tests) + _graded_apart(old, new),
    )


def _graded_apart(old: VariantInfo, new: VariantInfo) -> list[str]:
    """A weaker check would hide a worse reply."""
    judges = {as_text(info.settings.get("judge_model")) for info in (old, new)}
    if old.metrics == new.metrics and (len(judges) == 1 or '"judge"' not in as_text(new.metrics)):
        return []
    return ['The sides have different metrics or judges. "llmeval rescore" grades a run anew.']


def changed_settings(before: VariantInfo, after: VariantInfo) -> dict[str, tuple[Any, Any]]:
    """Each setting that differs, with its two values. One that is not set is None."""
    old, new = _settings(before), _settings(after)
    values = {name: (old.get(name), new.get(name)) for name in old | new}
    return {name: pair for name, pair in values.items() if pair[0] != pair[1]}


def _settings(variant: VariantInfo) -> dict[str, Any]:
    return {
        "prompt": variant.prompt,
        "model": variant.model,
        **{name: value for name, value in variant.settings.items() if name != "vars"},
        **variant.params,
        "dataset": variant.dataset,
        "n_tries": variant.rule.total,
        "rule": variant.rule_name,
        "metrics": variant.metrics,
    }


def changed_prompt(before: VariantInfo, after: VariantInfo) -> list[str]:
    """The lines of the prompt that differ, with a little context, as in a unified diff."""
    old, new = (
        [
            line
            for message in variant.template
            for line in [f"[{message.get('role')}]", *as_text(message.get("content")).split("\n")]
            + [f"[{k}] {as_text(v)}" for k, v in message.items() if k not in ("role", "content")]
        ]
        for variant in (before, after)
    )
    lines = list(difflib.unified_diff(old, new, n=2, lineterm=""))[3:]
    return [" …" if line.startswith("@@") else line for line in lines]
