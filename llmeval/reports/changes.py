"""What the report of a comparison says, in any format that people read."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from llmeval.analysis.causes import changed_application, changed_prompt, changed_settings
from llmeval.analysis.compare import Comparisons
from llmeval.analysis.comparison import SMALL_CHANGE, Comparison
from llmeval.analysis.gate import is_own_run
from llmeval.analysis.pairing import Side
from llmeval.analysis.preference import PreferenceSummary
from llmeval.core.errors import listed, plural
from llmeval.core.jsontext import as_text
from llmeval.core.stats import ALPHA
from llmeval.core.types import Entry
from llmeval.reports import details, wording
from llmeval.reports.blocks import Banner, Block, Detail, Diff, Heading, Note, Table, Tone
from llmeval.reports.errors import cause_sentence
from llmeval.reports.metric_changes import change_blocks, movement
from llmeval.reports.preference import preference_blocks
from llmeval.reports.wording import percent, points
from llmeval.store.spilling import Pair

_TONES: dict[str, Tone] = {"better": "pass", "worse": "fail", "unclear": "inconclusive"}
_MOST_LINES = 40
_MOST_DOUBTS = 10
_MOST_CAUSES = 3


def sentence(pair: Comparison) -> str:
    """`Better by 8 points (95% interval 3 to 13): 14 fixed, 2 broken.`"""
    moved = [] if pair.outcome == "unclear" else pair.gating_metrics(pair.outcome)
    if pair.outcome == pair.pass_rate_outcome or not moved:
        return _pass_rate_sentence(pair)
    before, after = percent(pair.before_rate), percent(pair.after_rate)
    rates = f"went from {before} to {after}" if pair.difference else f"stayed at {after}"
    aside = "" if pair.difference is None else f" The pass rate {rates}."
    others = f", and {plural(len(moved) - 1, 'other metric')} too" if moved[1:] else ""
    return f"{pair.outcome.capitalize()}: {movement(moved[0])}{others}.{aside}"


def _pass_rate_sentence(pair: Comparison) -> str:
    if pair.difference is None:
        if pair.has_scores:
            return "No pass rate to compare: no case passed or failed on both sides."
        return "Nothing to compare: no case was scored on both sides."
    if pair.withheld:
        rates = f"{percent(pair.before_rate)} to {percent(pair.after_rate)}"
        return f"No conclusion: the pass rate went from {rates}, but {pair.withheld}."
    # The interval is given in the direction of the words: "worse by 8 (3 to 13)".
    sign = -1 if pair.difference < 0 else 1
    size = points(abs(pair.difference))
    size += " point" if size == "1" else " points"
    ends = sorted(sign * end for end in pair.interval or ())
    span = f" (95% interval {points(ends[0])} to {points(ends[1])})" if ends else ""
    counts = f"{span}: {len(pair.fixed):,} fixed, {len(pair.broken):,} broken."
    if pair.pass_rate_outcome != "unclear":
        return f"{pair.pass_rate_outcome.capitalize()} by {size}{counts}"
    needed = f"About {pair.cases_needed:,} cases would"
    if not pair.difference:
        scores = (change for change in pair.metrics if change.kind not in ("cost", "latency"))
        what = " in the pass rate" if any(change.difference for change in scores) else ""
        if ends and max(map(abs, ends)) < SMALL_CHANGE:  # these cases have ruled that out
            return f"No difference{what}{counts}"
        return f"No difference{what}{counts} {needed} show one of {points(SMALL_CHANGE)} points."
    among = " among this many comparisons" if (pair.p_value or 0) < ALPHA else ""
    return (
        f"Cannot tell from noise{among}. {'Up' if sign > 0 else 'Down'} by {size}{counts} "
        f"{needed} settle a difference of this size."
    )


def comparison_blocks(
    result: Comparisons,
    limit: int,
    preferences: Sequence[PreferenceSummary] = (),
    *,
    gate: bool = False,
    with_cases: bool = True,
) -> Iterator[Block]:
    """Each pair of variants, regressions first, with up to `limit` changed cases in all."""
    order = ["worse", "better", "unclear"]
    pairs = sorted(result.pairs, key=lambda pair: order.index(pair.outcome))
    if len(pairs) > 1:
        yield Heading(f"From {result.before.name} to {result.after.name}")
        yield from provenance_notes(result)
        yield Table.of([_row(pair) for pair in pairs], names=2)
    shown = pairs[: max(limit, 1)]
    for pair in shown:
        old, new = pair.names
        yield Heading(f"From {result.before.name} ({old}) to {result.after.name} ({new})")
        if len(pairs) == 1:
            yield from provenance_notes(result)
        yield from _finding(pair)
        yield from _causes(pair)
        if with_cases:
            yield from _cases(pair, -(-limit // len(shown)))
    for pair, preference in zip(result.pairs, preferences, strict=False):
        yield from preference_blocks(preference, pair.name, -(-limit // len(preferences)))
    sides = (result.before, result.unpaired_before), (result.after, result.unpaired_after)
    for side, labels in sides:
        unpaired = set(labels)
        if names := [variant.name for variant in side.variants if variant.label in unpaired]:
            yield Note(f"Only in {side.name}, so not compared: {listed(names, 5)}.", "inconclusive")
    for name in dict.fromkeys(side.name for side, _ in sides if side.run.state != "finished"):
        yield Note(f"The results of {name} are partial.", "inconclusive")
    if gate or not pairs:
        yield gate_banner(result, preferences)
    if gate and result.verdict_with(preferences) != "fail" and baseline_is_outdated(result):
        yield Note(how_to_update(result.before, result.after.run.id), "muted")


def provenance_notes(result: Comparisons) -> Iterator[Note]:
    """The name and the commit of each side's run, where it has them."""
    runs = {side.name: side.run for side in (result.before, result.after)}
    for name, run in runs.items():
        if facts := wording.provenance(run):
            yield Note(f"{name}: {', '.join(facts)}", "muted")


def _row(pair: Comparison) -> dict[str, str]:
    return {
        "Variant": pair.name,
        "Outcome": pair.outcome,
        "Scored": f"{pair.scored_cases:,}/{pair.shared_cases:,}",
        "Points": "-" if pair.difference is None else points(pair.difference),
        "Fixed": f"{len(pair.fixed):,}",
        "Broken": f"{len(pair.broken):,}",
    }


def _finding(pair: Comparison) -> Iterator[Block]:
    word = pair.outcome.upper() if pair.gating else "NOT GATING"
    yield Banner(word, sentence(pair), _TONES[pair.outcome])
    if pair.p_value is not None and (adjusted := pair.adjusted_p_value) is not None:
        test = wording.p_value(pair.p_value)
        if pair.p_value < ALPHA and adjusted > pair.p_value:
            test += f"; {wording.p_value(adjusted)} allowing for the other comparisons"
        scored = plural(pair.shared_cases, "shared case")
        if pair.scored_cases < pair.shared_cases:
            scored = f"the {pair.scored_cases:,} of {scored} scored on both sides"
        yield Note(
            f"Pass rate {percent(pair.before_rate)} to {percent(pair.after_rate)} on {scored} "
            f"({test}). Errors: {pair.before_errors:,} before, {pair.after_errors:,} after."
        )
    yield from change_blocks(pair)
    for side, causes in ("before", pair.before_causes), ("after", pair.after_causes):
        sentences = [f"Errors {side}: {cause_sentence(cause)}" for cause in causes]
        yield from (Note(text, "inconclusive") for text in first_few(sentences, _MOST_CAUSES))
    if pair.before_truncated or pair.after_truncated:
        counts = f"{pair.before_truncated:,} before, {pair.after_truncated:,} after"
        yield Note(f"Replies cut off at max_tokens, and graded: {counts}.", "inconclusive")
    for doubt in first_few([*pair.doubts, *pair.changed_checks], _MOST_DOUBTS):
        yield Note(doubt, "inconclusive")
    yield from map(Note, first_few(pair.added_checks, _MOST_DOUBTS))
    for labels, why in (
        (pair.only_before, "present only before"),
        (pair.only_after, "present only after"),
        (pair.new_expectation, "whose expectation changed"),
    ):
        if labels:
            yield Note(f"Left out {plural(len(labels), 'case')} {why}: {listed(labels, 5)}.")


def first_few(
    sentences: Sequence[str], limit: int, rest: str = 'And {count:,} more in "--format json".'
) -> list[str]:
    """Up to `limit` sentences, and one more that counts the rest."""
    count = len(sentences) - limit
    return [*sentences[:limit], *([rest.format(count=count)] if count > 0 else [])]


def _causes(pair: Comparison) -> Iterator[Block]:
    rows = [
        [name, *("(not set)" if v is None else wording.shortened(as_text(v), 300) for v in values)]
        for name, values in changed_settings(pair.before, pair.after).items()
    ]
    if rows:
        yield Table(["Setting", "Before", "After"], rows, names=3)
    application = changed_application(pair.before, pair.after)
    yield from map(Note, first_few(application, _MOST_DOUBTS))
    if lines := changed_prompt(pair.before, pair.after):
        yield Note("The prompt changed:")
        yield Diff([*map(_line, lines[:_MOST_LINES]), *([" …"] if lines[_MOST_LINES:] else [])])
    elif not (rows or application):
        yield Note("The prompt and the settings are the same.", "muted")


def _line(line: str) -> str:
    text = line[1:]
    return line[0] + (wording.quoted(text, 2000) if text != text.rstrip() else text[:2000])


def _cases(pair: Comparison, limit: int) -> Iterator[Block]:
    broken = pair.broken[: max(limit - len(pair.fixed), -(-limit * 2 // 3))]
    fixed = pair.fixed[: limit - len(broken)]
    yield from (_side_by_side(pair, entries, "BROKEN", "fail") for entries in broken)
    yield from (_side_by_side(pair, entries, "FIXED", "pass") for entries in fixed)
    if more := len(pair.broken) + len(pair.fixed) - len(broken) - len(fixed):
        yield Note(f"{more:,} more changed. A higher --limit shows them.", "muted")


def _side_by_side(pair: Comparison, entries: Pair, word: str, tone: Tone) -> Detail:
    old, new = entries
    rows = [
        *details.case_rows(new.case),
        ["", "before", "after"],
        ["tries", details.marks(pair.before, old), details.marks(pair.after, new)],
    ]
    both = zip_longest(_replies(old), _replies(new), fillvalue=("", ""))
    for index, (left, right) in enumerate(both):
        rows.append(["also" if index else "replies", left[0], right[0]])
        if left[1] or right[1]:
            rows.append(["why", left[1], right[1]])
    return Detail(word, details.case_name(new.case), tone, rows)


def _replies(entry: Entry) -> Iterator[tuple[str, str]]:
    """Up to two distinct replies with their counts, each with what was wrong with it."""
    for (label, text), *reasons in details.replies(entry, 2):
        yield f"{label.removeprefix('reply ')} {text}".strip(), "\n".join(why for _, why in reasons)


def gate_banner(result: Comparisons, preferences: Sequence[PreferenceSummary] = ()) -> Banner:
    """The regression gate's verdict, with its reasons."""
    gating = [pair for pair in result.pairs if pair.gating]
    verdict = result.verdict_with(preferences)
    if result.verdict == "fail":
        worse = [pair.after.name for pair in gating if pair.outcome == "worse"]
        text = f"Significant regression in {listed(worse)}."
    elif verdict == "fail":
        text = "The judge prefers the earlier replies."
    elif verdict == "pass":
        text = "No significant regression."
    else:
        doubts = dict.fromkeys(result.doubts)
        for pair in result.pairs:
            where = f"{pair.name}: " if len(result.pairs) > 1 else ""
            doubts |= dict.fromkeys(where + text for text in [*pair.changed_checks, *pair.doubts])
        causes = first_few(list(doubts), 3) or ["The judge did not decide every case."]
        text = " ".join(["A regression cannot be ruled out.", *causes])
    return Banner(verdict.upper(), text, verdict)


def baseline_is_outdated(result: Comparisons) -> bool:
    """Whether the gate is inconclusive, and the checks or cases are no longer the baseline's.

    A proven regression calls for a fix, not for a new baseline.
    """
    if result.verdict != "inconclusive" or result.after.run.state != "finished":
        return False
    if is_own_run(result.before, result.after):
        return False
    return bool(result.doubts) or any(
        pair.changed_checks or pair.added_checks or pair.lost_cases for pair in result.pairs
    )


def how_to_update(baseline: Side, later: int | None) -> str:
    """How to bring a baseline up to date, after the run `later` or before any."""
    start = "If the checks or cases were changed on purpose, grade the old replies by today's: "
    if baseline.file is None:
        then = f"compare that run with run {later}" if later else "take that run as the baseline"
        return f'{start}"llmeval rescore {baseline.run.id}". Then {then}.'
    file = shlex.quote(baseline.file)
    export = f"--format baseline -o {file}"
    accept = 'Or export a new run, made without "--baseline".'
    if later:
        accept = f'Or accept this run as it is: "llmeval export {later} {export}".'
    return f'{start}"llmeval rescore {file}", then "llmeval export {export}". {accept}'
