"""A model behind a chat API, whichever transport reaches it."""

import asyncio
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from llmeval.core.errors import ModelError
from llmeval.core.settings import ModelSettings
from llmeval.core.types import Reply
from llmeval.models import replies, requests
from llmeval.models.base import ModelInfo, Request

_LOADING = threading.Lock()  # metrics may ask for one model from several threads at once


class Transport(Protocol):
    """Takes a request body in OpenAI's format, and returns a completion in it."""

    async def __call__(self, body: dict[str, Any]) -> Any: ...

    async def close(self) -> None: ...


class ChatModel:
    """`body` is the part of the request that never changes.

    `connect` gives the transport, and the number of slots where that is known.
    """

    def __init__(
        self,
        settings: ModelSettings,
        info: ModelInfo,
        body: dict[str, Any],
        connect: Callable[[], tuple[Transport, int | None]],
        root: Path,
        *,
        group: int = 1,
    ) -> None:
        self.settings, self.info = settings, info
        self.slots: int | None = None
        self.group = 1 if "seed" in body else group  # each try needs a seed of its own
        self._body, self._connect, self._root = body, connect, root
        self._send: Transport | None = None

    @property
    def loaded(self) -> bool:
        return self._send is not None

    def load(self) -> None:
        with _LOADING:
            if self._send is None:
                self._send, self.slots = self._connect()

    async def generate(self, request: Request) -> list[Reply]:
        count = min(request.count, self.group)
        messages = [requests.with_images(message, self._root) for message in request.messages]
        body = {**self._body, "messages": messages}
        if count > 1:
            body["n"] = count
        if "seed" in body:
            body["seed"] += request.number - 1
        found = await self._complete(body)
        if len(found) < count:  # the server ignores, limits or refuses `n`
            self.group = len(found)
        return found[:count]

    async def _complete(self, body: dict[str, Any]) -> list[Reply]:
        """A refused request is sent again with less. Only if that helps is the lesson kept."""
        assert self._send
        started = time.perf_counter()
        try:
            async with asyncio.timeout(self.settings.timeout):
                completion = await self._send(body)
        except TimeoutError:
            message = (
                f'no reply within {self.settings.timeout:g} s. Raise "timeout" to wait longer.'
            )
            raise ModelError(message, "timeout", billable=True) from None
        except ModelError as error:
            if not (change := self._concession(body, error)):
                raise
            found = await self._complete(_changed(body, change))
            self._body = _changed(self._body, change)
            return found
        return replies.read(completion, self.info.rates, round(time.perf_counter() - started, 6))

    def _concession(self, body: dict[str, Any], error: ModelError) -> dict[str, Any]:
        """What could be changed in a request without changing what it tests. None removes a key."""
        said, refused = str(error).lower(), error.fault == "request"
        if "n" in body and (refused or re.search(r"\bn\b|choices? is allowed", said)):
            return {"n": None}
        about_schema = refused and re.search(r"response_format|schema|structured output", said)
        schema = body.get("response_format", {}).get("json_schema", {})
        if about_schema and "response_format" in body and "response_format" in self.info.optional:
            return {"response_format": None}
        if about_schema and schema.get("strict"):  # the reply is checked here in any case
            loose = {"type": "json_schema", "json_schema": schema | {"strict": False}}
            return {"response_format": loose}
        if refused and "temperature" in said and "temperature" in self.info.optional:
            return {"temperature": None} if "temperature" in body else {}
        return {}


def _changed(body: dict[str, Any], change: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in (body | change).items() if change.get(key, 0) is not None}
