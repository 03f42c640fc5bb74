"""The routes for reviewing a run's replies, and for agreement."""

import contextlib
import json
from collections.abc import Callable

from llmeval.core.errors import ConfigError
from llmeval.core.runs import RunInfo
from llmeval.reports.cells import Json
from llmeval.review import agreement, outline
from llmeval.review.exchanges import exchanges
from llmeval.review.items import Item, ReviewSet
from llmeval.store import Store
from llmeval.store.browsing import data_version
from llmeval.store.database import stored
from llmeval.store.reader import FOLDER
from llmeval.web.jobs import Jobs, NotReady
from llmeval.web.library import Count, Library
from llmeval.web.review_page import ReviewPage
from llmeval.web.server import Call, Route

_CHANGED = (
    "Nothing was changed: your review of this reply was saved or withdrawn elsewhere meanwhile. "
    "It is shown below, and your draft is kept."
)


class ViewCall(Call):
    """Asks for the reply `key`, or else the one at `start` in the pending or the reviewed."""

    run: Count
    key: str = ""
    reviewed: bool = False
    start: Count = 0


class ChangeCall(Call):
    """`latest` is the id of the review that the page showed, or 0 if it showed none."""

    run: Count
    key: str
    latest: int


class SaveCall(ChangeCall):
    """`scale` is the one that the page showed, and `suggested` the suggestion that was in view."""

    scale: str
    score: str = ""
    comment: str = ""
    suggested: float | None = None


class DraftCall(Call):
    run: Count
    key: str
    score: str
    comment: str
    scale: str
    suggested: float | None = None


class TryCall(Call):
    run: Count
    variant: Count
    position: Count
    number: Count


class AgreementCall(Call):
    run: Count
    pass_at: float | None = None


class _Unsaved:
    """What reviewers have typed and not saved, in a file so that it outlasts the server."""

    def __init__(self, library: Library) -> None:
        self._path = library.root / FOLDER / "unsaved-reviews.json"

    def _read(self) -> Json:
        try:
            return dict(json.loads(self._path.read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def get(self, page: ReviewPage, key: str) -> Json | None:
        return self._read().get(f"{key} {page.queue.reviewer}")

    def put(self, page: ReviewPage, key: str, form: Json | None) -> None:
        old = self._read()
        new = old | {f"{key} {page.queue.reviewer}": form}
        if (new := {slot: each for slot, each in new.items() if each}) != old:
            with contextlib.suppress(OSError):  # the page has the draft too
                (spare := self._path.with_suffix(".tmp")).write_text(
                    stored(new), "utf-8", "replace"
                )
                spare.replace(self._path)


class ReviewRoutes:
    """`open_page` reads a run's replies, which may take long. `ready` is one that it has read."""

    def __init__(
        self, library: Library, open_page: Callable[[RunInfo], ReviewPage], ready: ReviewPage | None
    ) -> None:
        self._library, self._open_page, self._ready = library, open_page, ready
        self._pages = Jobs[ReviewPage]("Reading the replies", keep=2)
        self._agreements = Jobs[Json]("Measuring agreement", keep=2)
        self._unsaved = _Unsaved(library)

    def routes(self) -> dict[str, Route]:
        names = "view", "save", "withdraw", "suggest", "cancel", "draft", "find"
        routes: dict[str, Route] = {f"review/{name}": getattr(self, name) for name in names}
        return routes | {"agreement": self.agreement}

    async def _page(self, number: int, key: str = "") -> ReviewPage:
        """A run that is going on is read again only when it ends, or for a reply that is new."""
        run, page = self._library.store.run(number), self._ready

        def fits(page: ReviewPage) -> bool:
            review_set = page.queue.review_set
            has_reply = key in review_set.by_key if key else bool(review_set.by_key)
            return review_set.run == run and (has_reply or run.state == "finished")

        if page is None or not fits(page):
            stamp = self._library.stamp(run)
            page, is_current = await self._pages.get(run.id, stamp, lambda: self._open_page(run))
            if not (is_current or fits(page)):
                raise NotReady("Reading the replies")
            self._ready = page
        page.catch_up()
        return page

    def _answer(
        self, page: ReviewPage, item: Item | None, reviewed: bool = False, start: int = 0
    ) -> Json:
        view = page.view(item, reviewed=reviewed, start=start)
        if view["item"]:
            view["item"]["draft"] = self._unsaved.get(page, view["item"]["key"])
        return view

    async def view(self, call: ViewCall) -> Json:
        page = await self._page(call.run, call.key)
        item = page.item(call.key) if call.key else None
        return self._answer(page, item, call.reviewed, call.start)

    async def save(self, call: SaveCall) -> Json:
        page = await self._page(call.run, call.key)
        item, queue = page.item(call.key), page.queue
        if call.scale != queue.scale.name:
            refusal = f"Nothing was saved: the scale is now {queue.scale.name}. Score it again."
            return self._answer(page, item) | {"refused": refusal}
        if call.latest != page.latest(item.key):
            return self._answer(page, item) | {"refused": _CHANGED}
        is_correction = item.key in queue.done
        page.save(item, call.score, call.comment.strip(), call.suggested)
        self._unsaved.put(page, item.key, None)
        return self._answer(page, item if is_correction else page.following(item))

    async def withdraw(self, call: ChangeCall) -> Json:
        page = await self._page(call.run, call.key)
        item = page.item(call.key)
        if call.latest != page.latest(item.key):
            return self._answer(page, item) | {"refused": _CHANGED}
        page.withdraw(item)
        self._unsaved.put(page, item.key, None)
        return self._answer(page, item)

    async def suggest(self, call: ViewCall) -> Json:
        page = await self._page(call.run, call.key)
        await page.suggest(item := page.item(call.key))
        return self._answer(page, item)

    async def cancel(self, call: ViewCall) -> Json:
        await (await self._page(call.run, call.key)).cancel()
        return await self.view(call)

    async def draft(self, call: DraftCall) -> Json:
        page = await self._page(call.run, call.key)
        form = {name: getattr(call, name) for name in ("score", "comment", "scale", "suggested")}
        key = page.item(call.key).key
        self._unsaved.put(page, key, form if call.score or call.comment else None)
        return {}

    async def find(self, call: TryCall) -> Json:
        """The key of a try's reply."""
        store = self._library.store
        variant = self._library.variant(store.run(call.run), call.variant)
        for entry in list(store.entries(variant, [call.position])):
            for attempt, exchange in exchanges(variant, entry):
                if attempt.number == call.number:
                    return {"key": exchange.key}
        raise ConfigError("That try has no reply to review.")

    async def agreement(self, call: AgreementCall) -> Json:
        library = self._library
        run = library.store.run(call.run)

        def work(store: Store) -> Json:
            try:
                found = agreement.agreement(ReviewSet(store, run), None, call.pass_at)
            except ConfigError as error:  # such as that nothing has been reviewed yet
                return {"blocks": [], "advice": str(error)}
            return {"blocks": list(outline.agreement_blocks(found))}

        stamp = run, data_version(library.store)
        key = run.id, call.pass_at
        found, is_current = await self._agreements.get(key, stamp, library.apart(work))
        return found | {"again": not is_current}
