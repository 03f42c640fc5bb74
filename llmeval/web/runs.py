"""The routes for the list of runs, and for the top of one run's page."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from llmeval.analysis.summary import Summary
from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.core.variant_names import named
from llmeval.reports import outline, overview, tables, wording
from llmeval.reports.cells import Json
from llmeval.store.browsing import data_version
from llmeval.web.jobs import NotReady
from llmeval.web.library import Count, Library
from llmeval.web.server import Call, Route


class PageCall(Call):
    page: Count = 0


class RunCall(Call):
    run: Count


class RunRoutes:
    """An answer with `again` is not the last word: the page asks for it again shortly."""

    def __init__(self, library: Library, home: str) -> None:
        self._library, self._store, self._home = library, library.store, home

    def routes(self) -> dict[str, Route]:
        return {"pulse": self.pulse, "runs": self.runs, "run": self.run, "sides": self.sides}

    async def pulse(self, call: Call) -> Json:
        """Cheap enough to ask for every second. It changes whenever any page may have."""
        runs = self._store.runs()
        return {
            "project": self._library.root.resolve().name,
            "home": self._home,
            "latest": next((run.id for run in _by_relevance(runs)), None),
            "running": [run.id for run in runs if run.state == "running"],
            "version": data_version(self._store),
        }

    async def _summaries(self, runs: Sequence[RunInfo]) -> tuple[dict[int, Summary], bool]:
        """The summaries that are ready, and whether all are, and up to date."""

        async def one(run: RunInfo) -> tuple[Summary | None, bool]:
            try:
                return await self._library.summary(run)
            except NotReady:
                return None, False

        found = await asyncio.gather(*map(one, runs))
        ready = {summary.run.id: summary for summary, _ in found if summary}
        return ready, all(is_current for _, is_current in found)

    async def runs(self, call: PageCall) -> Json:
        every, size = self._store.runs()[::-1], overview.HISTORY
        runs = every[call.page * size : (call.page + 1) * size]
        ready, is_current = await self._summaries(runs)
        history = sorted(ready.values(), key=lambda summary: summary.run.id)
        earlier = {run.id: before.id for run, before in pairwise(every)}
        return {
            "total": len(every),
            "size": size,
            "rows": [
                _row(run, ready.get(run.id)) | {"before": earlier.get(run.id)} for run in runs
            ],
            "runs": [summary.run.id for summary in history],
            "trends": _trends(history),
            "again": not is_current,
        }

    async def run(self, call: RunCall) -> Json:
        run = self._store.run(call.run)
        runs = [each for each in self._store.runs() if each.id <= run.id][-overview.HISTORY :]
        ready, is_current = await self._summaries(runs)
        if run.id not in ready:
            raise NotReady("Counting the tries")
        found = overview.run_overview(self._store, ready[run.id], list(ready.values()))
        for variant in found["variants"]:
            words = variant["rerun"]
            variant["rerun"] = words and wording.command(words, self._store.root).partition(" ")[2]
        return found | {"again": not is_current}

    async def sides(self, call: Call) -> Json:
        """Every run with its variants, to choose what to compare."""
        runs = [
            {
                "id": run.id,
                "title": outline.title(run),
                "variants": [v.name for v in self._store.variants(run.id)],
            }
            for run in _by_relevance(self._store.runs())
        ]
        return {"runs": runs}


def _by_relevance(runs: Sequence[RunInfo]) -> list[RunInfo]:
    """The latest first, but imported runs and optimizations last, as commands choose a default."""
    return sorted(runs, key=lambda run: (bool(run.imported), run.origin == "optimize", -run.id))


def _row(run: RunInfo, summary: Summary | None) -> Json:
    row = {"id": run.id, "started": wording.moment(run.started), "state": run.state}
    if summary is None:
        return row | {"what": " ".join(run.overrides)}
    table = tables.run_table([summary])
    texts = dict(zip(table.columns, table.rows[0], strict=True))
    counts = [variant.cases for variant in summary.variants if variant.gating]
    cost = wording.spend(summary.subject_cost)
    tone = summary.verdict
    if run.origin == "race":
        tone = "pass" if run.winner else "inconclusive"
    is_plain = run.origin == "run" and not (run.continues or run.name or run.imported)
    return row | {
        "verdict": tone,
        "word": texts["Verdict"],
        "what": (" ".join(run.overrides) if is_plain else "") or texts["What"],
        "commit": texts.get("Commit", "") if run.commit else "",
        "cases": texts["Cases"],
        "counts": [
            sum(getattr(c, n) for c in counts) for n in ("passed", "failed", "inconclusive")
        ],
        "cost": cost if summary.subject_cost.total is not None else f"cost {cost}",
        "progress": overview.progress(summary),
    }


def _trends(history: Sequence[Summary]) -> list[Json]:
    """The pass rate over time of the variants that ran last.

    Those that ran more than once come first, so that one wide sweep cannot crowd out every line.
    """
    runs_with = Counter(variant.info.label for summary in history for variant in summary.variants)
    candidates = [v.info for each in reversed(history) for v in each.variants[: overview.TRENDS]]
    drawn: list[VariantInfo] = []
    for info in sorted(candidates, key=lambda each: runs_with[each.label] == 1):
        if len(drawn) < overview.TRENDS and overview.same_variant(info, drawn) is None:
            drawn.append(info)
    # A variant's own name tells it apart only within its run.
    return [{"name": info.name, "history": overview.trend(info, history)} for info in named(drawn)]
