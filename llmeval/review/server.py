"""Serves the review page to one person on this machine.

The page itself holds no data. Each call for data needs a token, which reaches the browser in the
fragment of a link inside a private file: a command line is public, and a cookie goes to any port.
"""

import asyncio
import contextlib
import html
import secrets
import socket
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from llmeval.core.errors import ConfigError, LlmevalError, ModelError
from llmeval.core.jsontext import as_text, dumps
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Message
from llmeval.models.requests import data_url, read_image
from llmeval.reports.page import asset, page
from llmeval.review.items import Item
from llmeval.review.queue import Queue
from llmeval.review.scales import ReviewScale
from llmeval.store.reviews import Review

LISTED = 30
_LINK = 'Open the link that "llmeval review" printed. Each start has a new one.'
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the rest of it is in the page
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Call(msgspec.Struct, forbid_unknown_fields=True):
    """A request from the page. The answer is the whole view of `key`, or else of the next reply."""

    key: str = ""
    reviewed: bool = False
    start: int = 0
    score: str = ""
    comment: str = ""
    suggested: float | None = None


class ReviewPage:
    """The web server behind the review page.

    `draft` asks the judge for an item's draft. When `blind`, the page is sent no name of a model or
    a variant.
    """

    def __init__(
        self, queue: Queue, draft: Callable[[Item], Awaitable[None]], *, blind: bool
    ) -> None:
        self._queue, self._draft, self._blind = queue, draft, blind
        self._token = secrets.token_urlsafe(32)
        self._host = ""
        self._rubrics = _rubrics(queue.review_set.variants)
        self._drafting = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def served(self, port: int = 0) -> AsyncIterator[tuple[str, Path]]:
        """Yields the page's secret link, and a private file that leads a browser to it."""
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise ConfigError(f'Cannot use port {port}: {error.strerror}. Omit "--port".') from None
        self._host = f"127.0.0.1:{listener.getsockname()[1]}"
        app = web.Application(middlewares=[self._guard])
        app.add_routes([web.get("/", _shell), web.post("/{action:view|save|suggest}", self._act)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        link = f"http://{self._host}/#{self._token}"
        try:
            await web.SockSite(runner, listener).start()
            with tempfile.TemporaryDirectory(prefix="llmeval-") as private:
                redirect = Path(private, "review.html")
                target = html.escape(link)
                redirect.write_text(f'<meta http-equiv="refresh" content="0;url={target}">')
                yield link, redirect
        finally:
            await runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        origin, headers = f"http://{self._host}", request.headers
        allowed = headers.get("Host") == self._host and headers.get("Origin", origin) == origin
        if request.path != "/":
            given = headers.get("Authorization", "").encode(errors="replace")
            allowed &= secrets.compare_digest(given, f"Bearer {self._token}".encode())
        try:
            response = await handler(request) if allowed else _refusal(403, _LINK)
        except (LlmevalError, msgspec.DecodeError, UnicodeDecodeError) as error:
            response = _refusal(400, str(error))
        response.headers.update(_HEADERS)
        return response

    async def _act(self, request: web.Request) -> web.Response:
        queue, action = self._queue, request.match_info["action"]
        call = msgspec.json.decode(await request.read(), type=Call)
        if (call.key or action != "view") and call.key not in queue.review_set.by_key:
            raise ConfigError("This run has no such reply. Reload the page.")
        item = queue.review_set.by_key[call.key][0] if call.key else None
        if item and action == "save":
            score = queue.scale.read(call.score, "The score")
            own = queue.done.get(item.key)  # if cases share the reply, correct the reviewed one
            item = queue.review_set.tries_of(own)[0] if own else item
            queue.save(item, score, call.comment.strip(), call.suggested)
            if not call.reviewed:  # on to the next, past any that were skipped
                later = islice(queue.order, queue.order.index(item.key), None)
                key = next((key for key in later if key not in queue.done), None)
                item = queue.review_set.by_key[key][0] if key else None
        elif item and action == "suggest":
            async with self._drafting:
                await self._draft(item)
        return web.json_response(text=dumps(self._view(item, call)))

    def _view(self, item: Item | None, call: Call) -> dict[str, Any]:
        queue, replies = self._queue, self._queue.review_set.by_key
        done = [key for key in reversed(queue.done) if key in replies]
        keys = done if call.reviewed else [key for key in queue.order if key not in queue.done]
        place = min(max(call.start, 0), len(keys) - 1)
        if item and item.key in keys:
            place = keys.index(item.key)
        item = item or (replies[keys[place]][0] if keys else None)
        start = max(0, place) // LISTED * LISTED
        return {
            "reviewer": queue.reviewer,
            "run": queue.review_set.run and queue.review_set.run.id,
            "rubrics": self._rubrics,
            "scale": msgspec.structs.asdict(queue.scale),
            "done": len(done),
            "total": len(replies),
            "sample": [len(queue.sample & queue.done.keys()), len(queue.sample)],
            "place": place,
            "start": start,
            "size": len(keys),
            "list": [self._row(replies[key][0]) for key in keys[start : start + LISTED]],
            "item": item and self._item(item),
        }

    def _row(self, item: Item) -> dict[str, Any]:
        queue, mark = self._queue, None
        if review := queue.done.get(item.key):
            mark = _label(review)
        elif item.key in queue.sample:
            mark = "random sample"
        elif max(item.split, doubt := queue.doubt(item)) >= 0.4:
            mark = "unsure" if doubt > item.split else "judges differ"
        start = " ".join(queue.review_set.read(item)[0].reply[:200].split())[:80]
        return {"key": item.key, "case": item.case, "start": start, "mark": mark}

    def _item(self, item: Item) -> dict[str, Any]:
        queue = self._queue
        exchange, entry, _ = queue.review_set.read(item)
        expected = entry.case.expected
        tries = queue.review_set.by_key[item.key]
        entries = [
            r for r in queue.review_set.tables.entries(item.key) if r.reviewer == queue.reviewer
        ]
        done, sampled = item.key in queue.done, item.key in queue.sample
        suggestion = None if done else queue.suggestion(item)
        authors = {f"{each.variant.model} ({each.variant.label})" for each in tries}
        return {
            "key": item.key,
            "case": item.case,
            **dict(zip(("prompt", "reply"), exchange.shown, strict=True)),
            "expected": None if expected is msgspec.UNSET else as_text(expected),
            "images": list(_images(entry.messages, queue.review_set.store.root or Path())),
            "authors": None if self._blind else sorted(authors),
            "sampled": sampled,
            "suggestible": not (done or sampled or suggestion or queue.metric),
            "entries": [_entry(review) for review in reversed(entries)] if done else [],
            "suggestion": suggestion
            and {
                "score": suggestion.score,
                "label": queue.scale.label(suggestion.score),
                "comment": suggestion.comment,
                "judge": None if self._blind else suggestion.judge,
                "raw": queue.scale.label(round(suggestion.judge_score, 2)),
                "note": suggestion.note,
                "examples": [_entry(r) | {"reply": r.reply[:500]} for r in suggestion.examples],
            },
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
    named = {name: getattr(review, name) for name in ("case", "comment", "origin", "time")}
    return named | {"label": _label(review)}


def _refusal(status: int, text: str) -> web.Response:
    return web.json_response({"error": text}, status=status)


async def _shell(request: web.Request) -> web.Response:
    own = files("llmeval.review") / "assets"
    style, script = ((own / name).read_text("utf-8") for name in ("review.css", "review.js"))
    text = page(None, [asset("base.css"), style], [asset("base.js"), script], connect=True)
    return web.Response(text=text, content_type="text/html")
