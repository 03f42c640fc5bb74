"""The regression gate: the proof that all that gated before was measured again.

A pass needs a partner for every gating variant, a scored and gating partner for every gating case,
and the same checks (see `sameness`). Each gap in that proof is a doubt, and any doubt keeps the
gate from passing.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from llmeval.analysis.entries import ENOUGH_SCORED, error_count, matched_tries, pass_share
from llmeval.analysis.pairing import Side
from llmeval.analysis.sameness import Sameness
from llmeval.analysis.sequential import share_if
from llmeval.core import stats
from llmeval.core.errors import listed, plural
from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.core.types import Entry
from llmeval.store.spilling import Labels, LoneCases


class Proof:
    """The evidence on one pair of variants. Give it every case of the earlier one."""

    def __init__(self, before: VariantInfo, after: VariantInfo, *, rescored: bool) -> None:
        self._before, self._after = before, after
        self.checks = Sameness(before, after)
        self.gated = 0
        """How many cases gated before."""
        self._gone = LoneCases()
        """Those of them that have no partner."""
        self._skipped = Labels()
        self._shared = self._unsettled = 0
        self._changes = Counter[float]()
        self._worst_changes = Counter[float]()
        """For cases with no earlier score, the change if they would have passed."""
        self._with_errors = Counter[float]()
        """The changes if each try that ended in an error, on either side, had failed."""
        self._added_errors = 0
        self._verdicts = Counter[tuple[str, str]]()
        self._only_old_replies = rescored

    @property
    def lost(self) -> int:
        """How many cases gated before, and have no partner that still does."""
        return self.gated - self._shared

    def add(self, old: Entry, new: Entry | None) -> None:
        if old.case.skip:
            return
        self.gated += 1
        if new is None:
            self._gone.add(old.case)
        elif new.case.skip:
            self._skipped.append(new.case.label)
        else:
            self._add_shared(old, new)

    def _add_shared(self, old: Entry, new: Entry) -> None:
        self._shared += 1
        self.checks.add(old, new)
        self._only_old_replies = self._only_old_replies and _same_replies(old, new)
        before, after = pass_share(self._before, old), pass_share(self._after, new)
        if after is None or new.verdict == "inconclusive":
            self._unsettled += 1
        elif before is None:
            self._worst_changes[after - 1] += 1
        else:
            self._changes[after - before] += 1
        self._verdicts[old.verdict, new.verdict] += 1
        old, new = matched_tries(self._before, self._after, old, new)
        self._added_errors += error_count(new) - error_count(old)
        change = _share_with_errors(self._after, new) - _share_with_errors(self._before, old)
        self._with_errors[change] += 1

    def doubts(self, added: LoneCases, tests: float, *, worse: bool) -> list[str]:
        """What the proof lacks, apart from the same checks.

        `added` are the later cases that have no partner, and `tests` is what a pass
        rate's p-value may be multiplied by. `worse` says that a regression has been shown.
        """
        found = list(self._unmeasured(added))
        if not (found or worse) and self._shared:
            found += [*self._unseen(tests)][:1]
        return found

    def left_out(self, added: LoneCases) -> Iterator[str]:
        """The cases and tries that the later variant lacks, which is known before it runs."""
        missing, changed = self._gone.split(added)
        if self.gated and len(missing) == self.gated:
            yield "The two sides share no cases."
            return
        for labels, what in (
            (missing, "did not run again"),
            (changed, "had the expectation changed"),
            (self._skipped, "got marked skip"),
        ):
            if labels:
                cases = f"{len(labels):,} of {plural(self.gated, 'gating case')}"
                yield f"{cases} {what}: {listed(labels, 5)}."
        if self._shared and (tries := self._after.rule.total) < self._before.rule.total:
            yield f"The new side made {plural(tries, 'try')} a case, not {self._before.rule.total}."

    def _unmeasured(self, added: LoneCases) -> Iterator[str]:
        yield from self.left_out(added)
        if self._unsettled:
            yield f"The new side left {plural(self._unsettled, 'shared case')} inconclusive."
        if self._shared and self._only_old_replies:
            yield "The new side only grades the old side's replies again. It measured nothing new."

    def _unseen(self, tests: float) -> Iterator[str]:
        """Ways in which the test of pass rates could have missed a regression."""
        scored, fewest = self._changes.total(), stats.fewest_cases(tests)
        if any(self._worst_changes):
            too_few = scored < max(fewest, ENOUGH_SCORED * self._shared)
            if too_few or _falls(self._changes + self._worst_changes, tests):
                shared, verb = plural(self._shared, "shared case"), "was" if scored == 1 else "were"
                yield f"Only {scored:,} of {shared} {verb} scored on both sides."
        fixed, broken = self._verdicts["fail", "pass"], self._verdicts["pass", "fail"]
        passed = broken + self._verdicts["pass", "pass"]
        among = f" among {math.ceil(tests):,} comparisons" if tests > 1 else ""
        if broken and scored < fewest:
            yield f"Something broke, and {plural(scored, 'case')} can never be significant{among}."
        if broken and passed < fewest and (broken > fixed or broken == passed):
            cases = plural(passed, "case")
            yield f"Something broke, and only {cases} had passed: too few to be significant{among}."
        # Verdicts can fall while rates hold, as under early stopping or a Python rule.
        if broken and _falls(+Counter({1.0: fixed, -1.0: broken}), tests):
            verb = "was" if fixed == 1 else "were"
            yield f"{broken:,} cases broke and {fixed:,} {verb} fixed, which the pass rate hides."
        if self._added_errors > 0 and _falls(self._with_errors, tests):
            tries = plural(self._added_errors, "try")
            yield f"Errors rose by {tries}, which could hide a significant fall."


def _share_with_errors(variant: VariantInfo, entry: Entry) -> float:
    """A case's share of passes, with each error as a fail."""
    if error_count(entry):
        return share_if(variant, entry, unscored_pass=False)
    return pass_share(variant, entry) or 0


def _falls(changes: Counter[float], tests: float) -> bool:
    test = stats.paired(changes)
    return test.mean < 0 and test.p_value * tests < stats.ALPHA


def _same_replies(old: Entry, new: Entry) -> bool:
    """Equal text could be chance, but not with equal latency, which is kept to a microsecond."""
    earlier = {(t.number, t.reply.text, t.reply.latency) for t in old.tries if t.reply}
    return all((t.number, t.reply.text, t.reply.latency) in earlier for t in new.tries if t.reply)


def variant_doubts(
    before: Side, after: Side, pairs: Sequence[tuple[VariantInfo, VariantInfo]]
) -> Iterator[str]:
    """What the proof lacks for the two sides as wholes."""
    if after.run.state != "finished":
        yield f"The new side, {after.name}, is partial."
    if is_own_run(before, after):
        yield (
            f"The new side, {after.name}, is the old side's own run, so it measured nothing new. "
            "Run again first."
        )
    if not pairs:
        yield "No variants could be paired. Name one on each side, as RUN:VARIANT."
        return
    # One later variant may be compared with several, but it cannot stand in for them all.
    partners = Counter(new.label for _, new in pairs)
    matched = {old.label for old, new in pairs if partners[new.label] == 1}
    if lacking := [
        variant.name
        for variant in before.variants
        if variant.label not in matched and any(not e.case.skip for e in before.entries(variant))
    ]:
        yield f"{listed(lacking, 5)} gated in {before.name}, with no partner in {after.name}."


def is_same_run(before: RunInfo, after: RunInfo) -> bool:
    """Whether two sides are of one run. An import gives it another number, but the same start."""
    is_renumbered = bool(before.imported or after.imported)
    return before.started == after.started and (before.id == after.id or is_renumbered)


def is_own_run(before: Side, after: Side) -> bool:
    """Whether some variant would be compared with itself, as in a baseline and its run."""
    labels = {variant.label for variant in before.variants}
    shares_a_variant = any(variant.label in labels for variant in after.variants)
    return shares_a_variant and is_same_run(before.run, after.run)


def chosen_for_failing(before: Side, old: VariantInfo, after: Side, new: VariantInfo) -> str | None:
    """Why chance alone would move the pass rate, if a side is a `--failed` run."""
    run = None if is_same_run(before.run, after.run) else new.failed_in or old.failed_in
    return f"the cases were chosen for failing in run {run}" if run else None
