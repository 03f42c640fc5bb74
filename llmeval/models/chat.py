"""A model behind a chat API, whichever provider serves it."""

import asyncio
import re
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from llmeval.core.calls import BEFORE_RESEND
from llmeval.core.errors import ModelError
from llmeval.core.settings import ModelSettings
from llmeval.core.types import Reply
from llmeval.models import replies
from llmeval.models.base import ModelInfo, Request
from llmeval.models.catalog import batch_share
from llmeval.models.providers.direct import Direct
from llmeval.models.requests import ChatRequest, Parameters, Provider, with_images
from llmeval.usercode import FileChange

if TYPE_CHECKING:
    from llmeval.models.batches import BatchApi

BATCH_PROVIDERS = ("openai", "anthropic", "gemini")
SHORTFALLS = 3  # responses in a row with too few samples, which show that the server has a limit

_LOADING = threading.Lock()  # metrics may ask for one model from several threads at once


class ChatModel:
    """`name` is the provider's own name for the model, and `group` its most samples a request.

    `connect` gives the provider, and the number of slots where that is known.
    """

    files: Sequence[FileChange] = ()

    def __init__(
        self,
        settings: ModelSettings,
        info: ModelInfo,
        name: str,
        parameters: Parameters,
        connect: Callable[[], tuple[Provider, int | None]],
        root: Path,
        *,
        group: int = 1,
    ) -> None:
        self.settings, self.info = settings, info
        self.slots: int | None = None
        self.group = 1 if "seed" in parameters.sampling else group  # each try needs its own seed
        self._name, self._parameters, self._connect, self._root = name, parameters, connect, root
        self._provider: Provider | None = None
        self._shortfalls: list[int] = []

    @property
    def loaded(self) -> bool:
        return self._provider is not None

    def load(self) -> None:
        with _LOADING:
            if self._provider is None:
                self._provider, self.slots = self._connect()

    async def generate(self, request: Request) -> list[Reply]:
        asked = self.chat_request(request)
        found = await self._complete(asked)
        if asked.samples > 1:
            self._learn_group(asked.samples, len(found))
        return found

    def chat_request(self, request: Request) -> ChatRequest:
        """A request with this model's parameters, and with the content of its images."""
        count, parameters = min(request.count, self.group), self._parameters
        if request.max_tokens or "seed" in parameters.sampling:
            sampling = dict(parameters.sampling)
            if request.max_tokens:
                sampling["max_tokens"] = request.max_tokens
            if "seed" in sampling:
                sampling["seed"] += request.number - 1
            parameters = replace(parameters, sampling=sampling)
        messages = [with_images(message, self._root) for message in request.messages]
        return ChatRequest(self._name, messages, parameters, count, request.cache_marks)

    def batch_api(self) -> "BatchApi":
        """Its provider's batch API, if it is loaded and `takes_batches`."""
        from llmeval.models.batches import batch_api

        assert isinstance(self._provider, Direct)
        return batch_api(self._provider, self._name)

    def batch_replies(self, found: list[Reply]) -> list[Reply]:
        """One request's replies from a batch job: tidied, checked, and at their lower price."""
        whole = replies.priced([*map(replies.tidied, found)], self.info.rates, None)
        return [self._discounted(r) for r in replies.checked(whole, self.settings.token_limit)]

    def _discounted(self, reply: Reply) -> Reply:
        if not reply.cost:
            return reply
        rates, cost = self.info.rates, reply.cost * batch_share(None)
        if rates and reply.usage:
            cost = rates.in_batch(reply.cost, reply.usage)
        return replace(reply, cost=cost, discount=reply.discount + reply.cost - cost)

    def concede(self, error: ModelError, samples: int) -> bool:
        """Ask for less from now on, if that may help with a refusal. Returns whether it may."""
        if samples > 1 and _names_samples(error):
            self.group = 1
        elif relax := self._concession(self._parameters, error):
            self._parameters = relax(self._parameters)
        else:
            return False
        return True

    def _learn_group(self, asked: int, given: int) -> None:
        """One short response may be a filter's doing. Several show that `n` is limited."""
        self._shortfalls = [*self._shortfalls, given] if given < asked else []
        if len(self._shortfalls) >= SHORTFALLS:
            self.group, self._shortfalls = max(self._shortfalls), []

    async def _complete(self, request: ChatRequest) -> list[Reply]:
        """A refused request is sent again with less. Only if that helps is the lesson kept."""
        assert self._provider
        timeout, started = self.settings.timeout, time.perf_counter()
        try:
            async with asyncio.timeout(timeout):
                found = await self._provider.send(request)
        except TimeoutError:
            raise timed_out(timeout) from None
        except RecursionError:
            raise ModelError("the server's reply is nested too deeply.", billable=True) from None
        except ModelError as error:
            about_the_limit = "max_completion_tokens" in str(error)
            if request.samples > 1 and not about_the_limit and _may_refuse_samples(error):
                return await self._resend(replace(request, samples=1))
            if not (relax := self._concession(request.parameters, error)):
                raise
            found = await self._resend(replace(request, parameters=relax(request.parameters)))
            self._parameters = relax(self._parameters)
            return found
        latency = round(time.perf_counter() - started, 6)
        tidy = [replies.tidied(reply) for reply in found[: request.samples]]
        return replies.priced(tidy, self.info.rates, latency)

    async def _resend(self, request: ChatRequest) -> list[Reply]:
        if count_request := BEFORE_RESEND.get():
            await count_request()
        return await self._complete(request)

    def _concession(
        self, parameters: Parameters, error: ModelError
    ) -> Callable[[Parameters], Parameters] | None:
        """What could be given up in a refused request without changing what it tests."""
        said, optional = str(error).lower(), self.info.optional
        if error.fault != "request" or error.billable:
            return None
        old_name = "max_tokens" in parameters.sampling and parameters.limit_name == "max_tokens"
        if old_name and "max_completion_tokens" in said:  # a reasoning model under another name
            return lambda given: replace(given, limit_name="max_completion_tokens")
        if parameters.schema and re.search(r"response_format|schema|structured output", said):
            if "structured_output" in optional:
                return lambda given: given.without("structured_output")
            if parameters.strict:  # the reply is checked here in any case
                return lambda given: replace(given, strict=False)
        if "temperature" in said and "temperature" in parameters.sampling.keys() & optional:
            return lambda given: given.without("temperature")
        return None


def timed_out(seconds: float) -> ModelError:
    """The error for a request that reached the setting `timeout`."""
    message = f'no reply within {seconds:g} s. Raise "timeout" to wait longer.'
    return ModelError(message, "timeout", billable=True)


def _may_refuse_samples(error: ModelError) -> bool:
    """Whether asking for one sample might be answered. Some servers refuse with HTTP 500."""
    refused = error.fault == "request" and not error.billable
    return refused or _names_samples(error)


def _names_samples(error: ModelError) -> bool:
    return bool(re.search(r"(?<![\\\w])n\b|choices? is allowed", str(error).lower()))
