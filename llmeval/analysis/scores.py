"""Adds up each metric's scores, with a judge's criteria and a panel's members."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from llmeval.analysis.checks import WrittenMetric, own_metrics
from llmeval.analysis.measures import has_number
from llmeval.analysis.summary import ScoreSummary, TryCounts
from llmeval.core import stats
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Case, Score


class _Mean:
    """A mean over cases, each of which is the mean of its own tries."""

    __slots__ = ("_case", "_cases", "_has_negative", "_total", "_tries")

    def __init__(self) -> None:
        self._cases = stats.Moments()
        self._case, self._total, self._tries = 0, 0.0, 0
        self._has_negative = False

    def add(self, value: float, case: int) -> None:
        if case != self._case:
            self._end_case()
            self._case = case
        self._has_negative = self._has_negative or value < 0
        self._total += value
        self._tries += 1

    def _end_case(self) -> None:
        if self._tries:
            self._cases.add(self._total / self._tries)
            self._total, self._tries = 0.0, 0

    def result(self, scale: stats.Interval | None) -> tuple[float | None, stats.Interval | None]:
        self._end_case()
        cases = self._cases
        interval = cases.interval(scale)
        if interval and not (scale or self._has_negative):  # a count, a time or a cost
            interval = max(0.0, interval[0]), interval[1]
        return stats.tidy(cases.mean) if cases.count else None, interval


class ScoreTally:
    """Adds up the scores of one name."""

    def __init__(self) -> None:
        self._statuses = {"pass": 0, "fail": 0, "error": 0, "ungraded": 0}
        self._gating = False
        self._scale: tuple[float, float] | None = None
        self._values, self._normalized = _Mean(), _Mean()
        self._lowest, self._lowest_reason = math.inf, ""
        self._criteria = defaultdict[str, ScoreTally](ScoreTally)
        self._panel = defaultdict[str, ScoreTally](ScoreTally)
        self._split_votes = 0
        self._first_error = self._first_error_case = self._lowest_case = ""

    def add(self, score: Score, case: int | None, source: Case) -> None:
        """Count a score. `case` numbers its `source`; with None, it stays out of the means."""
        self._statuses[score.status] += 1
        if score.status == "error" and not self._first_error:
            self._first_error, self._first_error_case = score.reason, source.label
        if not score.skip:
            self._gating = True
        if has_number(score):
            if case is not None:
                self._values.add(score.value, case)
            self._scale = score.scale
        if score.normalized is not None:
            if case is not None:
                self._normalized.add(score.normalized, case)
            if score.normalized < self._lowest:
                self._lowest, self._lowest_reason = score.normalized, score.reason
                self._lowest_case = source.label
        for part in score.parts:
            self._criteria[part.name].add(part, case, source)
        if score.votes:
            for vote in score.votes:
                self._panel[vote.name].add(vote, case, source)
            given = {vote.normalized for vote in score.votes if vote.status != "error"}
            self._split_votes += len(given) > 1

    def result(self, name: str) -> ScoreSummary:
        mean, interval = self._values.result(self._scale)
        normalized, normalized_interval = self._normalized.result((0, 1))
        return ScoreSummary(
            name=name,
            gating=self._gating,
            tries=TryCounts(*(self._statuses[status] for status in ("pass", "fail", "error"))),
            mean=mean,
            normalized=normalized,
            interval=normalized_interval if mean is None else interval,
            scale=self._scale,
            lowest_reason=self._lowest_reason,
            lowest_case=self._lowest_case,
            first_error=self._first_error,
            first_error_case=self._first_error_case,
            criteria=score_summaries(self._criteria),
            panel=score_summaries(self._panel),
            split_votes=self._split_votes,
        )


class MetricsTally:
    """Adds up the scores of every name.

    The value of `number` is the reply's answer. Answers to different sums have no useful mean.
    """

    def __init__(self) -> None:
        self.tallies = defaultdict[str, ScoreTally](ScoreTally)
        self._variant: VariantInfo | None = None
        self._shared: list[WrittenMetric] = []
        self._targets: dict[str, object] = {}
        self._mixed: set[str] = set()

    def note_case(self, variant: VariantInfo, case: Case) -> None:
        """Learn which number a case expects under each of its `number` metrics."""
        if variant is not self._variant:
            self._variant, self._shared = variant, _numbers(variant.metrics)
        checks = self._shared
        if case.metrics or case.turns:
            checks = checks + _numbers(spec for _, spec in own_metrics(case))
        for check in checks:
            if (label := check.label) not in self._mixed:
                variables = case.input if "<<" in str(check.options) else None
                target = check.options, variables, case.expected, case.turns
                if self._targets.setdefault(label, target) != target:
                    self._mixed.add(label)

    def result(self) -> list[ScoreSummary]:
        def is_mixed(name: str) -> bool:
            plain = re.sub(r"^turn \d+: ", "", name)
            return plain in self._mixed or re.sub(r"_\d+$", "", plain) in self._mixed

        found = score_summaries(self.tallies)
        return [replace(s, mean=None, interval=None) if is_mixed(s.name) else s for s in found]


def _numbers(specs: Iterable[Any]) -> list[WrittenMetric]:
    return [check for check in map(WrittenMetric.read, specs) if check.kind == "number"]


def score_summaries(tallies: Mapping[str, ScoreTally]) -> list[ScoreSummary]:
    """Each tally's result, in the order in which the names were first seen."""
    return [tally.result(name) for name, tally in tallies.items()]
