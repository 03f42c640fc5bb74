"""Adds up each metric's scores, with a judge's criteria and a panel's members."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from llmeval.analysis.checks import Check, own_metrics
from llmeval.analysis.summary import ScoreSummary, TryCounts
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Case, Score


class ScoreTally:
    """The scores of one name."""

    def __init__(self) -> None:
        self._statuses = {"pass": 0, "fail": 0, "error": 0, "ungraded": 0}
        self._gating = False
        self._scale: tuple[float, float] | None = None
        self._values = self._values_weight = self._normalized = self._normalized_weight = 0.0
        self._lowest, self._lowest_reason = math.inf, ""
        self._criteria = defaultdict[str, ScoreTally](ScoreTally)
        self._panel = defaultdict[str, ScoreTally](ScoreTally)
        self._split_votes = 0
        self._first_error = ""

    def add(self, score: Score, weight: float) -> None:
        """Count a score, and give it `weight` in the means."""
        self._statuses[score.status] += 1
        if score.status == "error" and not self._first_error:
            self._first_error = score.reason
        if not score.skip:
            self._gating = True
        if type(score.value) in (int, float) and abs(score.value) < 1e300:
            self._values += weight * score.value
            self._values_weight += weight
            self._scale = score.scale
        if score.normalized is not None:
            self._normalized += weight * score.normalized
            self._normalized_weight += weight
            if score.normalized < self._lowest:
                self._lowest, self._lowest_reason = score.normalized, score.reason
        for part in score.parts:
            self._criteria[part.name].add(part, weight)
        if score.votes:
            for vote in score.votes:
                self._panel[vote.name].add(vote, weight)
            given = {vote.normalized for vote in score.votes if vote.status != "error"}
            self._split_votes += len(given) > 1

    def result(self, name: str) -> ScoreSummary:
        return ScoreSummary(
            name=name,
            gating=self._gating,
            tries=TryCounts(*(self._statuses[status] for status in ("pass", "fail", "error"))),
            mean=_ratio(self._values, self._values_weight),
            normalized=_ratio(self._normalized, self._normalized_weight),
            scale=self._scale,
            lowest_reason=self._lowest_reason,
            first_error=self._first_error,
            criteria=score_summaries(self._criteria),
            panel=score_summaries(self._panel),
            split_votes=self._split_votes,
        )


class MetricsTally:
    """The scores of every name.

    The value of `number` is the reply's answer. Answers to different sums have no useful mean.
    """

    def __init__(self) -> None:
        self.tallies = defaultdict[str, ScoreTally](ScoreTally)
        self._variant: VariantInfo | None = None
        self._shared: list[Check] = []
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
        return [replace(score, mean=None) if is_mixed(score.name) else score for score in found]


def _numbers(specs: Iterable[Any]) -> list[Check]:
    return [check for check in map(Check.read, specs) if check.kind == "number"]


def _ratio(total: float, weight: float) -> float | None:
    return float(f"{total / weight:.12g}") if weight else None  # weights of 1/5 leave dust


def score_summaries(tallies: Mapping[str, ScoreTally]) -> list[ScoreSummary]:
    """Each tally's result, in the order in which the names were first seen."""
    return [tally.result(name) for name, tally in tallies.items()]
