"""OpenAI's Chat Completions format, which most other servers, and litellm, also speak."""

from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from llmeval.core.steps import read_tool_call
from llmeval.core.types import Message, Reply, Usage
from llmeval.models.errors import no_completion
from llmeval.models.replies import NO_FINISH_REASON
from llmeval.models.requests import ChatRequest, Parameters, data_url

if TYPE_CHECKING:
    from llmeval.models.http import JsonClient

PATH = "/chat/completions"


class OpenAIChat:
    """Posts to a server directly. A reasoning model's `limit_name` is `max_completion_tokens`."""

    def __init__(self, http: "JsonClient", limit_name: str = "max_tokens") -> None:
        self._http, self._limit_name = http, limit_name

    async def send(self, request: ChatRequest) -> list[Reply]:
        body = encode(request)
        if "max_tokens" in body:
            body[self._limit_name] = body.pop("max_tokens")
        return decode(await self._http.post(PATH, body))

    async def close(self) -> None:
        await self._http.close()


def encode(request: ChatRequest) -> dict[str, Any]:
    """A request's body."""
    body = {"model": request.model, **encode_parameters(request.parameters)}
    body["messages"] = [_message(message) for message in request.messages]
    if request.samples > 1:
        body["n"] = request.samples
    return body


def encode_parameters(parameters: Parameters) -> dict[str, Any]:
    """The keys of a request's body that do not change from case to case."""
    body = dict(parameters.sampling)
    if parameters.tools:
        body["tools"] = parameters.tools
    if parameters.schema is not None:
        schema = {"name": "reply", "schema": parameters.schema, "strict": parameters.strict}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body | parameters.extra


def _message(message: Message) -> dict[str, Any]:
    if "images" not in message:
        return message
    parts: list[Any] = [{"type": "text", "text": message["content"]}] if message["content"] else []
    parts += [{"type": "image_url", "image_url": {"url": data_url(i)}} for i in message["images"]]
    return {"role": message["role"], "content": parts}


def decode(completion: Any) -> list[Reply]:
    """A reply for each choice. Raises ModelError for anything that is no completion."""
    try:
        if completion.get("error") or not completion["choices"]:
            raise no_completion(completion)
        usage = _usage(completion.get("usage"))
        return [_reply(choice, usage) for choice in completion["choices"]]
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise no_completion(completion) from None


def _reply(choice: Any, usage: Usage | None) -> Reply:
    message = choice["message"]
    text = message.get("content") or message.get("refusal") or ""
    if not isinstance(text, str):
        text = "".join(part["text"] for part in text if part["type"] == "text")
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    calls = tuple(map(read_tool_call, message["tool_calls"])) if message.get("tool_calls") else ()
    finish = _finish_reason(choice, has_answer=bool(text or calls))
    reply = Reply(text, usage, None, None, finish, str(reasoning) if reasoning else None, calls)
    return replace(reply, message=_to_send_back(text, message["tool_calls"])) if calls else reply


def _to_send_back(text: str, calls: list[Any]) -> Message:
    listed = [
        {
            "id": call.get("id") or f"call_{index}",
            "type": "function",
            "function": {key: call["function"].get(key) or "" for key in ("name", "arguments")},
        }
        for index, call in enumerate(calls)
    ]
    return {"role": "assistant", "content": text or None, "tool_calls": listed}


def _finish_reason(choice: Any, *, has_answer: bool) -> str:
    if choice.get("error"):
        return "error"
    # A server that leaves the key out has no such notion. One that gives null has not finished.
    finish = choice.get("finish_reason", "stop" if has_answer else None)
    if (
        finish == "stop"
    ):  # which is what litellm and OpenRouter call any reason that they don't know
        details = choice.get("provider_specific_fields") or choice
        finish = details.get("native_finish_reason") or finish
    return str(finish or NO_FINISH_REASON).lower()


def _usage(usage: Any) -> Usage | None:
    if not usage or not usage.get("prompt_tokens"):  # litellm fills in zeros where there is none
        return None
    details = usage.get("prompt_tokens_details") or {}
    prompt = int(usage["prompt_tokens"])
    return Usage(
        prompt,
        # Some servers count reasoning in the total alone.
        max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - prompt),
        int(details.get("cached_tokens") or 0),
        int(details.get("cache_creation_tokens") or details.get("cache_write_tokens") or 0),
    )
