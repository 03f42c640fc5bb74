"""A comparison's changes in metrics, cost, latency and tags, in brief."""

from collections.abc import Callable, Iterator

from llmeval.analysis.changes import Change
from llmeval.analysis.comparison import Comparison
from llmeval.core.errors import plural
from llmeval.reports import wording
from llmeval.reports.blocks import Block, Note, Table

_MOST_ROWS = 8


def _format_of(change: Change) -> Callable[[float], str]:
    formats: dict[str, Callable[[float], str]] = {
        "pass_rate": wording.percent,
        "cost": wording.dollars,
        "latency": wording.seconds,
    }
    return formats.get(change.kind, wording.number)


def _signed(change: Change, difference: float) -> str:
    unsigned = wording.points if change.kind == "pass_rate" else _format_of(change)
    return ("+" if difference > 0 else "-" if difference else "") + unsigned(abs(difference))


def _ends(change: Change) -> str:
    return " to ".join(_signed(change, end) for end in change.interval or ())


def movement(change: Change) -> str:
    """`recall fell from 1 to 0.55 (95% interval of the change -0.48 to -0.36)`."""
    shown = _format_of(change)
    verb = "rose" if change.difference > 0 else "fell"
    span = f" (95% interval of the change {_ends(change)})" if change.interval else ""
    return f"{change.name} {verb} from {shown(change.before)} to {shown(change.after)}{span}"


def _row(change: Change, name: str) -> dict[str, str]:
    shown = _format_of(change)
    return {
        "Measure": name,
        "Outcome": "" if change.outcome == "unclear" else change.outcome,
        "Before": shown(change.before),
        "After": shown(change.after),
        "Change": _signed(change, change.difference),
        "95% interval": _ends(change) or "-",
    }


def _is_news(change: Change, pair: Comparison) -> bool:
    """Whether it moved, and is more than the pass rate over again, or the jitter of a clock."""
    if change.kind == "latency":
        return abs(change.difference) >= max(0.01, change.before / 20)
    figures = change.before, change.after, change.cases
    rates = (round(rate or 0, 9) for rate in (pair.before_rate, pair.after_rate))
    repeats = [round(x, 9) for x in figures] == [*rates, pair.scored_cases]
    return bool(change.difference) and not repeats


def change_blocks(pair: Comparison) -> Iterator[Block]:
    """A table of what moved, with what is significant first."""
    rows = []
    for changes, prefix in (pair.metrics, ""), (pair.tags, "tag "):
        moved = [change for change in changes if _is_news(change, pair)]
        moved.sort(key=lambda change: ["worse", "better", "unclear"].index(change.outcome))
        for change in moved[:_MOST_ROWS]:
            is_aside = not prefix and change.kind in ("score", "pass_rate") and not change.gating
            rows.append(_row(change, prefix + change.name + (" (not gating)" if is_aside else "")))
    if rows:
        yield Table.of(rows, names=2 if any(row["Outcome"] for row in rows) else 1)
    if more := sum(_is_news(c, pair) for c in (*pair.metrics, *pair.tags)) - len(rows):
        yield Note(f'"--format json" has {plural(more, "more change")}.', "muted")
