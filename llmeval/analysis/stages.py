"""Groups failed cases by the metrics that failed them, and says which stage that points to."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, get_args

from llmeval.analysis.checks import WrittenMetric
from llmeval.analysis.summary import FailureGroup, Stage
from llmeval.core.names import unique_names
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Case, Entry, Try

MAX_GROUPS = 50
_EXAMPLES = 3
_ORDER: tuple[Stage, ...] = get_args(Stage)
_STAGES: dict[str, Stage] = {
    **dict.fromkeys(("recall", "precision", "mrr", "ndcg"), "retrieval"),
    **dict.fromkeys(("context_relevance", "context_recall"), "retrieval"),
    **dict.fromkeys(("tool_calls", "max_steps", "step_limit"), "steps"),
    **dict.fromkeys(("max_latency", "max_cost"), "limits"),
}

_Key = tuple[Stage, bool, tuple[str, ...]]


class StageTally:
    """Counts each failed case once, under the way in which most of its tries failed."""

    def __init__(self, variant: VariantInfo) -> None:
        self._metrics = variant.metrics
        self._shared: dict[str, Stage] | None = None
        self._cases = Counter[_Key]()
        self._examples = defaultdict[_Key, list[str]](list)

    def add(self, entry: Entry) -> None:
        if entry.verdict != "fail":
            return
        stages = self._stages(entry.case)
        ways = Counter(_way(attempt, stages) for attempt in entry.tries if attempt.status == "fail")
        key: _Key = ways.most_common(1)[0][0] if ways else ("rule", False, ())
        if key not in self._cases and len(self._cases) >= MAX_GROUPS:
            key = key[0], key[1], ()
        self._cases[key] += 1
        if len(self._examples[key]) < _EXAMPLES:
            self._examples[key].append(entry.case.label)

    def _stages(self, case: Case) -> dict[str, Stage]:
        """The stage of each of a case's metrics, by the name of its score."""
        if self._shared is None:
            self._shared = _by_name(self._metrics)
        stages = _by_name([*self._metrics, *case.metrics]) if case.metrics else self._shared
        for number, turn in enumerate(case.turns, 1):
            stages = stages | _by_name(turn.metrics, f"turn {number}: ")
        return stages

    def result(self) -> list[FailureGroup]:
        """The earliest stage first, and within it the largest group."""
        keys = sorted(self._cases, key=lambda key: (_ORDER.index(key[0]), -self._cases[key]))
        return [
            FailureGroup(
                stage=key[0],
                retrieved=key[1],
                metrics=list(key[2]),
                cases=self._cases[key],
                examples=self._examples[key],
            )
            for key in keys
        ]


def _by_name(specs: Iterable[Any], prefix: str = "") -> dict[str, Stage]:
    checks = [WrittenMetric.read(spec) for spec in specs]
    names = unique_names(prefix + check.label for check in checks)
    return dict(zip(names, map(_stage, checks), strict=True))


def _stage(check: WrittenMetric) -> Stage:
    own = check.options.get(check.metric)
    path = check.options.get("of") or (own.get("of") if isinstance(own, dict) else None)
    return _STAGES.get(check.metric, "state" if "$state" in str(path) else "answer")


def _way(attempt: Try, stages: dict[str, Stage]) -> _Key:
    """How a try failed: its earliest failed stage, whether retrieval passed, and on what."""
    gating = [score for score in attempt.scores if not score.skip] or attempt.scores
    failed = tuple(score.name for score in gating if score.status == "fail")
    found = [stages.get(name) or _STAGES.get(name, "answer") for name in failed]
    # A skipped retrieval metric counts here: it still knows whether the documents were found.
    retrieval = {s.status for s in attempt.scores if stages.get(s.name) == "retrieval"}
    retrieved = retrieval - {"ungraded"} == {"pass"}
    return min(found, key=_ORDER.index, default="answer"), retrieved, failed
