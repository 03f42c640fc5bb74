"""The routes for comparing two runs, or two variants."""

import bisect
from array import array
from collections.abc import Sequence
from typing import NamedTuple

from llmeval.analysis.compare import compare
from llmeval.analysis.pairing import Side
from llmeval.core.runs import RunInfo
from llmeval.reports import cells, overview
from llmeval.reports.cells import Json
from llmeval.store import Store
from llmeval.web.jobs import Jobs, Outcome
from llmeval.web.library import Count, Library
from llmeval.web.server import Call, Route

PAGE = 20


class SidesCall(Call):
    """A side is a run, and a variant's number or 0 for all. A page cannot name a file."""

    before: tuple[Count, Count]
    after: tuple[Count, Count]


class ChangesCall(SidesCall):
    show: str = "all"
    words: str = ""
    page: Count = 0


class _Compared(NamedTuple):
    overview: Json
    changed: overview.ChangedCases


class ComparisonRoutes:
    """A comparison is worked out once, and its changed cases are sent a page at a time."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._results = Jobs[_Compared](library.root, "Comparing the cases", keep=2)
        self._searches = Jobs[Sequence[int]](library.root, "Searching", keep=2)

    def routes(self) -> dict[str, Route]:
        return {"comparison": self.comparison, "changes": self.changes}

    async def _compared(self, call: SidesCall) -> Outcome[_Compared]:
        library = self._library
        sides = [(library.store.run(run), number) for run, number in (call.before, call.after)]
        chosen = [[library.variant(run, number)] if number else None for run, number in sides]
        runs: list[RunInfo] = [run for run, _ in sides]

        def work(store: Store) -> _Compared:
            before, after = (
                Side(f"run {run.id}", run, variants or store.variants(run.id), store.entries)
                for run, variants in zip(runs, chosen, strict=True)
            )
            result = compare(before, after)
            return _Compared(overview.comparison_overview(result), overview.ChangedCases(result))

        key = call.before, call.after
        return await self._results.get(key, library.stamp(*runs), work)

    async def comparison(self, call: SidesCall) -> Json:
        compared, is_current = await self._compared(call)
        return compared.overview | {"again": not is_current}

    async def changes(self, call: ChangesCall) -> Json:
        compared, is_current = await self._compared(call)
        changed = compared.changed
        found: Sequence[int] = range(len(changed))
        if words := call.words.lower().split():

            def search(_: Store) -> Sequence[int]:
                hits = (n for n, each in enumerate(changed) if cells.mentions(each.entries, words))
                return array("I", hits)

            # Places in an earlier result mean nothing in this one, so each has its own searches.
            found = (await self._searches.get((changed, *words), None, search)).value
        split = bisect.bisect_left(found, changed.broken)
        kinds = {"all": found, "broken": found[:split], "fixed": found[split:]}
        shown = kinds.get(call.show, ())
        page = min(call.page, max(0, len(shown) - 1) // PAGE)
        return {
            "rows": [changed[index].data() for index in shown[page * PAGE : (page + 1) * PAGE]],
            "total": len(shown),
            "page": page,
            "size": PAGE,
            "counts": {kind: len(indexes) for kind, indexes in kinds.items()},
            "again": not is_current,
        }
