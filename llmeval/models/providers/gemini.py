"""The Gemini API's generateContent format."""

import base64
import re
from typing import Any

from llmeval.core.errors import ModelError
from llmeval.core.types import Message, Reply, ToolCall, Usage
from llmeval.models import catalog, messages
from llmeval.models.errors import MALFORMED, no_completion
from llmeval.models.providers.direct import unsupported, unsupported_effort
from llmeval.models.replies import NO_FINISH_REASON, blocked
from llmeval.models.requests import ChatRequest, Parameters

_NAMES = {
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "max_tokens": "maxOutputTokens",
    "presence_penalty": "presencePenalty",
    "frequency_penalty": "frequencyPenalty",
    "stop": "stopSequences",
    "seed": "seed",
}
_BEFORE_GEMINI_3 = re.compile(r"gemini-([12](\.\d+)?|exp)(-|$)|gemma-")
# Before Gemini 3 an effort is a number of tokens, and each model has its own least.
_THINKING_TOKENS = {"none": 0, "minimal": 128, "low": 1024, "medium": 2048, "high": 4096}
_LEAST_THINKING = {"gemini-2.5-flash-lite": 512, "gemini-2.5-flash": 1}
# Gemini 3 wants a signature on each earlier call, and takes this one for a call it did not make.
_NO_SIGNATURE = base64.b64encode(b"skip_thought_signature_validator").decode()


def base_url(given: str | None) -> str:
    return given or "https://generativelanguage.googleapis.com/v1beta"


def headers(key: str, *, bearer: bool) -> dict[str, str]:
    return {"x-goog-api-key": key}


def path(model: str) -> str:
    return f"/models/{model}:generateContent"


def covers(model: str, parameters: Parameters) -> bool:
    """Whether this module knows the model and can express the request."""
    known = catalog.entry("gemini", model)
    is_plain_chat = known.get("mode") == "chat" and known.get("supports_function_calling")
    return bool(is_plain_chat) and not parameters.has_provider_tools


def refusal(model: str, parameters: Parameters) -> str | None:
    known = catalog.entry("gemini", model)
    lacks = [] if _BEFORE_GEMINI_3.match(model) else ["presence_penalty", "frequency_penalty"]
    if known.get("supports_sampling_params") is False:
        lacks += ["temperature", "top_p", "top_k"]
    return unsupported(parameters, lacks) or unsupported_effort(parameters, _efforts(model, known))


def _efforts(model: str, known: dict[str, Any]) -> list[str]:
    if not known.get("supports_reasoning"):
        return []
    if _BEFORE_GEMINI_3.match(model):
        usual = set(_THINKING_TOKENS)
    else:
        usual = {"low", "medium", "high"} | ({"minimal"} if "flash" in model else set())
    efforts = (*_THINKING_TOKENS, "xhigh")
    return [e for e in efforts if known.get(f"supports_{e}_reasoning_effort", e in usual)]


def lowest_limit(model: str, parameters: Parameters) -> int:
    return 1


def encode(request: ChatRequest) -> dict[str, Any]:
    """A request's body. The model is named in the path."""
    system, conversation = messages.split_system(request.messages)
    body: dict[str, Any] = {"contents": _contents(conversation, request.model)}
    if system:
        if catalog.entry("gemini", request.model).get("supports_system_messages") is False:
            raise ModelError(f"{request.model} takes no system message. Make it a user's.")
        body["systemInstruction"] = {"parts": [{"text": message["content"]} for message in system]}
    if request.parameters.tools:
        functions = [_function(tool["function"]) for tool in request.parameters.chat_tools]
        body["tools"] = [{"functionDeclarations": functions}]
    if config := _generation_config(request):
        body["generationConfig"] = config
    return body


def _generation_config(request: ChatRequest) -> dict[str, Any]:
    sampling, schema = request.parameters.sampling, request.parameters.schema
    config = {_NAMES[name]: value for name, value in sampling.items() if name in _NAMES}
    if request.samples > 1:
        config["candidateCount"] = request.samples
    if schema is not None:
        config |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
    if effort := sampling.get("reasoning_effort"):
        config["thinkingConfig"] = _thinking(request.model, effort)
    return config


def _thinking(model: str, effort: str) -> dict[str, Any]:
    if not _BEFORE_GEMINI_3.match(model):
        return {"thinkingLevel": effort, "includeThoughts": True}
    tokens = _THINKING_TOKENS[effort]
    if effort == "minimal":
        tokens = next((n for name, n in _LEAST_THINKING.items() if model.startswith(name)), tokens)
    return {"thinkingBudget": tokens, "includeThoughts": tokens > 0}


def _function(function: dict[str, Any]) -> dict[str, Any]:
    declared = {key: value for key, value in function.items() if key in ("name", "description")}
    if function.get("parameters"):  # the field `parameters` would take only part of JSON Schema
        declared["parametersJsonSchema"] = function["parameters"]
    return declared


def _contents(conversation: list[Message], model: str) -> list[dict[str, Any]]:
    """Neighbours of one role make one turn, as the results of parallel calls must."""
    contents: list[dict[str, Any]] = []
    last_role, sent_ids = None, set[str | None]()
    for message in messages.with_call_ids(conversation):
        role = message["role"]
        if role in messages.SYSTEM_ROLES:
            raise messages.late_system_message(model)
        if role == "tool":
            result: Any = {"name": message["name"], "response": {"output": message["content"]}}
            if message["tool_call_id"] in sent_ids:
                result["id"] = message["tool_call_id"]
            parts = [{"functionResponse": result}]
        else:
            parts = messages.provider_data(message, "gemini") or _parts(message, model)
            sent_ids = {part["functionCall"].get("id") for part in parts if "functionCall" in part}
        if role != last_role:
            contents.append({"role": "model" if role == "assistant" else "user", "parts": []})
        contents[-1]["parts"] += parts
        last_role = role
    return contents


def _parts(message: Message, model: str) -> list[dict[str, Any]]:
    parts: list[dict[str, Any]] = [{"text": message["content"]}] if message.get("content") else []
    for image in message.get("images", ()):
        parts.append({"inlineData": {"mimeType": image["media_type"], "data": image["data"]}})
    for index, call in enumerate(message.get("tool_calls", ())):
        function = {"name": call["function"]["name"], "args": messages.call_arguments(call)}
        parts.append({"functionCall": function})
        if not _BEFORE_GEMINI_3.match(model):
            function["id"] = call["id"]
            if index == 0:
                parts[-1]["thoughtSignature"] = _NO_SIGNATURE
    return parts or [{"text": ""}]


def decode(body: Any) -> list[Reply]:
    """A reply for each candidate. Raises ModelError for anything that is no response."""
    try:
        grounds = [found.get("groundingMetadata") or {} for found in body.get("candidates") or ()]
        searched = any(ground.get("webSearchQueries") for ground in grounds)
        usage = _usage(body.get("usageMetadata"), searched=searched)
        feedback = body.get("promptFeedback") or {}
        if reason := feedback.get("blockReason"):
            finish = str(reason).lower()
            details = feedback.get("blockReasonMessage"), *_harms(feedback)
            error = blocked(finish, "the prompt was blocked", *details)
            return [Reply("", usage, finish_reason=finish, error=error)]
        if body.get("error") or not body["candidates"]:
            raise no_completion(body)
        return [_reply(candidate, usage) for candidate in body["candidates"]]
    except MALFORMED:
        raise no_completion(body) from None


def _reply(candidate: dict[str, Any], usage: Usage | None) -> Reply:
    parts = (candidate.get("content") or {}).get("parts") or []
    text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
    thoughts = "".join(part.get("text", "") for part in parts if part.get("thought"))
    uses = [part["functionCall"] for part in parts if "functionCall" in part]
    calls = [
        messages.neutral_call(use.get("id") or f"call_{index}", use["name"], use.get("args"))
        for index, use in enumerate(uses)
    ]
    finish = str(candidate.get("finishReason") or NO_FINISH_REASON).lower()
    return Reply(
        text,
        usage,
        finish_reason="tool_calls" if calls and finish == "stop" else finish,
        reasoning=thoughts or None,
        tool_calls=tuple(ToolCall(str(use["name"]), use.get("args") or {}) for use in uses),
        error=blocked(finish, candidate.get("finishMessage"), *_harms(candidate)),
        message=messages.to_send_back(text, calls, "gemini", parts) if calls else None,
    )


def _harms(rated: dict[str, Any]) -> list[str]:
    """The categories for which a prompt or a candidate was blocked."""
    ratings = rated.get("safetyRatings") or ()
    return [rating.get("category") for rating in ratings if rating.get("blocked")]


def _usage(usage: Any, *, searched: bool) -> Usage | None:
    """Thoughts are billed as output. What a tool read is input, unless a web search found it."""
    if not usage or not usage.get("promptTokenCount"):
        return None
    read = 0 if searched else int(usage.get("toolUsePromptTokenCount") or 0)
    prompt = int(usage["promptTokenCount"]) + read
    made = int(usage.get("candidatesTokenCount") or 0) + int(usage.get("thoughtsTokenCount") or 0)
    return Usage(prompt, made, int(usage.get("cachedContentTokenCount") or 0))
