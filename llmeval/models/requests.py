"""A request to a chat model, in no provider's format. A `Provider` encodes and sends it."""

import base64
import hashlib
from pathlib import Path
from typing import Any, Protocol, Self

from msgspec.structs import replace

from llmeval.core.errors import ModelError
from llmeval.core.settings import ModelSettings
from llmeval.core.types import Data, Message, Reply
from llmeval.models.base import CacheMark

IMAGE_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
}

_SCHEMA_KEYS = ("input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


class Parameters(Data, frozen=True, kw_only=True):
    """All of a request but its model and messages. What is not set is not sent."""

    sampling: dict[str, Any] = {}
    """By the names of llmeval's settings, such as `temperature` and `max_tokens`."""
    tools: list[dict[str, Any]] = []
    """In the form that is hashed. Encoders read `chat_tools`."""
    schema: dict[str, Any] | None = None
    """The JSON Schema that the reply should fit."""
    strict: bool = False
    """Whether the schema is simple enough for a provider to enforce."""
    extra: dict[str, Any] = {}
    limit_name: str = "max_tokens"
    """What Chat Completions calls `max_tokens`: for a reasoning model, `max_completion_tokens`."""

    @classmethod
    def of(cls, settings: ModelSettings) -> Self:
        tools = [
            tool if "type" in tool else {"type": "function", "function": tool}
            for tool in settings.tools
        ]
        schema = settings.structured_output.schema if settings.structured_output else None
        return cls(
            sampling=settings.sampling,
            tools=tools,
            schema=schema,
            strict=schema is not None and schema.get("type") == "object" and _is_closed(schema),
            extra=settings.extra,
        )

    @property
    def chat_tools(self) -> list[dict[str, Any]]:
        """Each is `{"type": "function", "function": {...}}`, or one of a provider's own tools."""
        return [_chat_tool(tool) for tool in self.tools]

    @property
    def has_provider_tools(self) -> bool:
        """Whether any tool is not a function but a provider's own, such as its web search."""
        return not all("name" in tool.get("function", ()) for tool in self.chat_tools)

    def without(self, setting: str) -> Self:
        """The parameters as they would be if a setting were not set."""
        if setting == "structured_output":
            return replace(self, schema=None, strict=False)
        return replace(self, sampling={k: v for k, v in self.sampling.items() if k != setting})

    def hashed_form(self) -> dict[str, Any]:
        """What stored keys are made from, on whichever route. It must never change."""
        form = dict(self.sampling)
        if self.tools:
            form["tools"] = self.tools
        if self.schema is not None:
            schema = {"name": "reply", "schema": self.schema, "strict": self.strict}
            form["response_format"] = {"type": "json_schema", "json_schema": schema}
        return form | self.extra


class ChatRequest(Data, frozen=True):
    """Asks `model` for `samples` replies. A message's `images` have `media_type` and `data`."""

    model: str
    messages: list[Message]
    parameters: Parameters
    samples: int = 1
    cache_marks: tuple[CacheMark, ...] | None = None


class Provider(Protocol):
    """One API's way of asking."""

    async def send(self, request: ChatRequest) -> list[Reply]:
        """Encode, send once and decode. Raises ModelError.

        Each reply has the whole request's usage, and its cost if the server reports one. The
        caller shares those out.
        """

    async def close(self) -> None:
        """Close its connections, on the event loop that used them."""


def _chat_tool(tool: dict[str, Any]) -> dict[str, Any]:
    """A function in the form of Chat Completions, from that of Responses, Anthropic or MCP."""
    if "function" not in tool:
        if tool["type"] != "function" and not (tool["type"] == "custom" and "input_schema" in tool):
            return tool
        tool = {"type": "function", "function": {k: v for k, v in tool.items() if k != "type"}}
    function = tool["function"]
    if function.keys().isdisjoint(_SCHEMA_KEYS):
        return tool
    renamed = {"parameters" if key in _SCHEMA_KEYS else key: v for key, v in function.items()}
    return tool | {"function": renamed}


def _is_closed(schema: Any) -> bool:
    """OpenAI's strict mode refuses an untyped, optional or unlisted property, and most logic."""
    if not isinstance(schema, dict) or not schema.keys() & {"type", "anyOf", "$ref"}:
        return False
    if schema.keys() & {"allOf", "oneOf", "not", "if", "patternProperties", "uniqueItems"}:
        return False
    if "object" in schema.get("type", "") and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(schema.get("properties", ()))
    ):
        return False
    parts = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    parts += schema.get("anyOf", [])
    parts += [schema.get("items")] if "array" in schema.get("type", "") else []
    return all(map(_is_closed, parts))


def with_images(message: Message, root: Path) -> Message:
    """A message with the content of each of its `images`."""
    if "images" not in message:
        return message
    return message | {"images": [read_image(image, root) for image in message["images"]]}


def read_image(image: dict[str, str], root: Path) -> dict[str, str]:
    """The `media_type` and the base64 `data` of an image that has a `file` and its `sha256`."""
    path = root / image["file"]
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot read {image['file']}: {error.strerror}") from None
    if hashlib.sha256(data).hexdigest() != image["sha256"]:
        raise ModelError(f"{image['file']} changed during the run")
    media_type = IMAGE_TYPES[path.resolve().suffix.lower()]
    return {"media_type": media_type, "data": base64.b64encode(data).decode()}


def data_url(image: dict[str, str]) -> str:
    """What `read_image` gave, as a URL."""
    return f"data:{image['media_type']};base64,{image['data']}"
