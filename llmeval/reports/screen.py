"""The one screen that ends a run: what failed, why, and what to type next."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from llmeval.analysis.summary import Summary
from llmeval.core.errors import listed, plural
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Entry
from llmeval.reports import details, outline, tables, wording
from llmeval.reports.blocks import Block, Detail, Heading, Note, Table
from llmeval.reports.errors import cause_sentence, unexplained_causes
from llmeval.reports.failures import stage_sentence
from llmeval.reports.wording import clipped
from llmeval.store import Store

_LINE = 64  # characters of a case's row that fit on one line of 80 columns


class Room(NamedTuple):
    """How many of each thing a screen shows. What it leaves out, it counts."""

    variants: int
    cases: int
    causes: int
    remarks: int
    """Gates that do not hold, and notices."""
    is_tight: bool = False
    """Whether the ranking is left out, and an error's message is cut short."""


ROOMS = (
    Room(variants=12, cases=3, causes=3, remarks=10),
    Room(variants=6, cases=2, causes=2, remarks=5),
    Room(variants=6, cases=1, causes=2, remarks=4),
    Room(variants=3, cases=1, causes=2, remarks=3),
    Room(variants=3, cases=1, causes=1, remarks=2, is_tight=True),
    Room(variants=0, cases=1, causes=1, remarks=2, is_tight=True),
    Room(variants=0, cases=1, causes=1, remarks=1, is_tight=True),
)


def run_screens(store: Store, summary: Summary) -> Iterator[list[Block]]:
    """Ever shorter screens, of which the first that fits is to be shown."""
    problems = details.worst_cases(store, summary, ROOMS[0].cases)
    named = len(summary.variants) > 1
    for room in ROOMS:
        yield [
            Heading(outline.title(summary.run, overrides=False)),
            *_standings(summary, room),
            *(brief_case(info, entry, named=named) for info, entry in problems[: room.cases]),
            *outline.verdict_blocks(store, summary, room.remarks, reasons(summary, room)),
            _next_step(store, summary),
        ]


def _standings(summary: Summary, room: Room) -> Iterator[Block]:
    shown = tables.shown_variants(summary, room.variants)
    if shown:
        rows = [tables.variant_row(variant) for variant in shown]
        if not any(variant.tries.errors for variant in shown):
            rows = [row | {"Errors": "-"} for row in rows]
        yield Table.of(rows, names=2)
    sentences = [] if room.is_tight else list(outline.ranking_sentences(summary))[:1]
    if len(summary.variants) > max(len(shown), 1):
        counts = Counter(variant.verdict for variant in summary.variants)
        verdicts = ", ".join(f"{n:,} {verdict.upper()}" for verdict, n in counts.most_common())
        sentences.insert(0, f"{plural(len(summary.variants), 'variant')} in all: {verdicts}.")
    if sentences:
        yield Note(" ".join(sentences))


def brief_case(info: VariantInfo, entry: Entry, *, named: bool) -> Detail:
    """A case in a few lines: what it asked, its most telling reply, and what was wrong with it."""
    whole, case = details.explain(info, entry, named=named), entry.case
    given = ", ".join(f"{name}={details.value_text(v, 400)}" for name, v in details.inputs(case))
    rows = [["input", _one_line(given)]] if given else []
    (label, reply), *rest = next(details.replies(entry, 1), [["reply", "none was scored"]])
    kind = label.split()[0]
    expected = ""
    if kind == "reply" and case.expected is not UNSET:
        expected = f", expected {_one_line(details.value_text(case.expected, 400), 20)}"
    rows.append([kind, _one_line(reply, _LINE - len(expected)) + expected])
    if faults := [text for label, text in rest if label.strip() in ("why", "note")]:
        rows.append(["why", _one_line("; ".join(faults), 2 * _LINE - 12)])
    title = f"{_one_line(whole.title, 48)}  {details.marks(info, entry)}"
    return replace(whole, title=title, rows=rows)


def _one_line(text: str, limit: int = _LINE) -> str:
    """The start and the end of a text, as an answer is usually at one or the other."""
    text = text.replace("\\n\n", "\\n").replace("\n", " ")
    if len(text) <= limit:
        return text
    tail = limit // 3
    return f"{text[: limit - tail - 1]}…{text[-tail:]}"


def reasons(summary: Summary, room: Room) -> Iterator[Note]:
    """At which stage and on which metrics cases failed, and why tries ended in errors."""
    failing = [variant for variant in summary.variants if variant.gating and variant.failures]
    if any(sum(score.gating for score in variant.scores) > 1 for variant in failing):
        groups = [group for variant in failing for group in variant.failures]
        text = stage_sentence(replace(failing[0], failures=groups))
        if len(groups) > 1:
            counts = Counter[str]()
            for group in groups:
                counts.update(dict.fromkeys(group.metrics, group.cases))
            metrics = [f"{clipped(name, 24)} ({n:,})" for name, n in counts.most_common()]
            text += f" By metric: {listed(metrics)}." if metrics else ""
        yield Note(f"Failed: {text}")
    yield from _error_notes(summary, room.causes, 100 if room.is_tight else 240)


def _error_notes(summary: Summary, limit: int, length: int) -> Iterator[Note]:
    """The main causes of errors, and a count of the tries that had others."""
    causes, names = unexplained_causes(summary), summary.names
    sentences = [cause_sentence(cause, names, length) for cause in causes[:limit]]
    if others := sum(cause.tries for cause in causes[limit:]):
        sentences[-1] += f" {plural(others, 'more try')} had other causes."
    return (Note(f"Error in {sentence}", "inconclusive") for sentence in sentences)


def _next_step(store: Store, summary: Summary) -> Note:
    def command(words: str) -> str:
        return f'"{wording.command(words, store.root)}"'

    run = summary.run
    text = f"Next: {command(f'report {run.id}')} has the rest."
    if run.state == "finished" and any(v.gating and v.cases.failed for v in summary.variants):
        text += f" {command('run --failed')} reruns failures."
    elif summary.verdict == "pass" and any(
        other.id < run.id and other.origin == "run" and not other.imported for other in store.runs()
    ):
        text += f" {command('compare')} says what changed."
    return Note(text)
