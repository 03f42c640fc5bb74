"""A project's runs as the routes read them, with what is slow to work out kept at hand."""

import functools
from pathlib import Path
from typing import Annotated, Any

import msgspec

from llmeval.analysis import tally
from llmeval.analysis.summary import Summary
from llmeval.core.errors import ConfigError
from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.reports.grid import Grid, build_grid
from llmeval.store import Store
from llmeval.store.browsing import data_version, runs_deleted
from llmeval.web.jobs import Jobs, Outcome
from llmeval.web.server import Route

Count = Annotated[int, msgspec.Meta(ge=0, le=2**31)]

_GRID = "grid-1"  # raise the number whenever a grid's fields or their meaning change


class Library:
    """`store` is for the event loop's thread. Work in the background opens its own."""

    def __init__(self, store: Store) -> None:
        assert store.root
        self.store, self.root = store, Path(store.root)
        self._summaries = Jobs[Summary](self.root, "Counting the tries", keep=100)
        self._grids = Jobs[Grid](self.root, "Sorting the cases, which is done only once", keep=3)

    def stamp(self, *runs: RunInfo) -> object:
        """A value that changes whenever the results of one of these runs may have."""
        is_settled = all(run.state == "finished" for run in runs)
        return runs, None if is_settled else data_version(self.store)

    def despite_deletion(self, route: Route) -> Route:
        """The route, which starts over if it fails while a run is deleted between its reads."""

        @functools.wraps(route)
        async def answer(call: Any) -> Any:
            while True:
                before = runs_deleted(self.store)
                try:
                    return await route(call)
                except Exception:
                    if runs_deleted(self.store) == before:
                        raise

        return answer

    async def summary(self, run: RunInfo) -> Outcome[Summary]:
        if self.store.summary(run.id, tally.KIND):
            return Outcome(tally.summarize(self.store, run), is_current=True)
        work = functools.partial(tally.summarize, run=run)
        return await self._summaries.get(run.id, self.stamp(run), work)

    async def grid(self, run: RunInfo) -> Outcome[Grid]:
        work = functools.partial(_kept_grid, run=run)
        return await self._grids.get(run.id, self.stamp(run), work)

    def variant(self, run: RunInfo, number: int) -> VariantInfo:
        """A variant by its place in the sweep, from 1."""
        variants = self.store.variants(run.id)
        if not 1 <= number <= len(variants):
            raise ConfigError(f"Run {run.id} has no variant {number}.")
        return variants[number - 1]


def _kept_grid(store: Store, run: RunInfo) -> Grid:
    if kept := store.summary(run.id, _GRID):
        return msgspec.json.decode(kept, type=Grid)
    grid = build_grid(store, store.variants(run.id))
    store.keep_summary(run, _GRID, msgspec.json.encode(grid).decode())
    return grid
