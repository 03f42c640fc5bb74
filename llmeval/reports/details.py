"""Explains single cases: their tries, their distinct replies, and why those did not pass."""

import heapq
from collections import Counter
from collections.abc import Iterator
from itertools import chain, zip_longest

from msgspec import UNSET

from llmeval.analysis.entries import missing_tries, seriousness
from llmeval.analysis.summary import Summary, VariantSummary
from llmeval.analysis.tally import FIRST_PROBLEMS
from llmeval.core.errors import plural
from llmeval.core.jsontext import as_text
from llmeval.core.runs import VariantInfo
from llmeval.core.transcript import reply_text
from llmeval.core.types import Case, Entry, Score, Try
from llmeval.reports.blocks import Block, Detail, Heading, Note
from llmeval.reports.steps import step_rows
from llmeval.reports.wording import number, quoted, shortened, visible
from llmeval.store import Store

MARKS = {"pass": "✓", "fail": "✗", "error": "!", "ungraded": "○", None: "·"}
_MOST_MARKS = 20
_MOST_REPLIES = 3
_MOST_INPUTS = 6


def marks(variant: VariantInfo, entry: Entry) -> str:
    """`✓✓✗✓✗ 3/5`, with a count of any errors and missing tries."""
    statuses = [attempt.status for attempt in entry.tries if attempt.status]
    missing = missing_tries(variant, entry)
    total = len(statuses) + missing
    row = "".join(MARKS[status] for status in statuses[:_MOST_MARKS])
    row += MARKS[None] * min(missing, _MOST_MARKS - len(row))
    row += "…" if total > _MOST_MARKS else ""
    if set(statuses) == {"ungraded"} and not missing:
        return f"{row} not graded"
    text = f"{row} {statuses.count('pass'):,}/{total:,}"
    if errors := statuses.count("error"):
        text += f", {plural(errors, 'error')}"
    return text + (f", {missing:,} missing" if missing else "")


def case_name(case: Case) -> str:
    """`small`, or `case 3`."""
    return case.name or f"case {case.position}"


def value_text(value: object, limit: int) -> str:
    """Text in quotes, or any other value as JSON, in about `limit` characters."""
    return quoted(value, limit) if isinstance(value, str) else shortened(as_text(value), limit)


def inputs(case: Case) -> list[tuple[str, object]]:
    """A case's variables, without those of a flat row that are its name, expectation or reply."""
    output = case.outputs[0] if case.outputs else UNSET
    apart = {"id": case.name, "expected": case.expected, "output": output}
    return [
        (name, value)
        for name, value in case.input.items()
        if apart.get(name, UNSET) is UNSET or as_text(apart[name]) != as_text(value)
    ]


def case_rows(case: Case) -> list[list[str]]:
    """What a case asks and expects."""
    given = [f"{visible(name)}={value_text(value, 160)}" for name, value in inputs(case)]
    if len(given) > _MOST_INPUTS:
        given[_MOST_INPUTS:] = ["…"]
    joint = ", " if sum(map(len, given)) < 56 else "\n"
    rows = [["input", joint.join(given)]] if given else []
    return rows + ([] if case.expected is UNSET else [["expected", value_text(case.expected, 400)]])


def _reason(score: Score) -> str:
    name = score.name
    if score.scale and type(score.value) in (int, float):
        top = "" if score.scale[1] == 1 else f"/{number(score.scale[1])}"  # 0/1 reads as a count
        name += f" {number(score.value)}{top}"
    reason = score.reason or ("failed" if score.status == "fail" else as_text(score.value))
    return visible(f"{name}: {shortened(reason, 300)}")


def replies(
    entry: Entry, most: int = _MOST_REPLIES, *, steps_first: bool = False
) -> Iterator[list[list[str]]]:
    """Each distinct reply's rows: its count and text, then its faults. The verdict's kind leads.

    The steps of one that did not pass come after its text, unless `steps_first`.
    """
    counts = Counter[tuple[str | None, str]]()
    first: dict[tuple[str | None, str], Try] = {}
    for attempt in entry.tries:
        if attempt.reply and not attempt.reply.error:
            key = attempt.status, reply_text(attempt.reply.text, attempt.reply.tool_calls)
        elif attempt.error:
            key = attempt.status, attempt.error
        else:
            continue
        counts[key] += 1
        first.setdefault(key, attempt)
    order = sorted(counts, key=lambda key: (key[0] != entry.verdict, -counts[key]))
    for status, text in order[:most]:
        attempt, count = first[status, text], f"{MARKS[status]} {counts[status, text]:,}×"
        if attempt.reply is None or attempt.reply.error:
            yield [[f"error {count}", visible(shortened(text, 300))]]
            continue
        rows = [] if status == "pass" else step_rows(attempt.reply)
        rows.insert(len(rows) if steps_first else 0, [f"reply {count}", quoted(text)])
        if status != "pass" and attempt.reply.state is not None:
            rows.append(["  state", visible(shortened(as_text(attempt.reply.state), 300))])
        telling = [score for score in attempt.scores if entry.case.skip or not score.skip]
        rows += [
            ["  why", _reason(score)] for score in telling if score.status in ("fail", "error")
        ]
        rows += [["  score", _reason(score)] for score in telling if score.status == "ungraded"]
        if attempt.reply.finish_reason == "length" and status != "pass":
            rows.append(["  note", "The reply was cut off at the token limit."])
        yield rows
    if len(order) > most:
        yield [["", f"and {plural(len(order) - most, 'other reply')}"]]


def explain(variant: VariantInfo, entry: Entry, *, named: bool = False) -> Detail:
    """One case, with its variant's name if `named`."""
    case = entry.case
    needs = f"rule {variant.rule_name}" if variant.python_rule else f"needs {variant.rule.need:,}"
    tries = marks(variant, entry) + ("" if case.skip else f" ({needs})")
    return Detail(
        "NOT GATING" if case.skip else entry.verdict.upper(),
        case_name(case) + (f" in {variant.name}" if named else ""),
        "muted" if case.skip else entry.verdict,
        [
            ["tries", tries],
            *case_rows(case),
            *chain.from_iterable(replies(entry, steps_first=True)),
        ],
    )


def _problems(store: Store, variant: VariantSummary, limit: int) -> list[Entry]:
    """A variant's most serious cases, of those that were tried and did not pass."""
    known = limit <= FIRST_PROBLEMS or len(variant.first_problems) < FIRST_PROBLEMS
    entries = store.entries(
        variant.info, variant.first_problems[:limit] if known else None, messages=False
    )
    tried = (entry for entry in entries if entry.verdict != "pass" and entry.tries)
    return heapq.nsmallest(limit, tried, key=seriousness)


def _not_passed(variant: VariantSummary) -> int:
    groups = [variant.cases, variant.skipped_cases] if variant.gating else [variant.cases]
    return sum(group.total - group.passed for group in groups)


def _has_reply(entry: Entry) -> bool:
    return any(attempt.reply and not attempt.reply.error for attempt in entry.tries)


def worst_cases(store: Store, summary: Summary, limit: int) -> list[tuple[VariantInfo, Entry]]:
    """Up to `limit` cases that did not pass, shared out among the variants that have any."""
    variants = [variant for variant in summary.variants if variant.first_problems]
    variants.sort(key=lambda v: (not v.gating, v.verdict != "fail", not v.cases.failed))
    # A case without any reply has nothing to add to the run's list of errors.
    queues = [
        [(index, e) for e in _problems(store, variant, limit) if _has_reply(e)]
        for index, variant in enumerate(variants[:limit])
    ]
    in_turn = [item for turn in zip_longest(*queues) for item in turn if item]
    chosen = sorted(in_turn, key=lambda item: seriousness(item[1]))[:limit]
    chosen.sort(key=lambda item: (seriousness(item[1]), item[0]))
    return [(variants[index].info, entry) for index, entry in chosen]


def problem_blocks(store: Store, summary: Summary, limit: int) -> Iterator[Block]:
    """The `worst_cases`, each explained, and how to see the others."""
    if not (chosen := worst_cases(store, summary, limit)):
        return
    yield Heading("Cases that did not pass")
    for info, entry in chosen:
        yield explain(info, entry, named=len(summary.variants) > 1)
    if len(chosen) == limit and (more := sum(map(_not_passed, summary.variants)) - limit):
        command = f"llmeval report {summary.run.id}"
        yield Note(
            f'{more:,} more. See them with "{command} --limit {limit + more}" '
            f'or "{command} -o report.html".',
            "muted",
        )
