"""What `run --baseline` says: the comparison, what qualifies the run, and one verdict."""

import itertools
import shlex
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from llmeval.analysis.compare import Comparisons
from llmeval.analysis.pairing import Side
from llmeval.analysis.summary import Summary
from llmeval.core.errors import plural
from llmeval.core.types import Verdict
from llmeval.reports import changes, gates, outline, screen, wording
from llmeval.reports.blocks import Banner, Block, Heading, Note
from llmeval.store import Store

_MOST_REASONS = 5


def refusal(obstacles: Sequence[str]) -> str:
    """Why nothing was run."""
    causes = changes.first_few(obstacles, _MOST_REASONS, "And {count:,} more.")
    return " ".join(["The gate cannot pass, so nothing was run.", *causes])


def refusal_blocks(baseline: Side, obstacles: Sequence[str]) -> Iterator[Block]:
    """The `refusal`, with the ways to bring the baseline up to date."""
    yield Banner("INCONCLUSIVE", refusal(obstacles), "inconclusive")
    yield Note(changes.how_to_update(baseline, None), "muted")


def reason(result: Comparisons, summary: Summary, limit: int = _MOST_REASONS) -> str:
    """The verdict of the comparison, and each of the setting `gates` that tells against it."""
    against = ("fail",) if result.verdict == "fail" else ("fail", "inconclusive")
    unmet = [note.text for note in gates.gate_notes(summary.variants) if note.tone in against]
    return " ".join([changes.gate_banner(result).text, *unmet[: min(limit, _MOST_REASONS)]])


def baseline_run_screens(
    store: Store, summary: Summary, result: Comparisons, verdict: Verdict
) -> Iterator[list[Block]]:
    """Ever shorter screens. The run's own verdict is left out, as `min_pass_rate` has no say."""
    for cases in 3, 1:
        whole = changes.comparison_blocks(result, cases)
        yield [*whole, *_conclusion(store, summary, result, verdict, screen.ROOMS[0])]
    for room in screen.ROOMS:
        yield [*_findings(result, room), *_conclusion(store, summary, result, verdict, room)]


def _findings(result: Comparisons, room: screen.Room) -> Iterator[Block]:
    """A sentence on each of the worst pairs of variants, and the first cases that broke."""
    yield Heading(f"From {result.before.name} to {result.after.name}")
    pairs = sorted(result.pairs, key=lambda pair: (pair.outcome != "worse", not pair.broken))
    shown = pairs[: max(1, room.variants // 2)]
    yield from (Note(f"{pair.name}: {changes.sentence(pair)}") for pair in shown)
    if more := len(pairs) - len(shown):
        yield Note(f"And {plural(more, 'more variant')}.", "muted")
    broken = ((pair.after, new) for pair in pairs for _, new in pair.broken)
    for info, entry in itertools.islice(broken, room.cases):
        yield replace(screen.brief_case(info, entry, named=len(pairs) > 1), word="BROKEN")


def _conclusion(
    store: Store, summary: Summary, result: Comparisons, verdict: Verdict, room: screen.Room
) -> Iterator[Block]:
    text = reason(result, summary, room.remarks)
    yield Banner(verdict.upper(), f"Run {summary.run.id}: {text}", verdict)
    reasons = screen.reasons(summary, room)
    for block in outline.verdict_blocks(store, summary, room.remarks, reasons):
        if isinstance(block, Note) and block.text not in text:
            yield block
    if verdict == "inconclusive" and summary.run.state != "finished":
        yield Note('Resume with the same "--baseline", or the run is not held against it.', "muted")
    if changes.baseline_is_outdated(result):
        yield Note(changes.how_to_update(result.before, summary.run.id), "muted")
    sides = shlex.join([result.before.file or str(result.before.run.id), str(summary.run.id)])
    command = wording.command(f"compare {sides}", store.root)
    yield Note(f'Next: "{command}" has the rest.')
