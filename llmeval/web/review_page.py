"""One reviewer's queue as the review page shows it, and what the page can do to it."""

import asyncio
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec

from llmeval.core.errors import ConfigError, LlmevalError, ModelError
from llmeval.core.jsontext import as_text
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Message
from llmeval.models.requests import data_url, read_image
from llmeval.review.exchanges import passages
from llmeval.review.queue import Queue
from llmeval.review.scales import ReviewScale
from llmeval.store.browsing import data_version
from llmeval.store.items import Item
from llmeval.store.reviews import Review
from llmeval.web.jobs import PATIENCE

LISTED = 30


class DraftSource(Protocol):
    """Asks a judge for suggestions."""

    @property
    def paid(self) -> tuple[int, float | None]:
        """The number of calls so far, and their cost."""

    async def suggest(self, item: Item) -> None:
        """Draft all that a suggestion for this item needs, or raise an LlmevalError."""


class _Drafting(NamedTuple):
    """The judge's work on one reply's suggestion."""

    key: str
    task: asyncio.Task[None]
    calls_before: int


class ReviewPage:
    """When `blind`, nothing that it returns has the name of a model or a variant.

    A suggestion is sent only once it has been asked for, so that a score given without it is the
    reviewer's own.
    """

    def __init__(self, queue: Queue, source: DraftSource, *, blind: bool) -> None:
        self.queue, self._source, self._blind = queue, source, blind
        self._rubrics = _rubrics(queue.review_set.replies.variants)
        self._version = data_version(queue.review_set.store)
        self._asked_for: set[str] = set()
        self._drafting: _Drafting | None = None
        self._failures: dict[str, str] = {}

    def catch_up(self) -> None:
        """Take in what other processes have stored or withdrawn."""
        if (version := data_version(self.queue.review_set.store)) != self._version:
            self._version = version
            self.queue.review_set.reload()
            self.queue.refresh()

    def item(self, key: str) -> Item:
        """The try that stands for a reply. If cases share the reply, the one that was reviewed."""
        review_set, own = self.queue.review_set, self._own(key)
        first = review_set.replies[key]
        return next(review_set.tries_of(own[-1])) if own else first

    def _own(self, key: str) -> list[Review]:
        return self.queue.review_set.reviews(self.queue.reviewer, key)

    def latest(self, key: str) -> int:
        """The id of the reviewer's review of a reply, or 0. A change must say which it saw."""
        return max((review.id for review in self._own(key)), default=0)

    def save(self, item: Item, score: str, comment: str, suggested: float | None) -> None:
        """Store a review. With no `score`, only the comment of the earlier review changes."""
        queue, review_set = self.queue, self.queue.review_set
        if score or not (old := queue.done.get(item.key)):
            queue.save(item, queue.scale.read(score, "The score"), comment, suggested)
            return
        new = review_set.review(item, old.reviewer, old.score, old.scale, comment, old.origin)
        review_set.tables.add([new], [old.id])
        queue.refresh()

    def withdraw(self, item: Item) -> None:
        review_set = self.queue.review_set
        review_set.tables.withdraw([review.id for review in self._own(item.key)])
        review_set.reload()
        self.queue.refresh()

    def following(self, item: Item) -> Item | None:
        """The next pending reply, past any that were skipped."""
        later = self.queue.pending(self.queue.pending_before(item.key))
        return next((self.item(each.key) for each in later), None)

    async def suggest(self, item: Item) -> None:
        """Show a reply's suggestion, or start on one. A slow judge goes on in the background."""
        self._asked_for.add(item.key)
        self._failures.pop(item.key, None)
        if self.queue.suggestion(item) or self.queue.metric or item.key in self.queue.sample:
            return
        if self._drafting and self._drafting.key != item.key:
            raise ConfigError("The judge is still working on another reply. Wait, or cancel that.")
        if not self._drafting:
            calls = self._source.paid[0]
            self._drafting = _Drafting(item.key, asyncio.create_task(self._draft(item)), calls)
        await asyncio.wait([self._drafting.task], timeout=PATIENCE)

    async def _draft(self, item: Item) -> None:
        try:
            await self._source.suggest(item)
        except LlmevalError as error:
            self._failures[item.key] = str(error)
        finally:
            self._drafting = None

    async def cancel(self) -> None:
        """Stop asking the judge. The drafts that have come are kept."""
        if self._drafting:
            key, task, _ = self._drafting
            self._asked_for.discard(key)
            task.cancel()
            await asyncio.wait([task], timeout=1)

    def view(self, item: Item | None, *, reviewed: bool, start: int) -> dict[str, Any]:
        """The page with `item`, or else with the reply at `start` in the pending or reviewed."""
        queue, done = self.queue, self.queue.reviewed()
        if item:
            reviewed = item.key in queue.done
            start = done.index(item.key) if reviewed else queue.pending_before(item.key)
        size = len(done) if reviewed else queue.size - len(done)
        place = min(start, size - 1)
        start = max(0, place) // LISTED * LISTED
        keys = done[start:] if reviewed else (each.key for each in queue.pending(start))
        listed = [self.item(key) for key in islice(keys, LISTED)]
        item = item or (listed[place - start] if listed else None)
        return {
            "reviewer": queue.reviewer,
            "run": queue.review_set.run and queue.review_set.run.id,
            "rubrics": self._rubrics,
            "scale": msgspec.structs.asdict(queue.scale) | {"name": queue.scale.name},
            "done": len(done),
            "total": queue.size,
            "sample": [len(queue.sample & queue.done.keys()), len(queue.sample)],
            "reviewed": reviewed,
            "place": place,
            "start": start,
            "size": size,
            "list": [self._row(each) for each in listed],
            "item": item and self._item(item),
            "drafting": self._progress(),
        }

    def _progress(self) -> dict[str, Any] | None:
        if not self._drafting:
            return None
        calls = self._source.paid[0] - self._drafting.calls_before
        return {"key": self._drafting.key, "calls": calls}

    def _row(self, item: Item) -> dict[str, Any]:
        queue, mark = self.queue, None
        if review := queue.done.get(item.key):
            mark = _label(review)
        elif item.key in queue.sample:
            mark = "random sample"
        elif max(item.split, doubt := queue.doubt(item)) >= 0.4:
            mark = "unsure" if doubt > item.split else "scores differ"
        start = " ".join(queue.review_set.read(item)[0].reply[:200].split())[:80]
        return {"key": item.key, "case": item.case, "start": start, "mark": mark}

    def _item(self, item: Item) -> dict[str, Any]:
        queue, review_set = self.queue, self.queue.review_set
        _, entry, attempt = review_set.read(item)
        *prompt, reply = passages(item.variant, entry, attempt)
        expected = entry.case.expected
        entries = [r for r in review_set.tables.entries(item.key) if r.reviewer == queue.reviewer]
        done, sampled = item.key in queue.done, item.key in queue.sample
        # A reply's own draft may come before those that calibrate it.
        is_drafting = self._drafting is not None and self._drafting.key == item.key
        suggestion = None if done or is_drafting else self._suggestion(item)
        shown = suggestion if item.key in self._asked_for else None
        authors = {f"{v.model} ({v.name})" for v in review_set.replies.index.authors(item.key)}
        return {
            "key": item.key,
            "case": item.case,
            "prompt": prompt,
            "reply": reply.text,
            "expected": None if expected is msgspec.UNSET else as_text(expected),
            "images": list(_images(entry.messages, review_set.store.root or Path())),
            "authors": None if self._blind else sorted(authors),
            "sampled": sampled,
            "latest": self.latest(item.key),
            "own": _entry(queue.done[item.key]) if done else None,
            "entries": [_entry(review) for review in reversed(entries)] if done else [],
            "source": f"the metric {queue.metric}" if queue.metric else "a model",
            "suggestible": not (done or sampled or shown or (queue.metric and not suggestion)),
            "ready": bool(suggestion),
            "suggestion": shown,
            "failure": self._failures.get(item.key),
        }

    def _suggestion(self, item: Item) -> dict[str, Any] | None:
        if (suggestion := self.queue.suggestion(item)) is None:
            return None
        scale = self.queue.scale
        return {
            "score": suggestion.score,
            "label": scale.label(suggestion.score),
            "comment": suggestion.comment,
            "judge": None if self._blind and not self.queue.metric else suggestion.judge,
            "raw": scale.label(round(suggestion.judge_score, 2)),
            "note": suggestion.note,
            "examples": [_entry(r) | {"reply": r.reply[:500]} for r in suggestion.examples],
        }


def _images(messages: list[Message], root: Path) -> Iterator[dict[str, str | None]]:
    """A prompt's images as the model was sent them. One that has changed since has no `url`."""
    for image in (image for message in messages for image in message.get("images", ())):
        try:
            yield {"file": image["file"], "url": data_url(read_image(image, root))}
        except ModelError:
            yield {"file": image["file"], "url": None}


def _rubrics(variants: Iterable[VariantInfo]) -> list[str]:
    """What the run's judges were asked, since a reviewer's scores are held against theirs."""
    metrics = (metric for info in variants for metric in info.metrics if isinstance(metric, dict))
    judges = (
        metric | j if isinstance(j := metric["judge"], dict) else metric | {"rubric": j}
        for metric in metrics
        if "judge" in metric
    )
    asked = (judge.get("rubric") or judge.get("criteria") for judge in judges)
    return list(dict.fromkeys(map(as_text, filter(None, asked))))


def _label(review: Review) -> str:
    return ReviewScale.parse(review.scale).label(review.score)


def _entry(review: Review) -> dict[str, Any]:
    named = {name: getattr(review, name) for name in ("case", "comment", "origin", "scale", "time")}
    return named | {"label": _label(review)}
