"""Cases and tries as the pages' scripts take them. assets/types.d.ts has the same shapes."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import UNSET

from llmeval.core.jsontext import as_text
from llmeval.core.runs import VariantInfo
from llmeval.core.transcript import Passage, leading_steps, reply_text, step_passages
from llmeval.core.types import Case, Entry, Message, Score, Try
from llmeval.reports import details, wording

Json = dict[str, Any]

_PREVIEW = 140  # characters
_EQUALITY = "exact_match"


def row(case: Case) -> Json:
    """What a case asks and expects. Values go as text, as JavaScript would round a long number."""
    return {
        "name": details.case_name(case),
        "input": [[name, as_text(value)] for name, value in details.inputs(case)],
        "expected": None if case.expected is UNSET else as_text(case.expected),
        "tags": list(case.tags),
    }


def brief_row(case: Case) -> Json:
    """`row`, with only as much of each value as a line of the grid can show."""
    found = row(case)
    return found | {"input": [[n, text[:_PREVIEW]] for n, text in found["input"]], "expected": None}


def brief_cell(variant: VariantInfo, entry: Entry) -> Json:
    """How a case came out under a variant, with the start of a reply that is typical of that."""
    attempt = next((each for each in entry.tries if each.status == entry.verdict), None)
    attempt = attempt or next(iter(entry.tries), None)
    said = (_reply(attempt) or attempt.error or "") if attempt else ""
    return {
        "position": entry.case.position,
        "verdict": entry.verdict,
        "skip": entry.case.skip,
        "marks": details.marks(variant, entry),
        "preview": wording.clipped(said, _PREVIEW),
    }


def cell(variant: VariantInfo, entry: Entry) -> Json:
    """`brief_cell`, with the prompt and every try."""
    equality = _equality_checks([*variant.metrics, *entry.case.metrics])
    return brief_cell(variant, entry) | {
        "prompt": [list(passage(message)) for message in entry.messages],
        "tries": [_try(attempt, equality) for attempt in entry.tries],
    }


def passage(message: Message) -> Passage:
    """A prompt's message in words."""
    rest = {name: value for name, value in message.items() if name not in ("role", "content")}
    lines = [as_text(message["content"])] if message.get("content") else []
    lines += [f"[{name}] {wording.shortened(as_text(value), 600)}" for name, value in rest.items()]
    return Passage(str(message.get("role")), "\n".join(lines))


def _reply(attempt: Try) -> str | None:
    return reply_text(attempt.reply.text, attempt.reply.tool_calls) if attempt.reply else None


def _equality_checks(metrics: Sequence[Any]) -> set[str]:
    """The names of the checks which demand that the reply equal the case's expectation."""
    names = set()
    for metric in metrics:
        if metric == _EQUALITY:
            names.add(_EQUALITY)
        elif isinstance(metric, dict) and _EQUALITY in metric:
            options = metric[_EQUALITY] or {}
            if isinstance(options, dict) and "value" not in options | metric:
                names.add(metric.get("name") or options.get("name") or _EQUALITY)
    return names


def _try(attempt: Try, equality: set[str]) -> Json:
    found: Json = {"number": attempt.number, "status": attempt.status or "missing"}
    if reply := attempt.reply:
        facts = [
            reply.latency and wording.seconds(reply.latency),
            reply.usage and f"{reply.usage.input_tokens:,} + {reply.usage.output_tokens:,} tokens",
            reply.cost and wording.dollars(reply.cost),
            attempt.cached and "reused",
            reply.finish_reason == "length" and "cut off at the token limit",
        ]
        found |= {
            "reply": _reply(attempt),
            "facts": " · ".join(str(fact) for fact in facts if fact) or None,
            "reasoning": reply.reasoning,
            "steps": [list(step) for step in step_passages(leading_steps(reply))] or None,
            "state": None if reply.state is None else as_text(reply.state),
            "reviewable": not reply.error or None,
            "unequal": any(s.status == "fail" and s.name in equality for s in attempt.scores)
            or None,
        }
    found |= {"error": attempt.error, "scores": [_score(score) for score in attempt.scores]}
    return {name: value for name, value in found.items() if value is not None}


def _score(score: Score) -> Json:
    has_value = score.value is not None and not isinstance(score.value, bool)
    value = as_text(score.value) if has_value else ""
    if has_value and score.scale:
        value += f" of {wording.number(score.scale[1])}"
    found = {
        "name": score.name,
        "status": score.status,
        "value": value,
        "reason": score.reason,
        "skip": score.skip,
        "parts": [_score(part) for part in score.parts]
        + [_score(vote) | {"name": f"by {vote.name}"} for vote in score.votes],
    }
    return {name: value for name, value in found.items() if value}


def mentions(entries: Sequence[Entry], words: Sequence[str]) -> bool:
    """Whether each of the lower-case `words` is somewhere in what a page shows of these entries."""
    text = "\n".join(text for entry in entries for text in _texts(entry)).lower()
    return all(word in text for word in words)


def _texts(entry: Entry) -> Iterator[str]:
    case = entry.case
    yield details.case_name(case)
    yield from case.tags
    yield from map(as_text, case.input.values())
    if case.expected is not UNSET:
        yield as_text(case.expected)
    yield from (passage(message).text for message in entry.messages)
    for attempt in entry.tries:
        yield attempt.error or ""
        yield from _reasons(attempt.scores)
        if reply := attempt.reply:
            yield reply_text(reply.text, reply.tool_calls)
            yield from (step.text for step in step_passages(leading_steps(reply)))


def _reasons(scores: Sequence[Score]) -> Iterator[str]:
    for score in scores:
        yield score.reason
        if score.parts or score.votes:
            yield from _reasons(score.parts + score.votes)
