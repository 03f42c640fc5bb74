"""What an optimization found, as blocks."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from llmeval.core.errors import listed, plural
from llmeval.optimize.gain import Optimization
from llmeval.reports import wording
from llmeval.reports.blocks import Banner, Block, Diff, Heading, Note, Table

_MOST_CANDIDATES = 6


def optimization_blocks(
    found: Optimization, root: Path, overrides: Sequence[str], *, answer_first: bool
) -> Iterator[Block]:
    """The search, the diff and the answer. The new prompt is to be run with the `overrides`."""
    answer: list[Block] = [_banner(found), *_consequences(found, root, overrides)]
    yield Heading(f"Run {found.run}, an optimization")
    yield from answer if answer_first else ()
    yield from _candidates(found)
    if found.diff:
        yield Heading(f'What "{found.chosen}" changes')
        yield Diff(found.diff)
    yield from (Note(note, "muted") for note in found.notes)
    cost = f", {wording.dollars(found.cost)}" if found.cost else ""
    yield Note(f"{plural(found.calls, 'call')} of at most {found.max_calls:,}{cost}.", "muted")
    yield from () if answer_first else answer


def _candidates(found: Optimization) -> Iterator[Block]:
    if len(found.candidates) < 2:
        return
    original, *others = found.candidates
    others.sort(key=lambda tried: (tried.label != found.chosen, -tried.cases, -tried.pass_rate))
    yield Table.of(
        [
            {
                "Prompt": tried.label,
                "Examples added": str(tried.examples or "-"),
                "Validation cases": f"{tried.cases:,}",
                "Passed": wording.percent(tried.pass_rate),
            }
            for tried in (original, *others[:_MOST_CANDIDATES])
        ]
    )
    text = "Only the more promising get all the cases. These rates flatter the best."
    if len(others) > _MOST_CANDIDATES:
        text = f"The best {_MOST_CANDIDATES} of {len(others):,} candidates. {text}"
    yield Note(text, "muted")


def _banner(found: Optimization) -> Banner:
    if found.outcome == "inconclusive":
        return Banner("INCONCLUSIVE", found.reason, "inconclusive")
    if found.before is None or found.after is None or found.interval is None:
        return Banner("UNCHANGED", f"No better prompt was found. {found.reason}", "muted")
    low, high = map(wording.points, found.interval)
    figures = (
        f"{wording.percent(found.before)} to {wording.percent(found.after)} on "
        f"{plural(found.scored_cases, 'test case')}: {wording.points(found.after - found.before)} "
        f"points (95% interval {low} to {high}), {found.fixed:,} fixed, {found.broken:,} broken."
    )
    if found.outcome == "better":
        return Banner("BETTER", f"From {figures}", "pass")
    if found.outcome == "worse":
        return Banner("WORSE", f"From {figures} Keep the old prompt.", "fail")
    return Banner("NOISE", f"No gain is shown. From {figures} That may be chance.", "inconclusive")


def _consequences(found: Optimization, root: Path, overrides: Sequence[str]) -> Iterator[Note]:
    if found.outcome == "inconclusive":
        yield Note("No file was written. Starting again reuses the replies so far.")
        return
    if found.broken_under_gates:
        cases = listed(found.broken_under_gates, 10)
        yield Note(f"The new prompt breaks cases that a gate covers: {cases}.", "fail")
    if found.unscored:
        cases = plural(found.unscored, "test case")
        yield Note(f"Tries without a verdict are left out, in {cases}. {found.reason}")
    if not found.file:
        yield Note("No file was written.")
        return
    words = shlex.join(["run", f"prompts={found.prompt}", *overrides])
    yield Note(f"Wrote {found.file} beside the old prompt.")
    yield Note(f"Run it with: {wording.command(words, root)}")
    text = "A run of all prompts now runs both, so delete the one that you do not keep."
    if found.examples:
        text += f" The new one is not run on its own {plural(found.examples, 'example')}."
    yield Note(text, "muted")
