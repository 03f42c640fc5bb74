"""Sends requests in a provider's own format, over llmeval's own transport."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, Protocol

from llmeval.core.types import Reply
from llmeval.models.requests import ChatRequest, Parameters

if TYPE_CHECKING:
    from llmeval.models.http import JsonClient


class Api(Protocol):
    """One wire format: a module of this package. Its functions are pure."""

    def base_url(self, given: str | None) -> str:
        """The URL that paths are added to, from the user's `api_base` if there is one."""

    def headers(self, key: str, *, bearer: bool) -> dict[str, str]:
        """The headers that carry a key. A `bearer` key is a token from signing in."""

    def path(self, model: str) -> str: ...

    def encode(self, request: ChatRequest) -> dict[str, Any]:
        """A request's body. Raises ModelError for messages that cannot be sent as written."""

    def decode(self, body: Any) -> list[Reply]:
        """The replies in a response's body. Raises ModelError if it holds none."""

    def refusal(self, model: str, parameters: Parameters) -> str | None:
        """Why the model cannot take these parameters; None if it can."""

    def lowest_limit(self, model: str, parameters: Parameters) -> int:
        """The lowest limit on a reply's tokens that the model takes."""


class Direct:
    """Posts to a server that speaks `api`."""

    def __init__(self, http: "JsonClient", api: Api) -> None:
        self.http, self.api = http, api

    async def send(self, request: ChatRequest) -> list[Reply]:
        api = self.api
        return api.decode(await self.http.post(api.path(request.model), api.encode(request)))

    async def close(self) -> None:
        await self.http.close()


def unsupported(parameters: Parameters, names: Collection[str]) -> str | None:
    """A refusal, if any of the sampling parameters with these `names` is set."""
    found = [f'"{name}"' for name in parameters.sampling if name in names]
    return f"it has no {' or '.join(found)}" if found else None


def unsupported_effort(parameters: Parameters, efforts: Collection[str]) -> str | None:
    """A refusal, if `reasoning_effort` is set to something other than one of the `efforts`."""
    effort = parameters.sampling.get("reasoning_effort")
    if effort is None or effort in efforts:
        return None
    if not efforts:
        return 'it has no "reasoning_effort"'
    return f'its "reasoning_effort" is one of {", ".join(efforts)}, and not "{effort}"'
