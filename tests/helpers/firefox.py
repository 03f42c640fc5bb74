"""Headless Firefox, driven by WebDriver BiDi. Playwright needs a build of its own."""

import asyncio
import contextlib
import itertools
import json
import subprocess

import aiohttp

from tests.helpers.project import until

# These keep Firefox from calling home.
_PREFERENCES = (
    'user_pref("remote.prefs.recommended", true);\nuser_pref("network.dns.disabled", true);\n'
)


class Page:
    def __init__(self, loop, socket):
        self._loop, self._socket, self._ids = loop, socket, itertools.count()
        self.send("session.new", capabilities={})
        self.context = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        async def exchange(number):
            await self._socket.send_json({"id": number, "method": method, "params": params})
            while (answer := await self._socket.receive_json(timeout=60)).get("id") != number:
                pass
            assert answer["type"] == "success", answer
            return answer["result"]

        return self._loop.run(exchange(next(self._ids)))

    def goto(self, url):
        self.send("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def _value(self, selector, expression):
        code = f"(node => node?.checkVisibility() ? {expression} : null)"
        code += f"(document.querySelector({json.dumps(selector)}))"
        target = {"context": self.context}
        found = self.send("script.evaluate", expression=code, target=target, awaitPromise=False)
        return found["result"]

    def text(self, selector, having=""):
        """An element's text, once it is in view and has `having` in it."""

        def read():
            return self._value(selector, "node.textContent").get("value")

        until(lambda: (text := read()) is not None and having in text)
        return read()

    def _perform(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self.send("input.performActions", context=self.context, actions=[source])

    def click(self, selector):
        self.text(selector)
        node = self._value(selector, "(node.scrollIntoView({block: 'center'}), node)")
        origin = {"type": "element", "element": {"sharedId": node["sharedId"]}}
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        self._perform(
            "pointer", [{"type": "pointerMove", "x": 0, "y": 0, "origin": origin}, *presses]
        )

    def press(self, *keys):
        kinds = "keyDown", "keyUp"
        self._perform("key", [{"type": kind, "value": key} for key in keys for kind in kinds])


@contextlib.contextmanager
def firefox(path, profile):
    """A page in a Firefox with a new profile in this folder."""
    profile.mkdir()
    (profile / "user.js").write_text(_PREFERENCES)
    command = [path, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **quiet) as process, asyncio.Runner() as loop:
        try:
            notice = profile / "WebDriverBiDiServer.json"
            until(lambda: notice.exists() and notice.read_text().endswith("}"))
            url = "ws://{ws_host}:{ws_port}/session".format(**json.loads(notice.read_text()))
            stack = contextlib.AsyncExitStack()

            async def connect():
                session = await stack.enter_async_context(aiohttp.ClientSession())
                return await stack.enter_async_context(session.ws_connect(url))

            try:
                yield Page(loop, loop.run(connect()))
            finally:
                loop.run(stack.aclose())
        finally:
            process.terminate()
