"""The routes for a run's grid of cases, and for one case across variants and across runs."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice

from llmeval.analysis.entries import identity
from llmeval.core.errors import ConfigError
from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.core.types import Case, Entry
from llmeval.reports import cells, overview, rerun, wording
from llmeval.reports.cells import Json
from llmeval.reports.grid import EVERY_VARIANT, Grid, members, row_set, unpacked
from llmeval.store import Store
from llmeval.store.browsing import position_of
from llmeval.web.jobs import Jobs
from llmeval.web.library import Count, Library
from llmeval.web.server import Call, Route

PAGE = 50
SLICE = 0.12  # seconds that one request spends on a search, which the next one goes on with
_MOST_CELLS = 40  # in a row
_BATCH = 200  # tries that a search reads between looks at the clock


class GridCall(Call):
    run: Count
    show: str = "all"
    tag: str = ""
    variant: Count = EVERY_VARIANT
    words: str = ""
    page: Count = 0


class CaseCall(Call):
    run: Count
    variant: Count
    position: Count


class _Search:
    """How far a search has come, and the rows that it has found."""

    def __init__(self, grid: Grid, variant: int, words: list[str]) -> None:
        self.grid, self.variant, self.words = grid, variant, words
        self.searched = self.found = 0


class CaseRoutes:
    """Each answer reads only the cases that it shows."""

    def __init__(self, library: Library) -> None:
        self._library, self._store = library, library.store
        self._searches: list[_Search] = []
        self._histories = Jobs[list[Json]](library.root, "Looking through the other runs", keep=8)

    def routes(self) -> dict[str, Route]:
        return {"cases": self.cases, "case": self.case, "case/history": self.history}

    async def _open(self, number: int) -> tuple[Grid, list[VariantInfo], bool]:
        run = self._store.run(number)
        grid, is_current = await self._library.grid(run)
        # A run that is going on may have gained variants since.
        return grid, self._store.variants(run.id)[: len(grid.places_of)], is_current

    def _entries(
        self,
        grid: Grid,
        variants: Sequence[VariantInfo],
        only: int,
        rows: Sequence[int],
        *,
        most: int | None = None,
        messages: bool = False,
    ) -> dict[int, dict[int, Entry]]:
        """By row, then by variant's number: the entries of one variant, or of up to `most`."""
        found: dict[int, dict[int, Entry]] = {row: {} for row in rows}
        for number in [only] if only else range(1, len(variants) + 1):
            places = grid.of(number)
            wanted = (row for row in rows if most is None or len(found[row]) < most)
            row_at = {at: row for row in wanted if (at := places.position(row)) is not None}
            if row_at:
                for entry in self._store.entries(variants[number - 1], row_at, messages=messages):
                    found[row_at[entry.case.position]][number] = entry
        return found

    def _search(self, grid: Grid, variants: Sequence[VariantInfo], call: GridCall) -> _Search:
        wanted = call.variant, call.words.lower().split()
        known = (s for s in self._searches if s.grid is grid and (s.variant, s.words) == wanted)
        if (search := next(known, None)) is None:
            self._searches = [search := _Search(grid, *wanted), *self._searches[:3]]
        tries = sum(variant.n_cases * variant.rule.total for variant in variants)
        step = max(1, _BATCH * grid.size // max(1, tries))
        deadline, hits = time.monotonic() + SLICE, []
        while search.searched < grid.size and time.monotonic() < deadline:
            rows = range(search.searched, min(grid.size, search.searched + step))
            entries = self._entries(grid, variants, call.variant, rows, messages=True)
            hits += [row for row in rows if cells.mentions([*entries[row].values()], search.words)]
            search.searched = rows.stop
        search.found |= row_set(hits, grid.size)
        return search

    async def cases(self, call: GridCall) -> Json:
        grid, variants, is_current = await self._open(call.run)
        if call.variant > len(variants):
            raise ConfigError(f"Run {call.run} has no variant {call.variant}.")
        filters, searched = grid.filters[call.variant], 1.0
        scope = unpacked(filters.get("all"))
        if call.tag:
            scope &= unpacked(grid.tags.get(call.tag))
        if call.words.split() and grid.size:
            search = self._search(grid, variants, call)
            scope, searched = scope & search.found, search.searched / grid.size
        shown = scope & unpacked(filters.get(call.show))
        page = min(call.page, max(0, shown.bit_count() - 1) // PAGE)
        rows = list(islice(members(shown, page * PAGE), PAGE))
        entries = self._entries(grid, variants, call.variant, rows, most=_MOST_CELLS)
        return {
            "rows": [_row(grid, variants, row, entries[row], call.variant) for row in rows],
            "total": shown.bit_count(),
            "page": page,
            "size": PAGE,
            "counts": {
                name: (scope & unpacked(each)).bit_count() for name, each in filters.items()
            },
            "tags": list(grid.tags),
            "searched": searched,
            "again": searched < 1 or not is_current,
        }

    def _entry(self, call: CaseCall) -> tuple[RunInfo, VariantInfo, Entry]:
        run = self._store.run(call.run)
        variant = self._library.variant(run, call.variant)
        for entry in list(self._store.entries(variant, [call.position])):
            return run, variant, entry
        raise ConfigError(f"Run {run.id} has no such case.")

    async def case(self, call: CaseCall) -> Json:
        """A row in which one cell is whole."""
        _, variant, entry = self._entry(call)
        grid, variants, is_current = await self._open(call.run)
        others: dict[int, Json] = {}
        row = grid.of(call.variant).row(call.position) if call.variant <= len(variants) else None
        if row is not None:
            entries = self._entries(grid, variants, EVERY_VARIANT, [row])[row]
            others = {n: cells.brief_cell(variants[n - 1], each) for n, each in entries.items()}
        return cells.row(entry.case) | {
            "rerun": rerun.case_word(entry.case),
            "cells": others | {call.variant: cells.cell(variant, entry)},
            "again": not is_current,
        }

    async def history(self, call: CaseCall) -> Json:
        """The same question under the same variant, in the runs around this one."""
        run, variant, entry = self._entry(call)
        nearest = sorted(self._store.runs(), key=lambda other: abs(other.id - run.id))
        runs = sorted(nearest[: overview.HISTORY], key=lambda other: -other.id)

        def work(store: Store) -> list[Json]:
            return list(_history(store, runs, variant, entry.case))

        key = variant.id, call.position
        rows, is_current = await self._histories.get(key, self._library.stamp(*runs), work)
        return {"rows": rows, "again": not is_current}


def _row(
    grid: Grid, variants: Sequence[VariantInfo], row: int, entries: dict[int, Entry], only: int
) -> Json:
    more = 0
    if not only and len(entries) == _MOST_CELLS:
        has_row = [places.position(row) is not None for places in grid.places]
        more = sum(has_row[index] for index in grid.places_of) - _MOST_CELLS
    return cells.brief_row(next(iter(entries.values())).case) | {
        "cells": {n: cells.brief_cell(variants[n - 1], entry) for n, entry in entries.items()},
        "more": more,
    }


def _history(
    store: Store, runs: Sequence[RunInfo], variant: VariantInfo, case: Case
) -> Iterator[Json]:
    for run in runs:
        variants = store.variants(run.id)
        if (index := overview.same_variant(variant, variants)) is None:
            continue
        if (position := position_of(store, variants[index], case)) is None:
            continue
        for entry in store.entries(variants[index], [position], messages=False):
            is_same = identity(entry.case) == identity(case)
            yield cells.brief_cell(variants[index], entry) | {
                "run": run.id,
                "variant": index + 1,
                "note": wording.moment(run.started) if is_same else "expects something else",
            }
