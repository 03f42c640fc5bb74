"""One reviewer's queue as the review page shows it, and what the page can do to it."""

import asyncio
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import msgspec

from llmeval.core.errors import ConfigError, LlmevalError, ModelError
from llmeval.core.jsontext import as_text
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Message
from llmeval.models.requests import data_url, read_image
from llmeval.review.exchanges import passages
from llmeval.review.items import Item
from llmeval.review.queue import Queue
from llmeval.review.scales import ReviewScale
from llmeval.store.browsing import data_version
from llmeval.store.reviews import Review

LISTED = 30


class DraftSource(Protocol):
    """Asks a judge for suggestions."""

    @property
    def paid(self) -> tuple[int, float | None]:
        """The number of calls so far, and their cost."""

    async def suggest(self, item: Item) -> None:
        """Draft all that a suggestion for this item needs, or raise an LlmevalError."""


class ReviewPage:
    """When `blind`, nothing that it returns has the name of a model or a variant.

    A suggestion is sent only once it has been asked for, so that a score given without it is the
    reviewer's own.
    """

    def __init__(self, queue: Queue, source: DraftSource, *, blind: bool) -> None:
        self.queue, self._source, self._blind = queue, source, blind
        self._rubrics = _rubrics(queue.review_set.variants)
        self._version = data_version(queue.review_set.store)
        self._asked_for: set[str] = set()
        self._drafting: tuple[str, asyncio.Task[None], int] | None = None
        self._failures: dict[str, str] = {}

    def catch_up(self) -> None:
        """Take in what other processes have stored or withdrawn."""
        if (version := data_version(self.queue.review_set.store)) != self._version:
            self._version = version
            self.queue.review_set.reload()
            self.queue.refresh()

    def item(self, key: str) -> Item:
        """The try that stands for a reply. If cases share the reply, the one that was reviewed."""
        review_set = self.queue.review_set
        if key not in review_set.by_key:
            raise ConfigError("This run has no such reply. Reload the page.")
        own = self._own(key)
        return (review_set.tries_of(own[-1]) if own else review_set.by_key[key])[0]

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
        queue = self.queue
        later = islice(queue.order, queue.order.index(item.key), None)
        return next((self.item(key) for key in later if key not in queue.done), None)

    async def suggest(self, item: Item) -> None:
        """Show a reply's suggestion, or start on one. A slow judge goes on in the background."""
        self._asked_for.add(item.key)
        self._failures.pop(item.key, None)
        if self.queue.suggestion(item) or self.queue.metric or item.key in self.queue.sample:
            return
        if self._drafting and self._drafting[0] != item.key:
            raise ConfigError("The judge is still working on another reply. Wait, or cancel that.")
        if not self._drafting:
            calls = self._source.paid[0]
            self._drafting = item.key, asyncio.create_task(self._draft(item)), calls
        await asyncio.wait([self._drafting[1]], timeout=0.2)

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
        queue, replies = self.queue, self.queue.review_set.by_key
        done = [key for key in reversed(queue.done) if key in replies]
        if item:
            reviewed = item.key in queue.done
        keys = done if reviewed else [key for key in queue.order if key not in queue.done]
        place = keys.index(item.key) if item else min(start, len(keys) - 1)
        item = item or (self.item(keys[place]) if keys else None)
        start = max(0, place) // LISTED * LISTED
        return {
            "reviewer": queue.reviewer,
            "run": queue.review_set.run and queue.review_set.run.id,
            "rubrics": self._rubrics,
            "scale": msgspec.structs.asdict(queue.scale) | {"name": queue.scale.name},
            "done": len(done),
            "total": len(replies),
            "sample": [len(queue.sample & queue.done.keys()), len(queue.sample)],
            "reviewed": reviewed,
            "place": place,
            "start": start,
            "size": len(keys),
            "list": [self._row(self.item(key)) for key in keys[start : start + LISTED]],
            "item": item and self._item(item),
            "drafting": self._drafting
            and {"key": self._drafting[0], "calls": self._source.paid[0] - self._drafting[2]},
        }

    def _row(self, item: Item) -> dict[str, Any]:
        queue, mark = self.queue, None
        if review := queue.done.get(item.key):
            mark = _label(review)
        elif item.key in queue.sample:
            mark = "random sample"
        elif max(item.split, doubt := queue.doubt(item)) >= 0.4:
            mark = "unsure" if doubt > item.split else "judges differ"
        start = " ".join(queue.review_set.read(item)[0].reply[:200].split())[:80]
        return {"key": item.key, "case": item.case, "start": start, "mark": mark}

    def _item(self, item: Item) -> dict[str, Any]:
        queue, review_set = self.queue, self.queue.review_set
        _, entry, attempt = review_set.read(item)
        *prompt, reply = passages(item.variant, entry, attempt)
        expected = entry.case.expected
        entries = [r for r in review_set.tables.entries(item.key) if r.reviewer == queue.reviewer]
        done, sampled = item.key in queue.done, item.key in queue.sample
        suggestion = None if done else self._suggestion(item)
        shown = suggestion if item.key in self._asked_for else None
        authors = {f"{t.variant.model} ({t.variant.name})" for t in review_set.by_key[item.key]}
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
