"""OpenAI's Chat Completions format, which most other servers, and litellm, also speak."""

import math
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from llmeval.core.errors import ModelError
from llmeval.core.jsontext import as_text
from llmeval.core.steps import read_tool_call
from llmeval.core.types import Message, Reply, Usage
from llmeval.models import cache_marks, messages
from llmeval.models.cache_marks import Part
from llmeval.models.errors import MALFORMED, detail, no_completion
from llmeval.models.providers import openai_models
from llmeval.models.replies import NO_FINISH_REASON, blocked
from llmeval.models.requests import ChatRequest, Parameters, data_url

OPENAI = "https://api.openai.com/v1"

# What a server, or litellm, wants to see again with the results of the calls in a message.
_SENT_BACK = (
    *("reasoning", "reasoning_content", "reasoning_details", "extra_content"),
    *("thinking_blocks", "reasoning_items"),
)

_NEVER_FINISHES = (
    'the server gives no "finish_reason", so a whole reply cannot be told from a cut one. To grade '
    'its replies as they are, list it under "applications", with "reply: '
    'choices[0].message.content".'
)

refusal = openai_models.refusal


def base_url(given: str | None) -> str:
    return given or OPENAI


def headers(key: str, *, bearer: bool) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


def path(model: str) -> str:
    return "/chat/completions"


def lowest_limit(model: str, parameters: Parameters) -> int:
    return 1


def encode(request: ChatRequest) -> dict[str, Any]:
    """A request's body."""
    if cache_marks.are_for_openai(request):
        return encode_with_marks(request, cache_marks.OPENAI) | cache_marks.ONLY_WHERE_MARKED
    return _body(request, request.messages, {})


def encode_with_marks(request: ChatRequest, mark: Part) -> dict[str, Any]:
    """A request's body, with `mark` on each part of a message that ends a prefix to be cached."""
    return _body(request, cache_marks.marked_messages(request), mark)


def _body(request: ChatRequest, conversation: list[Message], mark: Part) -> dict[str, Any]:
    body = {"model": request.model, **encode_parameters(request.parameters)}
    body["messages"] = [_message(message, mark) for message in messages.with_call_ids(conversation)]
    if request.samples > 1:
        body["n"] = request.samples
    return body


def encode_parameters(parameters: Parameters) -> dict[str, Any]:
    """The keys of a request's body that do not change from case to case."""
    body = dict(parameters.sampling)
    if "max_tokens" in body:
        body[parameters.limit_name] = body.pop("max_tokens")
    if parameters.tools:
        body["tools"] = parameters.chat_tools
    if parameters.schema is not None:
        schema = {"name": "reply", "schema": parameters.schema, "strict": parameters.strict}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body | parameters.extra


def _message(message: Message, mark: Part) -> Mapping[str, Any]:
    if message["role"] == "tool":  # the format has no `name` here
        message = message.copy()
        del message["name"]
    if "provider_data" in message:
        return _as_received(message)
    if "images" not in message and "cache_marks" not in message:
        return message
    parts = cache_marks.text_parts(message, "text", mark)
    for image in message.get("images", ()):
        parts.append({"type": "image_url", "image_url": {"url": data_url(image)}})
    others = {k: value for k, value in message.items() if k not in ("images", "cache_marks")}
    return others | {"content": cache_marks.with_end_marked(message, parts, mark)}


def _as_received(message: Message) -> dict[str, Any]:
    """An assistant's message, with the fields that `_to_send_back` set aside put back."""
    kept = messages.provider_data(message, "chat") or {}
    whole = {key: value for key, value in message.items() if key != "provider_data"}
    if of_calls := kept.get("tool_calls"):
        whole["tool_calls"] = [c | of_calls.get(c["id"], {}) for c in message["tool_calls"]]
    return kept | whole


def decode(completion: Any) -> list[Reply]:
    """A reply for each choice. Raises ModelError for anything that is no completion."""
    try:
        if completion.get("error") or not completion["choices"]:
            raise no_completion(completion)
        usage = _usage(completion.get("usage"))
        replies = [_reply(choice, usage) for choice in completion["choices"]]
        cost, tier = _cost(completion.get("usage")), completion.get("service_tier")
        if cost is None and not tier:
            return replies
        return [replace(reply, cost=cost, service_tier=tier and str(tier)) for reply in replies]
    except MALFORMED:
        raise no_completion(completion) from None


def _reply(choice: Any, usage: Usage | None) -> Reply:
    message = choice["message"]
    text = message.get("content") or message.get("refusal") or ""
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    if not isinstance(text, str):
        thoughts = [piece["text"] for part in text for piece in _thinking(part)]
        reasoning = reasoning or "".join(thoughts)
        text = "".join(part["text"] for part in text if part["type"] == "text")
    calls = tuple(map(read_tool_call, message["tool_calls"])) if message.get("tool_calls") else ()
    finish = _finish_reason(choice, has_answer=bool(text or calls))
    reply = Reply(text, usage, None, None, finish, str(reasoning) if reasoning else None, calls)
    if finish != "stop":
        reply = replace(reply, error=blocked(finish, *_why_blocked(choice)))
    return replace(reply, message=_to_send_back(text, message)) if calls else reply


def _why_blocked(choice: Any) -> list[Any]:
    """What a choice says about a bad ending: OpenRouter's error, or Claude's through litellm."""
    if choice.get("error"):
        return [detail(as_text(choice))]
    details = (choice["message"].get("provider_specific_fields") or {}).get("stop_details") or {}
    return [details.get("category"), details.get("explanation")]


def _thinking(part: dict[str, Any]) -> list[Any]:
    """The pieces of reasoning in one of Mistral's parts."""
    return part["thinking"] if isinstance(part.get("thinking"), list) else []


def _to_send_back(text: str, message: dict[str, Any]) -> Message:
    kept, calls = _own_fields(message), []
    for index, given in enumerate(message["tool_calls"]):
        function, call_id = given["function"], given.get("id") or f"call_{index}"
        calls.append(messages.neutral_call(call_id, function["name"], function.get("arguments")))
        if fields := _own_fields(given):
            kept.setdefault("tool_calls", {})[call_id] = fields
    return messages.to_send_back(text, calls, "chat", kept)


def _own_fields(given: dict[str, Any]) -> dict[str, Any]:
    """The fields of a message or a call to send back. litellm nests those that it doesn't know."""
    nested = given.get("provider_specific_fields") or {}
    kept = {key: value for key in _SENT_BACK if (value := given.get(key) or nested.get(key))}
    if signatures := {k: v for k, v in nested.items() if k.startswith("thought_signature") and v}:
        kept["provider_specific_fields"] = signatures
    return kept


def _finish_reason(choice: Any, *, has_answer: bool) -> str:
    if choice.get("error"):
        return "error"
    if has_answer and "finish_reason" not in choice:  # then no reply of this server will have one
        raise ModelError(_NEVER_FINISHES, "fatal", billable=True)
    finish = choice.get("finish_reason")
    if finish == "stop":  # litellm and OpenRouter say this for any reason that they don't know
        details = choice.get("provider_specific_fields") or choice
        finish = details.get("native_finish_reason") or finish
    return str(finish or NO_FINISH_REASON).lower()


def _cost(usage: Any) -> float | None:
    """US dollars, where a server such as OpenRouter or Perplexity reports them."""
    cost: Any = usage.get("cost") if usage else None
    if isinstance(cost, dict):
        cost = cost.get("total_cost")
    if cost is not None and usage.get("is_byok"):  # then that is only the gateway's fee
        upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
        cost = None if upstream is None else cost + upstream
    return float(cost) if type(cost) in (int, float) and 0 <= cost < math.inf else None


def _usage(usage: Any) -> Usage | None:
    if not usage or not usage.get("prompt_tokens"):  # litellm fills in zeros where there is none
        return None
    details = usage.get("prompt_tokens_details") or {}
    prompt = int(usage["prompt_tokens"])
    return Usage(
        prompt,
        # Some servers count reasoning in the total alone.
        max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - prompt),
        int(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0),
        int(details.get("cache_creation_tokens") or details.get("cache_write_tokens") or 0),
    )
