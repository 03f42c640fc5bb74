"""Puts together the application that `llmeval view` and `llmeval review` serve."""

import asyncio
import getpass
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from llmeval.api.reviewing import Drafting
from llmeval.config import has_settings
from llmeval.core.errors import ConfigError, JudgeError, Notify
from llmeval.review.queue import Queue
from llmeval.review.replies import Replies
from llmeval.review.review_set import ReviewSet
from llmeval.store import Store
from llmeval.store.items import Item
from llmeval.web.cases import CaseRoutes
from llmeval.web.comparisons import ComparisonRoutes
from llmeval.web.library import Library
from llmeval.web.review_page import ReviewPage
from llmeval.web.reviews import ReviewRoutes
from llmeval.web.runs import RunRoutes
from llmeval.web.server import Server, listen


class Reviewing(NamedTuple):
    """Who reviews, and how. `overrides` change the settings of the judge that suggests."""

    reviewer: str | None = None
    scale: str | None = None
    metric: str | None = None
    overrides: Sequence[str] = ()
    blind: bool = True

    def page(self, review_set: ReviewSet, notify: Notify) -> ReviewPage:
        name = getpass.getuser() if self.reviewer is None else self.reviewer
        queue = Queue(review_set, name, self.scale, self.metric)
        return ReviewPage(queue, _JudgeDrafts(queue, self, notify), blind=self.blind)


class _JudgeDrafts(Drafting):
    def __init__(self, queue: Queue, reviewing: Reviewing, notify: Notify) -> None:
        super().__init__(queue, reviewing.overrides, notify)
        self._blind = reviewing.blind

    async def suggest(self, item: Item) -> None:
        try:
            failures = await self.draft([item])
        except ConfigError as error:
            failures = [str(error)]
        if failures and not self._queue.suggestion(item):
            self._notify(failures[-1])
            # The cause may name a model.
            hidden = "No suggestion came. The terminal says why."
            raise JudgeError(hidden if self._blind else failures[-1])


async def serve(
    root: Path,
    reviewing: Reviewing,
    *,
    run: str | None,
    page: ReviewPage | None,
    port: int,
    ready: Callable[[str, Path], object],
    notify: Notify,
) -> None:
    """Serve until cancelled. `ready` gets the link, and a private file that opens it.

    The application opens at the queue of `page`, or else at `run`, or else at the list of runs.
    """

    def open_page(replies: Replies) -> ReviewPage:
        return reviewing.page(ReviewSet(Store(root), replies.run, replies), notify)

    # Each row that a page reads lets a background thread have Python's lock, by default for 5 ms.
    sys.setswitchinterval(0.0002)
    with Store(root, create=has_settings(root)) as store:
        home = f"/runs/{store.run(run).id}" if run else "/runs"
        if page and page.queue.review_set.run:
            home = f"/review/{page.queue.review_set.run.id}"
        library = Library(store)
        routes = {
            **RunRoutes(library, home).routes(),
            **CaseRoutes(library).routes(),
            **ComparisonRoutes(library).routes(),
            **ReviewRoutes(library, open_page, page).routes(),
        }
        routes = {name: library.despite_deletion(route) for name, route in routes.items()}
        async with Server(routes).served(listen(root, port)) as (link, redirect_file):
            ready(link, redirect_file)
            await asyncio.Event().wait()
