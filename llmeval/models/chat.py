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
from llmeval.models.base import Request, Traits

_LOADING = threading.Lock()  # metrics may ask for one model from several threads at once
_ABOUT_SCHEMAS = re.compile(r"(?i)response_format|json_schema|structured output")


class Transport(Protocol):
    """Takes a request body in OpenAI's format, and returns a completion in it."""

    async def __call__(self, body: dict[str, Any]) -> Any: ...

    async def close(self) -> None: ...


class ChatModel:
    """`body` is the part of the request that never changes.

    `connect` gives the transport, and the number of slots where that is known. With
    `schema_optional`, a server that refuses `response_format` is asked without it.
    """

    def __init__(
        self,
        settings: ModelSettings,
        traits: Traits,
        body: dict[str, Any],
        connect: Callable[[], tuple[Transport, int | None]],
        root: Path,
        *,
        group: int = 1,
        schema_optional: bool = False,
    ) -> None:
        self.settings, self.traits = settings, traits
        self.slots: int | None = None
        self.group = 1 if "seed" in body else group  # each try needs a seed of its own
        self._body, self._connect, self._root = body, connect, root
        self._schema_optional = schema_optional
        self._send: Transport | None = None

    @property
    def loaded(self) -> bool:
        return self._send is not None

    def load(self) -> None:
        with _LOADING:
            if self._send is None:
                self._send, self.slots = self._connect()

    async def generate(self, request: Request) -> list[Reply]:
        assert self._send
        count = min(request.count, self.group)
        messages = [requests.with_images(message, self._root) for message in request.messages]
        body = {**self._body, "messages": messages}
        if count > 1:
            body["n"] = count
        if "seed" in body:
            body["seed"] += request.number - 1
        started = time.perf_counter()
        try:
            async with asyncio.timeout(self.settings.timeout):
                completion = await self._send(body)
        except TimeoutError:
            message = (
                f'no reply within {self.settings.timeout:g} s. Raise "timeout" to wait longer.'
            )
            raise ModelError(message, "timeout") from None
        except ModelError as error:
            if self._ask_for_less(body, error):
                return []
            raise
        latency = round(time.perf_counter() - started, 6)
        found = replies.read(completion, self.traits.rates, latency)
        if len(found) < count:
            self.group = len(found)
        return found[:count]

    def _ask_for_less(self, body: dict[str, Any], error: ModelError) -> bool:
        """Give up an optional part of a request that was refused, if it has one."""
        refused = error.fault == "request"
        if "n" in body and (refused or re.search(r"\bn\b|choices? is allowed", str(error))):
            self.group = 1
            return True
        optional = self._schema_optional and "response_format" in body
        if optional and refused and _ABOUT_SCHEMAS.search(str(error)):
            self._body.pop("response_format", None)
            return True
        return False
