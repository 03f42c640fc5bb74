"""What is known about a run once its tries are counted. None means unknown, never zero."""

from collections.abc import Sequence
from typing import Literal

from msgspec import field

from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.core.settings import Gate
from llmeval.core.stats import Interval
from llmeval.core.types import Data, Usage, Verdict


class CaseCounts(Data, frozen=True):
    """Cases by verdict."""

    passed: int = field(name="pass")
    failed: int = field(name="fail")
    inconclusive: int

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.inconclusive


class TryCounts(Data, frozen=True):
    """Tries, or one metric's scores, by status."""

    passed: int = field(name="pass")
    failed: int = field(name="fail")
    errors: int = field(name="error")


class ScoreSummary(Data, frozen=True, kw_only=True):
    """One metric, criterion or panel member. In its means, each case has the same weight."""

    name: str
    gating: bool
    tries: TryCounts
    mean: float | None
    """Of its values, where they are numbers, unless they are answers to different questions."""
    normalized: float | None
    interval: Interval | None
    """For `mean`, or where that is None, for `normalized`."""
    scale: tuple[float, float] | None
    lowest_reason: str
    """The reason given for its lowest score."""
    lowest_case: str
    first_error: str
    first_error_case: str
    criteria: list["ScoreSummary"]
    panel: list["ScoreSummary"]
    split_votes: int
    """Tries on which the panel's members disagreed."""


class Confusion(Data, frozen=True):
    """`counts[i][j]` tries expected label i and gave label j. The last column is any other."""

    labels: list[str]
    counts: list[list[int]]
    precision: list[float | None]
    """For each label, the share of the tries that gave it which expected it."""
    recall: list[float | None]
    """For each label, the share of the tries that expected it which gave it."""
    f1: list[float | None]
    macro_f1: float | None
    """The mean of `f1`, in which a rare label counts as much as a common one."""


class GateSummary(Data, frozen=True, kw_only=True):
    """How one of the setting `gates` came out for a variant."""

    gate: Gate
    verdict: Verdict
    cases: int
    passed: int | None
    """How many of the cases passed, if the gate has `min_pass_rate`."""
    mean: float | None
    """Of the values that are known, if the gate bounds a mean."""
    open_cases: int
    """Cases whose part in it is not wholly known, for errors or missing tries."""


class Average(Data, frozen=True, kw_only=True):
    """The pass rate over every case of every variant that has something in common."""

    name: str
    pass_rate: float | None
    cases: int
    scored_cases: int
    errors: int


Stage = Literal["retrieval", "steps", "state", "answer", "limits", "rule"]
"""Where a case can fail, in the order in which one failure leads to the next."""


class FailureGroup(Data, frozen=True, kw_only=True):
    """The cases that failed on the same metrics."""

    stage: Stage
    """The earliest among those metrics."""
    retrieved: bool
    """Retrieval was checked, and passed."""
    metrics: list[str]
    """Empty for the cases left over when there are too many groups."""
    cases: int
    examples: list[str]


class VariantSummary(Data, frozen=True, kw_only=True):
    """One variant. Counts and rates leave out cases marked `skip`, unless it has no others."""

    info: VariantInfo
    verdict: Verdict
    gating: bool
    """False if every case is marked `skip`."""
    gates: list[GateSummary]
    cases: CaseCounts
    skipped_cases: CaseCounts
    scored_cases: int
    """Cases with a try that passed or failed. Rates rest on these alone."""
    flaky_cases: int | None
    """Cases with both a pass and a fail. Early stopping would hide some, so it gives None."""
    tries: TryCounts
    ungraded_tries: int
    missing_tries: int
    truncated_tries: int
    """Replies that were graded although they were cut off at `max_tokens`."""
    pass_rate: float | None
    """The mean over cases of each one's share of passes among its scored tries."""
    interval: Interval | None
    pass_at_k: dict[int, float]
    """The chance that at least one of k tries passes."""
    pass_all_k: dict[int, float]
    """The chance that all of k tries pass."""
    scores: list[ScoreSummary]
    tags: list[Average]
    confusion: Confusion | None
    failures: list[FailureGroup]
    latency_p50: float | None
    """In seconds."""
    latency_p95: float | None
    usage: Usage | None
    cost: float | None
    """US dollars that this run paid for the replies. Cached ones are free."""
    cost_per_try: float | None
    """What a reply costs on average, cached or not."""
    cached_tries: int
    first_problems: list[int]
    """Positions of the first cases that did not pass, the most serious first."""


class Place(Data, frozen=True, kw_only=True):
    """Where a variant stands against the one with the highest pass rate."""

    label: str
    standing: Literal["best", "tied", "worse"]
    """`tied` is not distinguishable from the best."""
    difference: float
    p_value: float | None
    """Adjusted for the number of comparisons."""


class Ranking(Data, frozen=True, kw_only=True):
    """Variants that ran on the same cases, best first."""

    cases: int
    places: list[Place]
    cheapest: str | None
    """Among the best and those tied with it, if each has a known price and they differ."""
    unranked: list[str]
    """Variants with too few cases scored."""


class Cause(Data, frozen=True):
    """Why some tries are errors, and under which variants."""

    message: str
    """The first of the messages, which differ at most in such things as a request's id."""
    tries: int
    variants: list[str]
    cases: list[str]
    """The labels of its first few cases."""


class Spend(Data, frozen=True):
    """US dollars paid for replies of known price, and how many others were paid for."""

    known: float
    unpriced_replies: int
    unanswered_calls: int = 0
    """Calls that gave no reply, but may have been billed."""

    @property
    def total(self) -> float | None:
        only_failures = self.unanswered_calls and not self.known
        return None if self.unpriced_replies or only_failures else self.known


class Summary(Data, frozen=True, kw_only=True):
    """One run. A run that has not finished is never a pass."""

    run: RunInfo
    verdict: Verdict
    variants: list[VariantSummary]
    rankings: list[Ranking]
    averages: dict[str, list[Average]]
    """By `model`, `params`, `prompt`, `dataset` and `tag`."""
    errors: list[Cause]
    """The most frequent first."""
    subject_cost: Spend
    judge_cost: Spend
    user_cost: Spend = Spend(0, 0)
    """What the simulated users cost."""
    cache_saving: float
    """US dollars that prompt caching saved, less what writing the cache cost."""
    unconfirmed_cost: float
    """US dollars more that may have been billed, for calls that a fault or a kill cut short."""

    @property
    def truncated_tries(self) -> int:
        return sum(variant.truncated_tries for variant in self.variants)

    @property
    def names(self) -> dict[str, str]:
        """Each variant's short name, by the label that rankings and causes know it by."""
        return {variant.info.label: variant.info.name for variant in self.variants}


def superseded(history: Sequence[Summary]) -> set[int]:
    """The inconclusive runs that a later one has continued. A failed run is never among them."""
    continued = {summary.run.continues for summary in history}
    return {s.run.id for s in history if s.verdict == "inconclusive" and s.run.id in continued}


def standing(history: Sequence[Summary]) -> list[Summary]:
    """The runs that count in the overall verdict."""
    left_out = superseded(history)
    return [s for s in history if s.run.stands_for_project and s.run.id not in left_out]
