"""Reports as one HTML file, which holds all of its data. The scripts in assets/ draw it."""

from collections.abc import Iterable, Iterator, Sequence

from llmeval.analysis.compare import Comparisons
from llmeval.analysis.preference import PreferenceSummary
from llmeval.analysis.summary import Summary
from llmeval.core.errors import ConfigError, plural
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Case
from llmeval.reports import cells, outline, overview, rerun
from llmeval.reports.blocks import Block, Heading, Note
from llmeval.reports.cells import Json
from llmeval.reports.grid import build_grid, members, unpacked
from llmeval.reports.page import page
from llmeval.store import Store
from llmeval.store.texts import Packer

MAX_TRIES = 250_000
_SCRIPT = "reports/assets/file.js"


class _SharedTexts:
    """Keeps each long text of a page once, in the way that the store does."""

    def __init__(self) -> None:
        self.texts: dict[str, str] = {}
        self._packers: dict[int, Packer] = {}

    def pack(self, data: Json, variant: VariantInfo, case: Case) -> Json:
        if id(variant) not in self._packers:
            self._packers[id(variant)] = Packer(variant.template, variant.settings.get("vars", {}))
        packer = self._packers[id(variant)]
        packed: Json = packer.pack(data, case.input)
        self.texts |= packer.take_new()
        return packed


def blocks_page(blocks: Iterable[Block]) -> Iterator[str]:
    """Any blocks as a page, which takes its title from the first heading."""
    listed = list(blocks)
    title = next((block.text for block in listed if isinstance(block, Heading)), "Report")
    yield page({"kind": "blocks", "title": title, "blocks": listed}, _SCRIPT)


def report_page(store: Store, summary: Summary, history: Sequence[Summary]) -> Iterator[str]:
    """One run with all of its tries, and its place in `history`."""
    size = sum(v.info.n_cases * v.info.rule.total for v in summary.variants)
    if size > MAX_TRIES:
        raise ConfigError(
            f"Run {summary.run.id} has {size:,} tries, and a file holds up to {MAX_TRIES:,}. "
            'Browse it with "llmeval view", or use "--format md" for the summary.'
        )
    earlier = [each for each in history if each.run.id <= summary.run.id][-overview.HISTORY :]
    run = overview.run_overview(store, summary, earlier)
    run["blocks"] += outline.history_blocks(history, overview.HISTORY)
    if len(history) > 1:
        run["blocks"].append(outline.overall(history, summary))
    variants = [variant.info for variant in summary.variants]
    return iter([page({"kind": "run", "run": run, **_cases(store, variants)}, _SCRIPT)])


def _cases(store: Store, variants: Sequence[VariantInfo]) -> Json:
    grid, shared = build_grid(store, variants), _SharedTexts()
    rows: dict[int, Json] = {}
    for number, variant in enumerate(variants, 1):
        places = grid.of(number)
        row_at = {places.position(row): row for row in memoryview(places.rows).cast("I")}
        for entry in store.entries(variant):
            case = entry.case
            if (row := row_at[case.position]) not in rows:
                rows[row] = shared.pack(cells.row(case), variant, case)
                rows[row] |= {"rerun": rerun.case_word(case), "cells": {}}
            rows[row]["cells"][number] = shared.pack(cells.cell(variant, entry), variant, case)

    def listed(sets: dict[str, bytes]) -> dict[str, list[int]]:
        return {name: list(members(unpacked(packed))) for name, packed in sets.items()}

    return {
        "rows": [rows[row] for row in range(grid.size)],
        "filters": {number: listed(sets) for number, sets in grid.filters.items()},
        "tags": list(listed(grid.tags).items()),
        "texts": shared.texts,
    }


def comparison_page(
    result: Comparisons, preferences: Sequence[PreferenceSummary] = (), *, gate: bool = False
) -> Iterator[str]:
    """A comparison with each of its broken and fixed cases, whole."""
    data, shared = overview.comparison_overview(result, preferences, gate=gate), _SharedTexts()
    rows, tries = list[Json](), 0
    for changed in overview.ChangedCases(result):
        tries += sum(len(entry.tries) for entry in changed.entries)
        if tries > MAX_TRIES:
            cases = plural(len(rows), "changed case")
            text = f'This file has the first {cases}. "llmeval view" has all.'
            data["blocks"].append(Note(text, "inconclusive"))
            break
        row = changed.data()
        sides = zip(row.pop("sides"), (changed.pair.before, changed.pair.after), strict=True)
        case = changed.entries[1].case
        packed = [shared.pack(side, variant, case) for side, variant in sides]
        rows.append(shared.pack(row, changed.pair.after, case) | {"sides": packed})
    yield page({"kind": "comparison", **data, "rows": rows, "texts": shared.texts}, _SCRIPT)
