"""Anthropic's Messages format."""

import re
from typing import Any

from llmeval.core.jsontext import as_text
from llmeval.core.types import Message, Reply, ToolCall, Usage
from llmeval.models import cache_marks, catalog, messages
from llmeval.models.base import CacheMark
from llmeval.models.errors import MALFORMED, no_completion
from llmeval.models.providers.direct import unsupported, unsupported_effort
from llmeval.models.replies import NO_FINISH_REASON, blocked
from llmeval.models.requests import ChatRequest, Parameters

VERSION = "2023-06-01"  # later versions have no temperature, top_p or top_k

# The tokens that each effort may think for, on a model that does not decide this itself.
_THINKING_TOKENS = {"low": 1024, "medium": 2048, "high": 4096, "xhigh": 8192, "max": 16384}
_SAME_NAME = ("temperature", "top_p", "top_k", "max_tokens")
_UNENFORCED = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "prefixItems"),
    *("contains", "minContains", "maxContains", "minProperties", "maxProperties"),
    *("patternProperties", "propertyNames", "dependentRequired", "dependentSchemas"),
    *("unevaluatedProperties", "if", "then", "else", "not"),
}


def base_url(given: str | None) -> str:
    return (given or "https://api.anthropic.com").removesuffix("/messages").removesuffix("/v1")


def headers(key: str, *, bearer: bool) -> dict[str, str]:
    version = {"anthropic-version": VERSION}
    if key.startswith("sk-ant-oat"):
        return version | {"Authorization": f"Bearer {key}", "anthropic-beta": "oauth-2025-04-20"}
    return version | ({"Authorization": f"Bearer {key}"} if bearer else {"x-api-key": key})


def path(model: str) -> str:
    return "/v1/messages"


def covers(model: str, parameters: Parameters) -> bool:
    """Whether this module knows the model and can express the request."""
    known = catalog.entry("anthropic", model)
    if not known.get("max_output_tokens") or parameters.has_provider_tools:
        return False
    if parameters.schema is None:
        return True
    return bool(known.get("supports_native_structured_output")) and _can_close(parameters.schema)


def refusal(model: str, parameters: Parameters) -> str | None:
    known, sampling = catalog.entry("anthropic", model), parameters.sampling
    if problem := unsupported(parameters, ("seed", "presence_penalty", "frequency_penalty")):
        return problem
    if problem := unsupported_effort(parameters, _efforts(known)):
        return problem
    chosen: list[str] = [name for name in ("top_p", "top_k") if name in sampling]
    chosen += ["temperature"] if sampling.get("temperature", 1) != 1 else []
    if chosen and known.get("supports_sampling_params") is False:
        return unsupported(parameters, chosen)
    if sampling.get("top_p", 0) >= 0.95:  # which it allows while it thinks
        chosen.remove("top_p")
    if chosen and sampling.get("reasoning_effort", "none") != "none":
        return f'{unsupported(parameters, chosen)} together with "reasoning_effort"'
    if "temperature" in sampling and "top_p" in sampling:
        return 'it takes "temperature" or "top_p", but not both'
    if sampling.get("temperature", 1) > 1:
        return 'its "temperature" is at most 1'
    if any(not text.strip() for text in sampling.get("stop", ())):
        return 'it takes no "stop" that is only white space'
    lowest = lowest_limit(model, parameters)
    if sampling.get("max_tokens", lowest) < lowest:
        return f'"reasoning_effort" needs a "max_tokens" above {lowest - 1:,}'
    return None


def _efforts(known: dict[str, Any]) -> list[str]:
    if not known.get("supports_reasoning"):
        return []
    if not known.get("supports_adaptive_thinking"):
        return ["none", *_THINKING_TOKENS]
    can_stop = not known.get("thinking_always_on") or known.get("supports_between_tools_thinking")
    offered = {"none": can_stop, "xhigh": known.get("supports_xhigh_reasoning_effort")}
    return [effort for effort in ("none", *_THINKING_TOKENS) if offered.get(effort, True)]


def lowest_limit(model: str, parameters: Parameters) -> int:
    if catalog.entry("anthropic", model).get("supports_adaptive_thinking"):
        return 1
    return _THINKING_TOKENS.get(parameters.sampling.get("reasoning_effort", ""), 0) + 1


def encode(request: ChatRequest) -> dict[str, Any]:
    """A request's body. The API needs a `max_tokens`, so the default is the model's own most."""
    parameters, known = request.parameters, catalog.entry("anthropic", request.model)
    sampling = parameters.sampling
    body = {"model": request.model, "max_tokens": known["max_output_tokens"]}
    body |= {name: sampling[name] for name in _SAME_NAME if name in sampling}
    if sampling.get("stop"):
        body["stop_sequences"] = sampling["stop"]
    if "reasoning_effort" in sampling:
        body |= _thinking(sampling["reasoning_effort"], known)
    if parameters.schema is not None:
        output = {"type": "json_schema", "schema": _enforceable(parameters.schema)}
        body.setdefault("output_config", {})["format"] = output
    if parameters.tools:
        body["tools"] = [_tool(tool) for tool in parameters.chat_tools]
        if CacheMark(-1, None) in (request.cache_marks or ()):
            body["tools"][-1] |= cache_marks.ANTHROPIC
    system, conversation = messages.split_system(cache_marks.marked_messages(request))
    if system:
        body["system"] = [block for message in system for block in _marked_blocks(message)]
    body["messages"] = _turns(conversation, request.model, known)
    return body


def _thinking(effort: str, known: dict[str, Any]) -> dict[str, Any]:
    if effort == "none":
        if known.get("thinking_always_on"):
            return {"thinking": {"type": "between_tools"}}
        return {"thinking": {"type": "disabled"}}
    if known.get("supports_adaptive_thinking"):
        thinking = {"type": "adaptive", "display": "summarized"}
        return {"thinking": thinking, "output_config": {"effort": effort}}
    return {"thinking": {"type": "enabled", "budget_tokens": _THINKING_TOKENS[effort]}}


def _tool(tool: dict[str, Any]) -> dict[str, Any]:
    declared = dict(tool["function"])
    schema = {"type": "object", "properties": {}} | (declared.pop("parameters", None) or {})
    declared["input_schema"] = _enforceable(schema) if declared.get("strict") else schema
    return declared | {key: tool[key] for key in tool.keys() - {"type", "function"}}


def _is_object(schema: dict[str, Any]) -> bool:
    return "properties" in schema or "object" in schema.get("type", "")


def _can_close(schema: Any) -> bool:
    """Whether forbidding unlisted properties, as the API demands, leaves room for the answer."""
    if not isinstance(schema, dict):
        return True
    if _is_object(schema) and schema.get("additionalProperties", not schema.get("properties")):
        return False
    if schema.get("additionalProperties") == {} or "patternProperties" in schema:
        return False
    parts = [schema.get("items")]
    for key in ("properties", "$defs", "definitions"):
        parts += schema.get(key, {}).values()
    for key in ("anyOf", "allOf", "oneOf"):
        parts += schema.get(key, ())
    return all(map(_can_close, parts))


def _enforceable(schema: Any) -> Any:
    """A schema with the rules that the API refuses moved into its descriptions.

    The reply is checked against the whole schema here in any case.
    """
    if not isinstance(schema, dict):
        return schema
    kept: dict[str, Any] = {}
    notes = []
    for key, value in schema.items():
        if key in _UNENFORCED and not (key == "minItems" and value <= 1):
            notes.append(f"{key}: {as_text(value)}")
        elif key in ("properties", "$defs", "definitions"):
            kept[key] = {name: _enforceable(part) for name, part in value.items()}
        elif key in ("anyOf", "oneOf", "allOf"):
            kept.setdefault(key.replace("one", "any"), []).extend(map(_enforceable, value))
        else:
            kept[key] = _enforceable(value) if key == "items" else value
    if notes:
        kept["description"] = f"{schema.get('description', '')} ({', '.join(notes)})".strip()
    return kept | {"additionalProperties": False} if _is_object(schema) else kept


def _turns(conversation: list[Message], model: str, known: dict[str, Any]) -> list[dict[str, Any]]:
    """Neighbours of one role make one turn, as the results of parallel calls must."""
    turns: list[dict[str, Any]] = []
    for message in messages.with_call_ids(conversation):
        role = "user" if message["role"] == "tool" else message["role"]
        if role in messages.SYSTEM_ROLES:
            if not known.get("supports_mid_conversation_system"):
                raise messages.late_system_message(model)
            role = "system"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += _marked_blocks(message)
    return turns


def _marked_blocks(message: Message) -> list[dict[str, Any]]:
    return cache_marks.with_end_marked(message, _blocks(message), cache_marks.ANTHROPIC)


def _blocks(message: Message) -> list[dict[str, Any]]:
    text = message.get("content")
    if message["role"] == "tool":
        call_id = _call_id(message["tool_call_id"])
        return [{"type": "tool_result", "tool_use_id": call_id, "content": text}]
    if original := messages.provider_data(message, "anthropic"):
        return [dict(block) for block in original]
    blocks = cache_marks.text_parts(message, "text", cache_marks.ANTHROPIC)
    for image in message.get("images", ()):
        blocks.append({"type": "image", "source": {"type": "base64", **image}})
    for call in message.get("tool_calls", ()):
        name, arguments = call["function"]["name"], messages.call_arguments(call)
        blocks.append(
            {"type": "tool_use", "id": _call_id(call["id"]), "name": name, "input": arguments}
        )
    return blocks


def _call_id(given: str) -> str:
    """An id in the characters that the API allows. A history may have another provider's."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", given)


def decode(body: Any) -> list[Reply]:
    """The one reply in a response. Raises ModelError for anything that is no message."""
    try:
        if body.get("error") or not isinstance(body["content"], list):
            raise no_completion(body)
        return [_reply(body)]
    except MALFORMED:
        raise no_completion(body) from None


def _reply(body: dict[str, Any]) -> Reply:
    blocks = body["content"]
    text = "".join(block["text"] for block in blocks if block["type"] == "text")
    thoughts = [block["thinking"] for block in blocks if block["type"] == "thinking"]
    uses = [block for block in blocks if block["type"] == "tool_use"]
    calls = [messages.neutral_call(use["id"], use["name"], use["input"]) for use in uses]
    finish = str(body.get("stop_reason") or NO_FINISH_REASON)
    details = body.get("stop_details") or {}
    return Reply(
        text,
        _usage(body.get("usage")),
        finish_reason="tool_calls" if finish == "tool_use" else finish,
        reasoning="\n".join(thoughts).strip() or None,
        tool_calls=tuple(ToolCall(str(use["name"]), use["input"]) for use in uses),
        error=blocked(finish, details.get("category"), details.get("explanation")),
        message=messages.to_send_back(text, calls, "anthropic", blocks) if calls else None,
    )


def _usage(usage: Any) -> Usage | None:
    """Anthropic's `input_tokens` leaves out what was read from the cache or written to it."""
    if not usage:
        return None
    read = int(usage.get("cache_read_input_tokens") or 0)
    written = int(usage.get("cache_creation_input_tokens") or 0)
    prompt = int(usage.get("input_tokens") or 0) + read + written
    return Usage(prompt, int(usage.get("output_tokens") or 0), read, written) if prompt else None
