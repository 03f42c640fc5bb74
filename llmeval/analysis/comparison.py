"""What is known about two variants on the cases that they share."""

from collections.abc import Sequence

from llmeval.analysis.changes import Change, Outcome
from llmeval.analysis.summary import Cause
from llmeval.core import stats
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Data, Verdict
from llmeval.store.spilling import Pairs

SMALL_CHANGE = 0.05
"""The difference that `cases_needed` is for, when the sides are level."""


class Comparison(Data, frozen=True, kw_only=True):
    """Two variants on the cases that they share. `difference` is after minus before."""

    before: VariantInfo
    after: VariantInfo
    outcome: Outcome
    """`worse` if the pass rate or a gating metric is."""
    pass_rate_outcome: Outcome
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
    """Allows for the other tests made with this one, and decides `pass_rate_outcome`."""
    metrics: list[Change]
    """Each metric, then the cost and the latency of a reply."""
    tags: list[Change]
    cases_needed: int | None
    before_errors: int
    after_errors: int
    before_causes: list[Cause]
    after_causes: list[Cause]
    before_truncated: int
    """Graded replies that were cut off at `max_tokens`."""
    after_truncated: int
    fixed: Pairs
    broken: Pairs
    only_before: Sequence[str]
    only_after: Sequence[str]
    new_expectation: Sequence[str]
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
    def has_scores(self) -> bool:
        """Whether both sides scored a case, if only with a value that has no threshold."""
        return bool(self.scored_cases) or any(c.kind in ("score", "value") for c in self.metrics)

    def gating_metrics(self, outcome: Outcome) -> list[Change]:
        """The gating metrics that have this outcome."""
        return [change for change in self.metrics if change.gating and change.outcome == outcome]

    @property
    def label(self) -> str:
        """`a to b`, or the one label that both variants have."""
        return " to ".join(dict.fromkeys([self.before.label, self.after.label]))

    @property
    def names(self) -> tuple[str, str]:
        """What to call each side. Variants of two runs may share a name but not a label."""
        before, after = self.before, self.after
        if before.label == after.label:
            return after.name, after.name
        if before.name == after.name:
            return before.label, after.label
        return before.name, after.name

    @property
    def name(self) -> str:
        """`small to large`, or the one name that both sides have."""
        return " to ".join(dict.fromkeys(self.names))
