"""Serves the application to one person on this machine.

The page itself holds no data. Each call for data needs a token, which reaches the browser in the
fragment of a link inside a private file: a command line is public, and a cookie goes to any port.
"""

import contextlib
import html
import secrets
import socket
import tempfile
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from llmeval.core.errors import ConfigError, LlmevalError
from llmeval.core.jsontext import dumps
from llmeval.reports.page import STYLES, page
from llmeval.web.jobs import NotReady

Route = Callable[[Any], Awaitable[Any]]
"""Takes `call`, the request's JSON read as that parameter's type, and returns the answer's."""

_USUAL_PORTS = range(20_000, 30_000)  # below those that systems hand out to connections
_PORTS_TRIED = 10
_LINK = 'Open the link that "llmeval view" printed. Each start has a new one.'
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the rest of it is in the page
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Call(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """A request from the page."""


def listen(root: Path, port: int) -> socket.socket:
    """A socket on `port` of this machine, or with 0 on the one that the project usually gets.

    A browser keeps a page's storage by port, and that storage may hold an unsaved review.
    """
    usual = _USUAL_PORTS[zlib.crc32(bytes(root.resolve())) % len(_USUAL_PORTS)]
    for candidate in [] if port else range(usual, usual + _PORTS_TRIED):
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", candidate))
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise ConfigError(f'Cannot use port {port}: {error.strerror}. Omit "--port".') from None


class Server:
    """Answers a POST to `/api/NAME` with the route of that name."""

    def __init__(self, routes: Mapping[str, Route]) -> None:
        self._routes = {name: (r, get_type_hints(r)["call"]) for name, r in routes.items()}
        self._token = secrets.token_urlsafe(32)
        self._host = ""
        styles = *STYLES, "web/static/app.css", "web/static/review.css"
        self._page = page(None, "web/static/app.js", styles, connect=True)

    @contextlib.asynccontextmanager
    async def served(self, listener: socket.socket) -> AsyncIterator[tuple[str, Path]]:
        """Yields the page's secret link, and a private file that leads a browser to it."""
        self._host = f"127.0.0.1:{listener.getsockname()[1]}"
        app = web.Application(middlewares=[self._guard])
        app.add_routes([web.get("/", self._shell), web.post("/api/{name:.+}", self._answer)])
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        link = f"http://{self._host}/#{self._token}"
        try:
            await web.SockSite(runner, listener).start()
            with tempfile.TemporaryDirectory(prefix="llmeval-") as private:
                redirect = Path(private, "view.html")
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
        except NotReady as waiting:
            response = web.json_response({"waiting": str(waiting)}, status=202)
        except (LlmevalError, msgspec.DecodeError, UnicodeDecodeError) as error:
            response = _refusal(400, str(error))
        response.headers.update(_HEADERS)
        return response

    async def _shell(self, request: web.Request) -> web.Response:
        return web.Response(text=self._page, content_type="text/html")

    async def _answer(self, request: web.Request) -> web.Response:
        if request.match_info["name"] not in self._routes:
            return _refusal(404, "There is no such page.")
        route, kind = self._routes[request.match_info["name"]]
        try:
            sent = await request.read()
        except ConnectionError:  # a tab was closed or reloaded, which is no fault to print
            return _refusal(400, "The request was cut off.")
        answer = await route(msgspec.json.decode(sent, type=kind))
        body = dumps(answer).encode(errors="replace")
        return web.Response(body=body, content_type="application/json")


def _refusal(status: int, text: str) -> web.Response:
    return web.json_response({"error": text}, status=status)
