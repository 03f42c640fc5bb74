"""The setting `gates`: whether a variant's tagged cases, or one of its metrics, reach a bound."""

import math
from collections import Counter
from collections.abc import Sequence

from llmeval.analysis.entries import error_count, missing_tries, scored_tries, stops_early
from llmeval.analysis.measures import measured
from llmeval.analysis.summary import GateSummary
from llmeval.core import stats
from llmeval.core.rules import Rule, worst
from llmeval.core.runs import VariantInfo
from llmeval.core.settings import Gate
from llmeval.core.types import STEP_LIMIT, Entry, Score, Verdict


class GateTally:
    """One gate under one variant. Give it every case, even one with no try yet."""

    def __init__(self, gate: Gate, variant: VariantInfo) -> None:
        self.gate, self._variant = gate, variant
        self._gating, self._skipped = _Cases(), _Cases()

    def add(self, entry: Entry) -> None:
        gate, variant = self.gate, self._variant
        if not gate.covers(entry.case):
            return
        cases = self._skipped if entry.case.skip else self._gating
        if gate.metric is None:
            cases.verdicts[entry.verdict] += 1
            return
        tries = scored_tries(variant, entry) if stops_early(variant) else entry.tries
        scores = [s for attempt in tries for s in attempt.scores if s.name == gate.metric]
        if not scores and _lacks_metric(entry):
            return
        statuses = [score.status for score in scores]
        wanted, rule = variant.rule.total, variant.rule
        if stops_early(variant):
            errors = error_count(entry)
            wanted = max(1, len(tries) + errors + missing_tries(variant, entry))
            statuses = [s.status for t in entry.tries for s in t.scores if s.name == gate.metric]
        cases.verdicts[rule.verdict(statuses.count("pass"), statuses.count("fail"))] += 1
        cases.add_values(scores, wanted)

    def result(self) -> GateSummary:
        # Only a variant whose metrics are all marked skip has a gate on cases that do not gate.
        gate, cases = self.gate, self._gating if self._gating.verdicts else self._skipped
        counts, verdicts = cases.verdicts, list[Verdict]()
        has_mean = gate.min_mean is not None or gate.max_mean is not None
        if counts and gate.min_pass_rate is not None:
            rule = Rule.at_least(gate.min_pass_rate, counts.total())
            verdicts.append(rule.verdict(counts["pass"], counts["fail"]))
        if counts and has_mean:
            verdicts.append(cases.verdict_on_mean(gate))
        unsettled = counts["inconclusive"] if gate.min_pass_rate is not None else 0
        return GateSummary(
            gate=gate,
            verdict=worst(verdicts),
            cases=counts.total(),
            passed=None if gate.min_pass_rate is None else counts["pass"],
            mean=cases.mean if has_mean else None,
            open_cases=max(unsettled, cases.incomplete if has_mean else 0),
        )


def _lacks_metric(entry: Entry) -> bool:
    """Whether a case with no score of some name is known not to have that metric.

    A reply that breaks the schema or reaches the step limit is given to no metric, so it does
    not tell.
    """
    last_scores = (attempt.scores[-1] for attempt in entry.tries if attempt.scores)
    return any(
        last.name not in ("structured_output", STEP_LIMIT) or last.status == "pass"
        for last in last_scores
    )


class _Cases:
    """Verdicts, and a mean in which each try without a value could have had any."""

    def __init__(self) -> None:
        self.verdicts = Counter[Verdict]()
        self.incomplete = 0
        self._means, self._with_mean = 0.0, 0
        self._known = self._unknown = 0.0
        self._lowest, self._highest = math.inf, -math.inf

    def add_values(self, scores: Sequence[Score], wanted: int) -> None:
        """One case's scores, of the `wanted` that it should have."""
        values = []
        for score in scores:
            value, scale = measured(score, "value"), score.scale
            if value is None:
                value, scale = measured(score, "normalized"), (0, 1)
            if value is not None:
                low, high = scale or (-math.inf, math.inf)
                self._lowest, self._highest = min(self._lowest, low), max(self._highest, high)
                values.append(value)
        if values:
            self._means += sum(values) / len(values)
            self._with_mean += 1
        self._known += sum(values) / wanted
        self._unknown += 1 - len(values) / wanted
        self.incomplete += len(values) < wanted

    @property
    def mean(self) -> float | None:
        return stats.tidy(self._means / self._with_mean) if self._with_mean else None

    def verdict_on_mean(self, gate: Gate) -> Verdict:
        """Passes or fails only if the missing values could not change that."""
        if not self._with_mean:
            return "inconclusive"
        extremes = (self._lowest, self._highest) if self.incomplete else (0, 0)
        cases = self.verdicts.total()
        least, most = (stats.tidy((self._known + self._unknown * x) / cases) for x in extremes)
        floor = -math.inf if gate.min_mean is None else gate.min_mean
        ceiling = math.inf if gate.max_mean is None else gate.max_mean
        if most < floor or least > ceiling:
            return "fail"
        return "pass" if floor <= least and most <= ceiling else "inconclusive"
