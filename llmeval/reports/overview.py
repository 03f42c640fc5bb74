"""The figures at the top of a run's page, and a comparison's, as the pages' scripts take them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from llmeval.analysis.compare import Comparisons
from llmeval.analysis.comparison import Comparison
from llmeval.analysis.preference import PreferenceSummary
from llmeval.analysis.summary import Summary, VariantSummary
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Entry
from llmeval.reports import cells, changes, outline, rerun, tables, wording
from llmeval.reports.cells import Json
from llmeval.reports.failures import failure_blocks
from llmeval.store import Store

HISTORY = 30
"""How many runs a chart of history covers."""

TRENDS = 12
"""How many variants it has, which is as many as it has colours."""

_ROWS = 200


def run_overview(store: Store, summary: Summary, earlier: Sequence[Summary]) -> Json:
    """All that a run's page shows but its cases. `earlier` are the runs up to this one."""
    numbers = {variant.info.id: number for number, variant in enumerate(summary.variants, 1)}
    badges = _badges(summary)
    return {
        "id": summary.run.id,
        "title": outline.title(summary.run),
        "progress": progress(summary),
        "verdict": list(outline.verdict_blocks(store, summary)),
        "ranking": list(outline.ranking_sentences(summary)),
        "errors": [*failure_blocks(summary, outline.LIMIT), *outline.error_blocks(summary, _ROWS)],
        "variants": [
            _variant(variant, earlier if rank < TRENDS else ())
            | {"number": numbers[variant.info.id], "badges": badges[variant.info.label]}
            for rank, variant in enumerate(tables.shown_variants(summary, len(summary.variants)))
        ],
        "runs": [each.run.id for each in earlier],
        "blocks": list(outline.statistics_blocks(summary, _ROWS)),
    }


def progress(summary: Summary) -> list[int] | None:
    """The tries that are done and the tries in all, while a run is going on."""
    if summary.run.state != "running":
        return None
    total = sum(v.info.n_cases * v.info.rule.total for v in summary.variants)
    # A variant does not count the tries of its skipped cases, so those are left out of both.
    total -= sum(v.skipped_cases.total * v.info.rule.total for v in summary.variants if v.gating)
    return [total - sum(variant.missing_tries for variant in summary.variants), total]


def _badges(summary: Summary) -> dict[str, list[str]]:
    badges = {v.info.label: [] if v.gating else ["not gating"] for v in summary.variants}
    for ranking in summary.rankings:
        clear = all(place.standing != "tied" for place in ranking.places)
        words = {"best": "best" if clear else "highest", "tied": "within noise"}
        for place in ranking.places:
            standing = "best" if place.difference == 0 else place.standing
            badges[place.label].append(words.get(standing, standing))
        if ranking.cheapest:
            badges[ranking.cheapest].append("cheapest")
    return badges


def _variant(variant: VariantSummary, runs: Sequence[Summary]) -> Json:
    cost = variant.cost_per_try
    return {
        "cells": tables.variant_row(variant) | {"Price of a try": wording.dollars(cost)},
        "name": variant.info.name,
        "tone": "muted" if variant.verdict == "pass" and not variant.gating else variant.verdict,
        "rate": variant.pass_rate,
        "interval": variant.interval,
        "cost": cost,
        "history": trend(variant.info, runs),
        "rerun": rerun.variant_words(variant.info),
    }


def same_variant(info: VariantInfo, others: Sequence[VariantInfo]) -> int | None:
    """Which of another run's variants is this one: by its label, or else by what it is made of."""
    made_of = (info.prompt, info.model, info.params)
    same = [i for i, other in enumerate(others) if other.label == info.label] or [
        i for i, other in enumerate(others) if (other.prompt, other.model, other.params) == made_of
    ]
    return same[0] if len(same) == 1 else None


def trend(info: VariantInfo, runs: Sequence[Summary]) -> list[Json | None]:
    """A variant's pass rate in each run that has one, apart from reruns of a few chosen cases."""
    found: list[VariantSummary | None] = []
    for summary in runs:
        index = same_variant(info, [variant.info for variant in summary.variants])
        found.append(None if index is None else summary.variants[index])
    most = max((variant.info.n_cases for variant in found if variant), default=0)
    points: list[Json | None] = []
    for summary, variant in zip(runs, found, strict=True):
        if variant is None or variant.pass_rate is None or _is_rerun(variant.info, most):
            points.append(None)
            continue
        row = tables.variant_row(variant)
        text = f"{row['Pass rate']}, errors: {row['Errors']}"
        is_whole = summary.run.state == "finished" and variant.scored_cases == variant.cases.total
        points.append({"rate": variant.pass_rate, "text": text, "whole": is_whole})
    return points


def _is_rerun(info: VariantInfo, all_cases: int) -> bool:
    return bool(info.failed_in or info.settings.get("cases")) and info.n_cases < all_cases


def comparison_overview(
    result: Comparisons, preferences: Sequence[PreferenceSummary] = (), *, gate: bool = False
) -> Json:
    """All that a comparison's page shows but its changed cases."""
    limit = max(_ROWS, len(result.pairs))
    before, after = result.before.name, result.after.name
    return {
        "title": f"Variants of {after}" if before == after else f"From {before} to {after}",
        "blocks": list(
            changes.comparison_blocks(result, limit, preferences, gate=gate, with_cases=False)
        ),
    }


class ChangedCase(NamedTuple):
    """A case that is `broken` or `fixed`."""

    kind: str
    pair: Comparison
    entries: tuple[Entry, Entry]

    def data(self) -> Json:
        infos = self.pair.before, self.pair.after
        sides = zip(infos, self.entries, strict=True)
        return cells.row(self.entries[1].case) | {
            "kind": self.kind,
            "variants": [info.name for info in infos],
            "sides": [cells.cell(info, entry) for info, entry in sides],
        }


class ChangedCases:
    """The broken cases of every pair of variants, and then the fixed ones, read when needed."""

    def __init__(self, result: Comparisons) -> None:
        self._groups = [("broken", pair, pair.broken) for pair in result.pairs]
        self._groups += [("fixed", pair, pair.fixed) for pair in result.pairs]
        self.broken = sum(len(pair.broken) for pair in result.pairs)

    def __len__(self) -> int:
        return sum(len(cases) for _, _, cases in self._groups)

    def __iter__(self) -> Iterator[ChangedCase]:
        for kind, pair, cases in self._groups:
            yield from (ChangedCase(kind, pair, entries) for entries in cases)

    def __getitem__(self, index: int) -> ChangedCase:
        for kind, pair, cases in self._groups:
            if index < len(cases):
                return ChangedCase(kind, pair, cases[index])
            index -= len(cases)
        raise IndexError(index)
