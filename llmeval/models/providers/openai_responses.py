"""OpenAI's Responses format."""

from typing import Any

from llmeval.core.steps import read_tool_call
from llmeval.core.types import Message, Reply, Usage
from llmeval.models import cache_marks, catalog, messages
from llmeval.models.errors import MALFORMED, no_completion
from llmeval.models.providers import openai_chat, openai_models
from llmeval.models.providers.direct import unsupported
from llmeval.models.replies import NO_FINISH_REASON, blocked
from llmeval.models.requests import ChatRequest, Parameters, data_url

_NAMES = {"temperature": "temperature", "top_p": "top_p", "max_tokens": "max_output_tokens"}
_LOWEST_LIMIT = 16
# Any other item may be a request for the caller to act, so the reply is not known to be whole.
_KNOWN_ITEMS = {
    *("message", "reasoning", "function_call", "compaction"),
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"),
    *("mcp_call", "mcp_list_tools", "tool_search_call", "tool_search_output"),
}

base_url = openai_chat.base_url
headers = openai_chat.headers


def path(model: str) -> str:
    return "/responses"


def refusal(model: str, parameters: Parameters) -> str | None:
    if problem := openai_models.refusal(model, parameters):
        return problem
    lacks = parameters.sampling.keys() - {*_NAMES, "reasoning_effort"}
    if problem := unsupported(parameters, lacks):
        return f"this request needs OpenAI's Responses API, and {problem}"
    return None


def lowest_limit(model: str, parameters: Parameters) -> int:
    return _LOWEST_LIMIT


def encode(request: ChatRequest) -> dict[str, Any]:
    """A request's body. Unless told not to, this API would keep the exchange."""
    parameters, model = request.parameters, request.model
    sampling = parameters.sampling
    body = {"model": model.removeprefix(openai_models.RESPONSES_PREFIX), "store": False}
    body |= {_NAMES[name]: value for name, value in sampling.items() if name in _NAMES}
    if "reasoning_effort" in sampling:
        body["reasoning"] = {"effort": sampling["reasoning_effort"]}
    if parameters.schema is not None:
        schema = {"name": "reply", "schema": parameters.schema, "strict": parameters.strict}
        body["text"] = {"format": {"type": "json_schema", **schema}}
    if parameters.tools:
        # Without `strict: false` this API makes every optional argument a required one.
        defaults = {"type": "function", "parameters": None, "strict": False}
        body["tools"] = [defaults | tool["function"] for tool in parameters.chat_tools]
        if "reasoning" in body or catalog.entry("openai", model).get("supports_reasoning"):
            body["include"] = ["reasoning.encrypted_content"]
    conversation = request.messages
    if cache_marks.are_for_openai(request):
        conversation = cache_marks.marked_messages(request)
        body |= cache_marks.ONLY_WHERE_MARKED
    conversation = messages.with_call_ids(conversation)
    body["input"] = [item for message in conversation for item in _items(message)]
    return body


def _items(message: Message) -> list[dict[str, Any]]:
    role, content = message["role"], message.get("content") or ""
    # What the assistant said cannot be marked in this format.
    if "images" in message or ("cache_marks" in message and role != "assistant"):
        parts = cache_marks.text_parts(message, "input_text", cache_marks.OPENAI)
        for image in message.get("images", ()):
            parts.append({"type": "input_image", "image_url": data_url(image), "detail": "auto"})
        content = cache_marks.with_end_marked(message, parts, cache_marks.OPENAI)
    if role == "tool":
        call_id = message["tool_call_id"]
        return [{"type": "function_call_output", "call_id": call_id, "output": content}]
    if original := messages.provider_data(message, "responses"):
        return list(original)
    calls = [
        {"type": "function_call", "call_id": call["id"], **call["function"]}
        for call in message.get("tool_calls", ())
    ]
    return [{"role": role, "content": content}, *calls] if content or not calls else calls


def decode(body: Any) -> list[Reply]:
    """The one reply in a response. Raises ModelError for anything that is no response."""
    try:
        if body.get("error") or not isinstance(body["output"], list):
            raise no_completion(body)
        return [_reply(body)]
    except MALFORMED:
        raise no_completion(body) from None


def _reply(body: dict[str, Any]) -> Reply:
    items = body["output"]
    said, thoughts, calls = [], [], []
    for item in items:
        if item["type"] == "message":
            said.append("".join(p.get("text") or p.get("refusal") or "" for p in item["content"]))
        elif item["type"] == "reasoning":
            thoughts += [part["text"] for part in item.get("content") or item.get("summary") or ()]
        elif item["type"] == "function_call":
            calls.append(messages.neutral_call(item["call_id"], item["name"], item["arguments"]))
    text, finish = "\n\n".join(filter(None, said)), _finish_reason(body, calls_tools=bool(calls))
    unread = sorted({item["type"] for item in items} - _KNOWN_ITEMS)
    return Reply(
        text,
        _usage(body.get("usage")),
        finish_reason=finish,
        reasoning="\n".join(thoughts) or None,
        tool_calls=tuple(map(read_tool_call, calls)),
        error=blocked(unread[0], "llmeval cannot read that kind of output") if unread else None,
        message=messages.to_send_back(text, calls, "responses", items) if calls else None,
        service_tier=body.get("service_tier") and str(body["service_tier"]),
    )


def _finish_reason(body: dict[str, Any], *, calls_tools: bool) -> str:
    if body.get("status") == "completed":
        return "tool_calls" if calls_tools else "stop"
    reason = (body.get("incomplete_details") or {}).get("reason")
    return str(reason or body.get("status") or NO_FINISH_REASON)


def _usage(usage: Any) -> Usage | None:
    if not usage or not usage.get("input_tokens"):
        return None
    details = usage.get("input_tokens_details") or {}
    return Usage(
        int(usage["input_tokens"]),
        int(usage.get("output_tokens") or 0),
        int(details.get("cached_tokens") or 0),
        int(details.get("cache_write_tokens") or 0),
    )
