"""The routes for reviewing a run's replies, and for agreement."""

import json
from collections.abc import Callable

from llmeval.core.errors import ConfigError
from llmeval.core.runs import RunInfo
from llmeval.reports.cells import Json
from llmeval.review import agreement, outline
from llmeval.review.exchanges import exchanges
from llmeval.review.replies import Replies
from llmeval.review.review_set import ReviewSet
from llmeval.store import Store
from llmeval.store.browsing import data_version
from llmeval.store.database import stored
from llmeval.store.items import Item
from llmeval.store.reader import FOLDER
from llmeval.web.jobs import Jobs, NotReady, Outcome
from llmeval.web.library import Count, Library
from llmeval.web.review_page import ReviewPage
from llmeval.web.server import Call, Route

_ORDERING = "Putting the queue in order"
_CHANGED = (
    "Nothing was changed: your review of this reply was saved or withdrawn elsewhere meanwhile. "
    "It is shown below, and what you typed is kept."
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


class KeepCall(Call):
    """What the form for the reply `key` holds, before it is saved."""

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

    def put(self, page: ReviewPage, key: str, form: Json | None) -> bool:
        """Keep a form, or with None drop it. False if the file cannot be written."""
        old = self._read()
        new = old | {f"{key} {page.queue.reviewer}": form}
        if (new := {slot: each for slot, each in new.items() if each}) != old:
            spare = self._path.with_suffix(".tmp")
            try:
                spare.write_text(stored(new), "utf-8", "replace")
                spare.replace(self._path)
            except OSError:
                return False
        return True


class ReviewRoutes:
    """`open_page` puts a run's replies in order, which may take long. `ready` is such a page."""

    def __init__(
        self, library: Library, open_page: Callable[[Replies], ReviewPage], ready: ReviewPage | None
    ) -> None:
        self._library, self._open_page, self._ready = library, open_page, ready
        self._readings = Jobs[Replies](library.root, "Reading the replies", keep=2)
        self._pages = Jobs[ReviewPage](library.root, _ORDERING, keep=2)
        self._agreements = Jobs[Json](library.root, "Measuring agreement", keep=2)
        self._unsaved = _Unsaved(library)

    def routes(self) -> dict[str, Route]:
        names = "view", "save", "withdraw", "suggest", "cancel", "keep", "find"
        routes: dict[str, Route] = {f"review/{name}": getattr(self, name) for name in names}
        return routes | {"agreement": self.agreement}

    async def _replies(self, run: RunInfo) -> Outcome[Replies]:
        """A run's replies, which review and agreement share."""
        known = self._ready and self._ready.queue.review_set.replies
        if known and known.run == run and run.state == "finished":
            return Outcome(known, is_current=True)
        stamp = self._library.stamp(run)
        return await self._readings.get(run.id, stamp, lambda store: Replies(store, run))

    async def _page(self, number: int, key: str = "") -> ReviewPage:
        """A run that is going on is read again only when it ends, or for a reply that is new."""
        run, page = self._library.store.run(number), self._ready

        def will_do(replies: Replies) -> bool:
            has_reply = key in replies if key else bool(replies.counts)
            return replies.run == run and (has_reply or run.state == "finished")

        if page is None or not will_do(page.queue.review_set.replies):
            replies, is_current = await self._replies(run)
            if not (is_current or will_do(replies)):
                raise NotReady("Reading the new replies")
            page, is_current = await self._pages.get(
                run.id, replies, lambda _: self._open_page(replies)
            )
            if not (is_current or will_do(page.queue.review_set.replies)):
                raise NotReady(_ORDERING)
            self._ready = page
        page.catch_up()
        return page

    def _answer(
        self, page: ReviewPage, item: Item | None, reviewed: bool = False, start: int = 0
    ) -> Json:
        view = page.view(item, reviewed=reviewed, start=start)
        if view["item"]:
            view["item"]["unsaved"] = self._unsaved.get(page, view["item"]["key"])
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

    async def keep(self, call: KeepCall) -> Json:
        page = await self._page(call.run, call.key)
        form = {name: getattr(call, name) for name in ("score", "comment", "scale", "suggested")}
        key = page.item(call.key).key
        return {"kept": self._unsaved.put(page, key, form if call.score or call.comment else None)}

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
        replies, has_all_replies = await self._replies(run)

        def work(store: Store) -> Json:
            try:
                found = agreement.agreement(ReviewSet(store, run, replies), None, call.pass_at)
            except ConfigError as error:  # such as that nothing has been reviewed yet
                return {"blocks": [], "advice": str(error)}
            return {"blocks": list(outline.agreement_blocks(found, for_page=True))}

        stamp = replies, data_version(library.store)
        key = run.id, call.pass_at
        found, is_current = await self._agreements.get(key, stamp, work)
        return found | {"again": not (is_current and has_all_replies)}
