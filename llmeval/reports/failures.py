"""Says at which stage a run's cases failed, and on which metrics."""

from collections import Counter
from collections.abc import Iterator

from llmeval.analysis.summary import FailureGroup, Summary, VariantSummary
from llmeval.core.errors import plural
from llmeval.reports.blocks import Block, Heading, Note, Table
from llmeval.reports.wording import clipped

_MOST_GROUPS = 8
_WRONG_ANSWER = "answered wrongly"
_RETRIEVED = f"retrieved but {_WRONG_ANSWER}"
_PHRASES = {
    "retrieval": "missed in retrieval",
    "steps": "took the wrong steps",
    "state": "left the wrong state",
    "answer": _WRONG_ANSWER,
    "limits": "went over a limit",
    "rule": "failed the Python rule",
}


def failure_blocks(summary: Summary, limit: int) -> Iterator[Block]:
    """The groups of up to `limit` variants. With one metric there is nothing to tell apart."""
    variants = [
        variant
        for variant in summary.variants
        if variant.failures and sum(score.gating for score in variant.scores) > 1
    ]
    if not variants:
        return
    yield Heading("Where cases failed")
    named = len(summary.variants) > 1
    for variant in variants[:limit]:
        yield Note((f"{variant.info.name}: " if named else "") + stage_sentence(variant))
        if len(variant.failures) > 1:
            yield _table(variant.failures)
    if len(variants) > limit:
        more = plural(len(variants) - limit, "more variant")
        yield Note(f'{more} had failures. "--format json" has them all.', "muted")


def stage_sentence(variant: VariantSummary) -> str:
    """`31 missed in retrieval; 9 were retrieved but answered wrongly.`"""
    counts = Counter[str]()
    for group in variant.failures:
        is_retrieved = group.stage == "answer" and group.retrieved
        counts[_RETRIEVED if is_retrieved else _PHRASES[group.stage]] += group.cases
    parts = []
    for phrase, count in counts.items():
        verb = ("was " if count == 1 else "were ") if phrase == _RETRIEVED else ""
        parts.append(f"{count:,} {verb}{phrase}")
    first, *others = variant.failures
    metrics = f", failing {_metrics(first)}" if first.metrics and not others else ""
    return f"{'; '.join(parts)}{metrics}."


def _table(groups: list[FailureGroup]) -> Table:
    largest = sorted(groups, key=lambda group: -group.cases)[:_MOST_GROUPS]
    rows = [
        [group.stage, _metrics(group), clipped(", ".join(group.examples), 30), f"{group.cases:,}"]
        for group in groups
        if group in largest
    ]
    if rest := sum(group.cases for group in groups if group not in largest):
        rows.append(["", "others", "", f"{rest:,}"])
    return Table(["Stage", "Failed metrics", "Such as", "Cases"], rows, 3)


def _metrics(group: FailureGroup) -> str:
    return ", ".join(group.metrics) or ("" if group.stage == "rule" else "others")
