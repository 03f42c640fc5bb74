"""Builds the chat-completions request that both transports send."""

import base64
import hashlib
import mimetypes
from pathlib import Path
from typing import Any

from llmeval.core.errors import ModelError
from llmeval.core.settings import ModelSettings
from llmeval.core.types import Message


def parameters(settings: ModelSettings) -> dict[str, Any]:
    """Everything in a request but the model, the messages and `n`. What is unset is left out."""
    body = settings.sampling
    if settings.tools:
        body["tools"] = [
            tool if "type" in tool else {"type": "function", "function": tool}
            for tool in settings.tools
        ]
    if output := settings.structured_output:
        strict = output.schema.get("type") == "object" and _is_closed(output.schema)
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": output.schema, "strict": strict},
        }
    return body | settings.extra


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
    """A message as providers take it: each of its `images` read and inlined."""
    if "images" not in message:
        return message
    parts: list[Any] = [{"type": "text", "text": message["content"]}] if message["content"] else []
    for image in message["images"]:
        try:
            data = (root / image["file"]).read_bytes()
        except OSError as error:
            raise ModelError(f"cannot read {image['file']}: {error.strerror}") from None
        if hashlib.sha256(data).hexdigest() != image["sha256"]:
            raise ModelError(f"{image['file']} changed during the run")
        url = f"data:{mimetypes.guess_type(image['file'])[0]};base64,"
        url += base64.b64encode(data).decode()
        parts.append({"type": "image_url", "image_url": {"url": url}})
    return {"role": message["role"], "content": parts}
