"""Reads a case's scores as numbers that can be compared, and knows which way is better."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from llmeval.analysis.checks import WrittenMetric, own_metrics
from llmeval.core.jsontext import digest
from llmeval.core.runs import VariantInfo
from llmeval.core.types import STEP_LIMIT, Case, Score, Try

Measure = Literal["normalized", "value", "passed"]

_SHORT_FOR_PASS_AT = ("bleu", "chrf", "rouge")  # as in `bleu: 0.3`
_REMEMBERED = 512  # sets of per-case metrics


class Scored(NamedTuple):
    """One metric's scores on one case. `check` is None if it is not among the written ones."""

    name: str
    check: WrittenMetric | None
    scores: list[Score]

    def mean(self, measure: Measure) -> float | None:
        """The mean over the tries that have this measure."""
        found = [x for score in self.scores if (x := measured(score, measure)) is not None]
        return sum(found) / len(found) if found else None

    def criteria(self) -> dict[str, "Scored"]:
        """A judge's criteria, if it has several."""
        parts = defaultdict[str, list[Score]](list)
        for part in (part for score in self.scores for part in score.parts):
            parts[part.name].append(part)
        found = {name: Scored(name, None, scores) for name, scores in parts.items()}
        return found if len(found) > 1 else {}


def measured(score: Score, measure: Measure) -> float | None:
    """A score as a number; None if it has none of this kind."""
    if score.status == "error":
        return None
    if measure == "normalized":
        return score.normalized
    if measure == "passed":
        return None if score.status == "ungraded" else float(score.status == "pass")
    return float(score.value) if has_number(score) else None


def has_number(score: Score) -> bool:
    """Whether a score's value is a number that a mean can take in."""
    return type(score.value) in (int, float) and abs(score.value) < 1e100


def direction(check: WrittenMetric | None) -> int:
    """1 if a higher value is better, -1 if a lower one is, and 0 if that is not known.

    Only a threshold from below tells. Staying further under a limit is not doing better, and the
    value of `number` is an answer.
    """
    if check is None:
        return 0
    options, inner = check.options, check.options.get(check.metric)
    if isinstance(inner, Mapping):
        options = options | dict(inner)
    elif inner is not None and check.metric in _SHORT_FOR_PASS_AT:
        options = options | {"pass_at": inner}
    if options.get("pass_at") is None and "similarity" not in options:
        return 0
    return -1 if check.negated else 1


class ScoreReader:
    """Groups one variant's scores by metric, under keys that outlast renaming and reordering."""

    def __init__(self, variant: VariantInfo) -> None:
        self._variant = variant
        self._has_schema = bool(variant.settings.get("structured_output"))
        self._checks: dict[str, list[tuple[Hashable, WrittenMetric]]] = {}

    def read(self, case: Case, tries: Sequence[Try]) -> dict[Hashable, Scored]:
        """The scores of these tries of a case."""
        found: dict[Hashable, Scored] = {}
        checks = self._checks_of(case)
        for attempt in tries:
            for key, check, score in self._keyed(attempt.scores, checks):
                found.setdefault(key, Scored(score.name, check, [])).scores.append(score)
        return found

    def _keyed(
        self, scores: Sequence[Score], checks: list[tuple[Hashable, WrittenMetric]]
    ) -> Iterator[tuple[Hashable, WrittenMetric | None, Score]]:
        """Scores are in the order of their metrics. The schema's is last, and may cut it short."""
        written = len(scores) - 1 if self._has_schema else len(scores)
        lines_up = written == len(checks) or (self._has_schema and written < len(checks))
        for index, score in enumerate(scores):
            if lines_up and index < written and score.name != STEP_LIMIT:
                yield *checks[index], score
            else:
                yield score.name, None, score

    def _checks_of(self, case: Case) -> list[tuple[Hashable, WrittenMetric]]:
        """A case's metrics in the order in which they score: its turns', the test's, its own."""
        own = list(own_metrics(case))
        if (key := digest(own) if own else "") not in self._checks:
            if len(self._checks) >= _REMEMBERED:
                self._checks.clear()
            specs = [
                *((turn, spec) for turn, spec in own if turn is not None),
                *((None, spec) for spec in (*self._variant.metrics, *case.metrics)),
            ]
            judge, seen = self._variant.settings.get("judge_model"), Counter[Hashable]()
            checks = self._checks[key] = []
            for turn, spec in specs:
                check = WrittenMetric.read(spec)
                seen[written := (turn, check.written(judge), check.skip)] += 1
                checks.append(((written, seen[written]), check))
        return self._checks[key]
