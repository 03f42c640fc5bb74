"""Reads the cases of two variants once, and tests how they differ."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from llmeval.analysis.case_pairing import paired_entries
from llmeval.analysis.changes import Change, ChangesTally, Outcome, among_themselves
from llmeval.analysis.comparison import SMALL_CHANGE, Comparison
from llmeval.analysis.entries import error_count, is_truncated, matched_tries, pass_share
from llmeval.analysis.errors import CauseTally
from llmeval.analysis.gate import Proof, chosen_for_failing
from llmeval.analysis.pairing import Side
from llmeval.analysis.sequential import share_if
from llmeval.core import stats
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Entry
from llmeval.store.spilling import LoneCases, Pairs

METRICS_WEIGHT = 0.5
"""How much of the allowed false alarms a pair's metrics share, where its pass rate gets 1."""


class GatingTest(NamedTuple):
    """One of the tests that can find a regression."""

    p_value: float
    weight: float


class _SharedCases:
    """The gating cases that two variants share, or the skipped ones."""

    def __init__(self, before: VariantInfo, after: VariantInfo) -> None:
        self._variants = before, after
        self.count = 0
        self.errors, self.truncated = [0, 0], [0, 0]
        self.shares = Counter[float](), Counter[float]()
        self.differences, self._matched = Counter[float](), Counter[float]()
        self._best_case = Counter[float]()
        self.changes = ChangesTally(before, after)
        self.fixed, self.broken = Pairs(), Pairs()
        self.causes = CauseTally(), CauseTally()

    def add(self, old: Entry, new: Entry) -> None:
        self.count += 1
        for side, entry in enumerate((old, new)):
            if errors := error_count(entry):
                self.errors[side] += errors
                self.causes[side].add(self._variants[side], entry)
            self.truncated[side] += sum(map(is_truncated, entry.tries))
        before, after = map(pass_share, self._variants, (old, new))
        self.changes.add(old, new, (before, after))
        if before is not None and after is not None:
            self.shares[0][before] += 1
            self.shares[1][after] += 1
            self.differences[after - before] += 1
            if self._variants[0].rule.total != self._variants[1].rule.total:
                matched = matched_tries(*self._variants, old, new)
                first, second = map(pass_share, self._variants, matched)
                self._matched[0 if first is None or second is None else second - first] += 1
        least = share_if(self._variants[0], old, unscored_pass=False)
        self._best_case[share_if(self._variants[1], new, unscored_pass=True) - least] += 1
        if {old.verdict, new.verdict} == {"pass", "fail"}:
            (self.fixed if new.verdict == "pass" else self.broken).append((old, new))

    def test(self) -> stats.Difference | None:
        """Where the sides have unequal tries, equal numbers of them must show the change too."""
        if not self.differences:
            return None
        matched = stats.paired(self._matched).p_value if self._matched else 0
        return stats.paired(self.differences, least_p_value=matched)

    def p_value_whatever_errors_hide(self) -> float:
        """For a fall in the pass rate, had each error been a fail before and a pass after."""
        test = stats.paired(self._best_case)
        return test.p_value if test.mean < 0 else 1


class PairTally:
    """Compares two variants, in two steps: its `tests` are adjusted, and it gives its `result`.

    `tests` has the pass rate's test, and then those of the gating metrics.
    With `strict`, a fall in the pass rate counts only if errors cannot explain it.
    """

    def __init__(
        self, before: Side, old: VariantInfo, after: Side, new: VariantInfo, *, strict: bool
    ) -> None:
        self._old, self._new = old, new
        self._chosen = chosen_for_failing(before, old, after, new)
        # A `--failed` run looks better than the run that it follows, so that one looks worse.
        earlier_replies = after.run.origin == "rescore" or after.run.id <= (old.failed_in or 0)
        self._reversed = bool(self._chosen and old.failed_in and earlier_replies)
        if any(run.origin == "race" and run.state != "finished" for run in (before.run, after.run)):
            # Either direction may be luck, as the race kept looking until it saw a lead.
            self._chosen, self._reversed = "the race's scores decided where it stopped", True
        self._proof = Proof(old, new, rescored=after.run.origin == "rescore")
        gating, skipped = _SharedCases(old, new), _SharedCases(old, new)
        self._gone, self._added = LoneCases(), LoneCases()
        for first, second in paired_entries(before.entries(old), after.entries(new)):
            if first:
                self._proof.add(first, second)
            if first and second:
                (skipped if first.case.skip or second.case.skip else gating).add(first, second)
            elif lone := first or second:
                (self._gone if first else self._added).add(lone.case)
        self._gating = bool(gating.count or not skipped.count)
        self._shared = gating if self._gating else skipped
        self._checks = self._proof.checks.differences()
        self._test = self._shared.test()
        self._metrics = self._shared.changes.metrics(gating=self._gating)
        if self._checks.changed or self._reversed:  # its scores say nothing about the replies
            self._metrics = self._metrics._replace(tested=[])
        changes, tested, _ = self._metrics
        self.tests = []
        self._p_value = self._test.p_value if self._test else 1
        if strict and self.fell and any(self._shared.errors):
            self._p_value = max(self._p_value, self._shared.p_value_whatever_errors_hide())
        if self._test or tested:
            self.tests.append(GatingTest(self._p_value, 1))
        self.tests += (GatingTest(changes[i].p_value, METRICS_WEIGHT / len(tested)) for i in tested)

    @property
    def labels(self) -> tuple[str, str]:
        return self._old.label, self._new.label

    @property
    def fell(self) -> bool:
        """Whether the pass rate is lower after."""
        return bool(self._test and self._test.mean < 0)

    def result(self, adjusted: Sequence[float], tests: float) -> Comparison:
        """`adjusted` has a p-value for each of `self.tests`, and `tests` is the weight of all."""
        shared, test, checks = self._shared, self._test, self._checks
        only_after, new_expectation = self._added.split(self._gone)
        no_rise = self._chosen
        if checks.changed or checks.added:
            no_rise = "the two sides are not shown to have the same checks"
        withheld = no_rise
        if test and test.mean < 0:
            withheld = self._chosen if self._reversed else None
        significant = bool(adjusted) and adjusted[0] < stats.ALPHA
        rate: Outcome = "unclear"
        if test and significant and not withheld:
            rate = "better" if test.mean > 0 else "worse"
        metrics = self._decided(adjusted)
        outcomes = {rate, *(change.outcome for change in metrics if change.gating)}
        outcome: Outcome = "worse" if "worse" in outcomes else rate
        if outcomes == {"better", "unclear"} and not no_rise and not (test and test.mean < 0):
            outcome = "better"
        doubts = self._proof.doubts(self._added, tests, worse=outcome == "worse")
        if self._reversed and self._proof.gated:
            doubts.append(f"A fall could be chance, since {self._chosen}.")
        if self._gating and not doubts:
            doubts += shared.changes.doubts()
        if self._gating and test and test.p_value * tests < stats.ALPHA <= self._p_value * tests:
            doubts.append("The pass rate fell, but tries that ended in errors could explain it.")
        needed = None
        if test and not significant:
            needed = stats.cases_needed(shared.differences, test.mean or SMALL_CHANGE, tests)
        return Comparison(
            before=self._old,
            after=self._new,
            outcome=outcome,
            pass_rate_outcome=rate,
            withheld=withheld if test and test.mean else None,
            gating=self._gating,
            shared_cases=shared.count,
            scored_cases=shared.differences.total(),
            before_rate=stats.mean(shared.shares[0]),
            after_rate=stats.mean(shared.shares[1]),
            difference=test.mean if test else None,
            interval=test.interval if test else None,
            p_value=test.p_value if test else None,
            adjusted_p_value=adjusted[0] if test else None,
            metrics=metrics,
            tags=[self._unless_confounded(change) for change in shared.changes.tags()],
            cases_needed=needed,
            before_errors=shared.errors[0],
            after_errors=shared.errors[1],
            before_causes=shared.causes[0].result(),
            after_causes=shared.causes[1].result(),
            before_truncated=shared.truncated[0],
            after_truncated=shared.truncated[1],
            fixed=shared.fixed,
            broken=shared.broken,
            only_before=self._gone.split(self._added)[0],
            only_after=only_after,
            new_expectation=new_expectation,
            lost_cases=self._proof.lost,
            doubts=doubts,
            changed_checks=checks.changed,
            added_checks=checks.added,
        )

    def _decided(self, adjusted: Sequence[float]) -> list[Change]:
        """The gate's tests decide the gating metrics, and the others are a family of their own."""
        changes, tested, in_step = self._metrics
        gate = dict(zip(tested, adjusted[1:], strict=True))
        if in_step:
            gate |= dict.fromkeys(in_step, adjusted[0])
        aside = iter(among_themselves([change for change in changes if not change.gating]))
        return [
            self._unless_confounded(
                change.decided(gate.get(index)) if change.gating else next(aside)
            )
            for index, change in enumerate(changes)
        ]

    def _unless_confounded(self, change: Change) -> Change:
        """No outcome is claimed that other checks, or the choice of cases, would explain."""
        by_chance = self._reversed if change.outcome == "worse" else self._chosen
        is_graded = change.kind not in ("cost", "latency")
        return change.decided(None) if is_graded and (by_chance or self._checks.changed) else change
