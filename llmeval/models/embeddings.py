"""Embedding models, in the shape of any other model: one text goes in, and one reply comes back.

So the engine limits, retries, records and reuses their calls as it does a judge's. The reply's
text is the vector, packed for the store.
"""

import asyncio
import base64
import math
import struct
import time
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from llmeval.core import keys, secrets
from llmeval.core.errors import ConfigError, LlmevalError, ModelError, shown
from llmeval.core.settings import ModelSettings
from llmeval.core.types import Reply, Usage
from llmeval.models import catalog, credentials, replies, routing
from llmeval.models.applications.python import Application
from llmeval.models.base import ModelInfo, Request
from llmeval.models.chat import timed_out
from llmeval.models.providers.via_litellm import ViaLitellm, check_base
from llmeval.usercode import FileChange


def vector_of(reply: Reply) -> Sequence[float]:
    """The embedding in an embedding model's reply."""
    packed = base64.b64decode(reply.text)
    return struct.unpack(f"<{len(packed) // 4}f", packed)


def _packed(vector: Any) -> str:
    """A vector as text, scaled to length 1. Raises ModelError unless it has a direction."""
    numbers = vector.tolist() if hasattr(vector, "tolist") else vector  # NumPy and PyTorch
    try:
        length = math.hypot(*numbers) if isinstance(numbers, list | tuple) else 0
    except (TypeError, OverflowError):
        length = 0
    if not 0 < length < math.inf:
        raise ModelError(
            f"the embedding is {shown(numbers, 40)}, but must be one list of finite numbers that "
            "are not all 0.",
            billable=True,
        )
    packed = struct.pack(f"<{len(numbers)}f", *(number / length for number in numbers))
    return base64.b64encode(packed).decode()


class HostedEmbedder:
    """A provider's embedding model, called through litellm. `opened` is told of its connection."""

    group = 1
    slots: int | None = None
    files: Sequence[FileChange] = ()

    def __init__(
        self, settings: ModelSettings, where: str, opened: Callable[[ViaLitellm], None]
    ) -> None:
        self.settings, self._where, self._opened = settings, where, opened
        self._provider, self._name = provider, name = routing.split(settings.model, where)
        known = catalog.entry(provider, name)
        if known.get("mode", "embedding") != "embedding":
            raise ConfigError(
                f"{where}: {settings.model} is no embedding model. Choose one such as "
                '"openai/text-embedding-3-small".'
            )
        self._extra = routing.checked_parameters(settings, where).extra
        if "input" in self._extra:
            raise ConfigError(f'{where}: "extra" may not hold "input". Remove it.')
        self._base = routing.base_url(settings, provider, where)
        self._connection: ViaLitellm | None = None
        full_name = f"{provider}/{name}"
        rates = catalog.rates(settings, full_name, {"output_cost_per_token": 0} | known)
        parameters = {"embedding": secrets.masked(self._extra)}
        self.info = ModelInfo(
            name=full_name,
            endpoint=routing.endpoint(full_name, self._base),
            identity=keys.hosted_model_key(provider, self._base, name, parameters),
            rates=rates and replace(rates, output=0),
            notice=catalog.end_notice(full_name, known),
            embeds=True,
        )

    @property
    def loaded(self) -> bool:
        return self._connection is not None

    def load(self) -> None:
        if self._connection is None:
            provider, base, settings = self._provider, self._base, self.settings
            access = credentials.find(settings, provider, self._name, base, self._where)
            check_base(provider, base, self._where)
            self._connection = ViaLitellm(provider, base, access.key, settings, access.headers)
            self._opened(self._connection)

    async def generate(self, request: Request) -> list[Reply]:
        assert self._connection
        started, text = time.perf_counter(), request.messages[0]["content"]
        try:
            async with asyncio.timeout(self.settings.timeout):
                vector, tokens = await self._connection.embed(self.info.name, text, self._extra)
        except TimeoutError:
            raise timed_out(self.settings.timeout) from None
        reply = Reply(_packed(vector), Usage(tokens, 0) if tokens else None, finish_reason="stop")
        return replies.priced([reply], self.info.rates, round(time.perf_counter() - started, 6))


class PythonEmbedder(Application):
    """The user's function from a text to its vector, sync or async."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.info = replace(self.info, embeds=True)

    async def _result(self, request: Request) -> Any:
        what = f'The embedding function "{self.settings.model}"'
        try:
            vector = await self._function(
                request.messages[0]["content"], self.settings.timeout, what
            )
        except ModelError:
            raise
        except LlmevalError as error:
            raise ModelError(str(error)) from None
        return _packed(vector)
