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
            "case": judged_case.case,
            "winner": _SIDES.get(judged_case.preference.winner or ""),
            "flipped": judged_case.preference.flipped,
            "reasoning": judged_case.preference.reasoning,
            "error": judged_case.preference.error,
        }
        for judged_case in summary.judged_cases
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
    for cause, count in Counter(
        judged_case.preference.error for judged_case in summary.judged_cases
    ).most_common(6):
        if cause:
            yield Note(f"{plural(count, 'case')}: {cause}", "inconclusive")
    decided = [
        judged_case
        for judged_case in summary.judged_cases
        if judged_case.preference.winner in ("a", "b")
    ]
    for judged_case in sorted(
        decided, key=lambda judged_case: judged_case.preference.winner == "b"
    )[:limit]:
        won = judged_case.preference.winner == "b"
        rows = [
            ["", "before (a)", "after (b)"],
            ["replies", shortened(judged_case.before, 400), shortened(judged_case.after, 400)],
            ["why", shortened(judged_case.preference.reasoning, 600)],
        ]
        yield Detail("WON" if won else "LOST", judged_case.case, "pass" if won else "fail", rows)
