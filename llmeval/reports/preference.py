"""Reports a pairwise judge's preferences."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from llmeval.analysis.preference import PreferenceSummary
from llmeval.core.errors import plural
from llmeval.reports.blocks import Banner, Block, Detail, Heading, Note, Tone
from llmeval.reports.wording import dollars, percent, percent_range, shortened

_SIDES = {"a": "before", "b": "after", "tie": "tie"}


def preference_record(summary: PreferenceSummary) -> dict[str, Any]:
    """A judge's part of `compare --format json`."""
    names = (name for name in summary.__struct_fields__ if name != "judged_cases")
    cases = [
        {
            "case": each.case,
            "winner": _SIDES.get(each.preference.winner or ""),
            "flipped": each.preference.flipped,
            "reasoning": each.preference.reasoning,
            "error": each.preference.error,
        }
        for each in summary.judged_cases
    ]
    return {name: getattr(summary, name) for name in names} | {"cases": cases}


def preference_blocks(summary: PreferenceSummary, title: str, limit: int) -> Iterator[Block]:
    """The win rate, and then up to `limit` cases with the judge's reasons, losses first."""
    yield Heading(f"{title}, judged by {summary.judge}")
    tones: dict[str | None, Tone] = {"after": "pass", "before": "fail", None: "inconclusive"}
    word = {"after": "PREFERRED", "before": "NOT PREFERRED", None: "UNCLEAR"}[summary.prefers]
    span = f" (95% interval {percent_range(summary.interval)})" if summary.interval else ""
    counts = f"{summary.wins:,} won, {summary.losses:,} lost, {summary.ties:,} tied"
    counts += f", {summary.errors:,} in error"
    rate = f"Win rate of the reply after: {percent(summary.win_rate)}{span}. {counts}."
    yield Banner(word, rate, tones[summary.prefers])
    if summary.flip_rate is not None:
        yield Note(
            f"The order changed the verdict in {plural(summary.flips, 'case')} "
            f"({percent(summary.flip_rate)}), counted as ties. "
            f"Judge's cost: {dollars(summary.cost)}."
        )
    causes = Counter(each.preference.error for each in summary.judged_cases)
    for cause, count in causes.most_common(6):
        if cause:
            yield Note(f"{plural(count, 'case')}: {cause}", "inconclusive")
    decided = [each for each in summary.judged_cases if each.preference.winner in ("a", "b")]
    for each in sorted(decided, key=lambda each: each.preference.winner == "b")[:limit]:
        won = each.preference.winner == "b"
        rows = [
            ["", "before (a)", "after (b)"],
            ["replies", shortened(each.before, 400), shortened(each.after, 400)],
            ["why", shortened(each.preference.reasoning, 600)],
        ]
        yield Detail("WON" if won else "LOST", each.case, "pass" if won else "fail", rows)
