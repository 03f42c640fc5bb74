"""What `run --baseline` says: the comparison, what qualifies the run, and one verdict."""

from collections.abc import Iterator, Sequence

from llmeval.analysis.compare import Comparisons
from llmeval.analysis.pairing import Side
from llmeval.analysis.summary import Summary
from llmeval.core.types import Verdict
from llmeval.reports import changes, gates, outline
from llmeval.reports.blocks import Banner, Block, Note
from llmeval.store import Store

_MOST_REASONS = 5


def refusal(obstacles: Sequence[str]) -> str:
    """Why nothing was run."""
    causes = changes.first_few(obstacles, _MOST_REASONS, "And {count:,} more.")
    return " ".join(["The gate cannot pass, so nothing was run.", *causes])


def refusal_blocks(baseline: Side, obstacles: Sequence[str]) -> Iterator[Block]:
    """That, with the ways to bring the baseline up to date."""
    yield Banner("INCONCLUSIVE", refusal(obstacles), "inconclusive")
    yield Note(changes.way_forward(baseline, None), "muted")


def reason(result: Comparisons, summary: Summary) -> str:
    """The verdict of the comparison, and each of the setting `gates` that tells against it."""
    against = ("fail",) if result.verdict == "fail" else ("fail", "inconclusive")
    unmet = [note.text for note in gates.gate_notes(summary.variants) if note.tone in against]
    return " ".join([changes.gate_banner(result).text, *unmet[:_MOST_REASONS]])


def baseline_run_blocks(
    store: Store, summary: Summary, result: Comparisons, verdict: Verdict
) -> Iterator[Block]:
    """The run's own verdict is left out, since `min_pass_rate` has no say here."""
    yield from changes.comparison_blocks(result, outline.LIMIT)
    yield from outline.error_blocks(summary, outline.LIMIT)
    text = reason(result, summary)
    yield Banner(verdict.upper(), f"Run {summary.run.id}: {text}", verdict)
    for block in outline.verdict_blocks(store, summary):
        if isinstance(block, Note) and block.text not in text:
            yield block
    if changes.baseline_is_outdated(result):
        yield Note(changes.way_forward(result.before, summary.run.id), "muted")
