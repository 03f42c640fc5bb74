"""An application behind HTTP, on loopback, that answers as a test tells it to."""

import asyncio
import inspect
import json
import threading
from typing import NamedTuple

from aiohttp import web


class Heard(NamedTuple):
    method: str
    target: str
    query: dict
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Service:
    """`answer` takes what was `Heard`, and gives a response, or data to send as JSON."""

    def __init__(self):
        self.heard = []
        self.answer = lambda heard: {"answer": "hi"}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._call(self._start())

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _start(self):
        server = web.Server(self._handle, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle(self, request):
        body, query = await request.read(), dict(request.query)
        heard = Heard(request.method, request.raw_path, query, dict(request.headers), body)
        self.heard.append(heard)
        answer = self.answer(heard)
        answer = await answer if inspect.isawaitable(answer) else answer
        return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._call(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(30)
        self._loop.close()


def define(project, definition, **settings):
    """Make this definition the project's model, `app/bot`."""
    project.settings(model="app/bot", applications={"bot": definition}, **settings)


def everything_stored(project):
    """The store's bytes, and the latest run in each form that may be shared."""
    shared = [project("report", "--format", form).out for form in ("json", "html", "junit")]
    exported = project("export", "--format", "baseline")
    assert exported.code == 0, exported.text
    files = [path.read_bytes() for path in (project.root / ".llmeval").glob("results.db*")]
    return "".join([*shared, exported.out, *(data.decode("latin-1") for data in files)])
