"""Gathers what the HTML report shows. The scripts in assets/ draw it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import UNSET

from llmeval.analysis.entries import identity
from llmeval.analysis.summary import Summary, VariantSummary
from llmeval.core.errors import ConfigError
from llmeval.core.jsontext import as_text
from llmeval.core.runs import VariantInfo
from llmeval.core.transcript import leading_steps, reply_text, step_passages
from llmeval.core.types import Case, Message, Try
from llmeval.reports import details, outline, tables, wording
from llmeval.reports.blocks import Block
from llmeval.reports.failures import failure_blocks
from llmeval.reports.page import asset, page
from llmeval.store import Store

MAX_TRIES = 250_000
_HISTORY = 30
_ROWS = 200


def _page(data: dict[str, Any], *scripts: str) -> Iterator[str]:
    names = ("base.js", "blocks.js", *scripts, "report.js")
    yield page(data, map(asset, ("base.css", "report.css")), map(asset, names))


def blocks_page(blocks: Iterable[Block]) -> Iterator[str]:
    """A comparison as a page."""
    return _page({"title": "Comparison", "blocks": list(blocks)})


def report_page(store: Store, summary: Summary, history: Sequence[Summary]) -> Iterator[str]:
    """One run with all of its tries, and its place in `history`."""
    size = sum(v.info.n_cases * v.info.rule.total for v in summary.variants)
    if size > MAX_TRIES:
        raise ConfigError(
            f"Run {summary.run.id} has {size:,} tries, and a page holds up to {MAX_TRIES:,}. "
            'Use "--format md" for the summary, and "llmeval export" for the tries.'
        )
    variants = tables.shown_variants(summary, len(summary.variants))
    earlier = [each for each in history if each.run.id <= summary.run.id][-_HISTORY:]
    data = {
        "title": outline.title(summary.run),
        "verdict": list(outline.verdict_blocks(store, summary)),
        "ranking": list(outline.ranking_sentences(summary)),
        "errors": [*failure_blocks(summary, outline.LIMIT), *outline.error_blocks(summary, _ROWS)],
        "variants": [_variant(variant, summary, earlier) for variant in variants],
        "runs": [{"id": each.run.id, "verdict": each.verdict} for each in earlier],
        "marks": {status or "missing": mark for status, mark in details.MARKS.items()},
        **_grid(store, [variant.info for variant in variants]),
        "blocks": [
            *outline.statistics_blocks(summary, _ROWS),
            *outline.history_blocks(history, _HISTORY),
            *[outline.overall(history, summary)] * (len(history) > 1),
        ],
    }
    return _page(data, "charts.js", "entry.js", "grid.js")


def _variant(variant: VariantSummary, summary: Summary, runs: Sequence[Summary]) -> dict[str, Any]:
    label = variant.info.label
    badges = ["not gating"] * (not variant.gating)
    for ranking in summary.rankings:
        clear = all(place.standing != "tied" for place in ranking.places)
        words = {"best": "best" if clear else "highest", "tied": "within noise"}
        badges += [words.get(p.standing, p.standing) for p in ranking.places if p.label == label]
        badges += ["cheapest"] * (ranking.cheapest == label)
    cost = variant.cost_per_try
    return {
        "cells": tables.variant_row(variant),
        "label": label,
        "verdict": variant.verdict,
        "badges": badges,
        "rate": variant.pass_rate,
        "interval": variant.interval,
        "cost": cost and cost * 1000,
        "costText": wording.dollars(cost and cost * 1000),
        "history": [_point(variant.info, run) for run in runs],
    }


def _point(info: VariantInfo, summary: Summary) -> dict[str, Any] | None:
    """The same variant in another run: by its label, or else by what it was made of."""
    made_of = (info.prompt, info.model, info.params)
    same = [v for v in summary.variants if v.info.label == info.label] or [
        v for v in summary.variants if (v.info.prompt, v.info.model, v.info.params) == made_of
    ]
    if len(same) != 1 or same[0].pass_rate is None:
        return None
    row = tables.variant_row(same[0])
    return {"rate": same[0].pass_rate, "text": f"{row['Pass rate']}, errors: {row['Errors']}"}


def _grid(store: Store, variants: Sequence[VariantInfo]) -> dict[str, Any]:
    """A row for each case, with a cell for each variant that has it. Prompts are shared."""
    rows: dict[tuple[str, str], dict[str, Any]] = {}
    prompts: dict[tuple[str, str], int] = {}
    for column, variant in enumerate(variants):
        for entry in store.entries(variant):
            if (key := identity(entry.case)) not in rows:
                rows[key] = _row(entry.case)
            rows[key]["cells"][column] = {
                "verdict": entry.verdict,
                "skip": entry.case.skip,
                "marks": details.marks(variant, entry),
                "prompt": [
                    prompts.setdefault(_message(message), len(prompts))
                    for message in entry.messages
                ],
                "tries": [_try(attempt) for attempt in entry.tries],
            }
    return {"rows": list(rows.values()), "messages": list(prompts)}


def _row(case: Case) -> dict[str, Any]:
    """Values go as text, since JavaScript would round a long number."""
    return {
        "name": details.case_name(case),
        "input": [[name, as_text(value)] for name, value in details.inputs(case)],
        "expected": None if case.expected is UNSET else as_text(case.expected),
        "tags": case.tags,
        "cells": {},
    }


def _message(message: Message) -> tuple[str, str]:
    rest = {name: value for name, value in message.items() if name not in ("role", "content")}
    more = [f"[{name}] {wording.shortened(as_text(value), 600)}" for name, value in rest.items()]
    return str(message.get("role")), "\n".join([as_text(message.get("content") or ""), *more])


def _try(attempt: Try) -> dict[str, Any]:
    found: dict[str, Any] = {"number": attempt.number, "status": attempt.status or "missing"}
    if reply := attempt.reply:
        facts = [
            reply.latency and wording.seconds(reply.latency),
            reply.usage and f"{reply.usage.input_tokens:,} + {reply.usage.output_tokens:,} tokens",
            reply.cost and wording.dollars(reply.cost),
            attempt.cached and "reused",
            reply.finish_reason == "length" and "cut off at the token limit",
        ]
        found |= {
            "reply": reply_text(reply.text, reply.tool_calls),
            "facts": " · ".join(str(fact) for fact in facts if fact),
            "reasoning": reply.reasoning,
            "steps": list(step_passages(leading_steps(reply))) or None,
            "state": None if reply.state is None else as_text(reply.state),
        }
    found |= {"error": attempt.error, "scores": attempt.scores}
    return {name: value for name, value in found.items() if value is not None}
