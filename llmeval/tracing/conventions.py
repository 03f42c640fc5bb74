"""Reads one span in OpenTelemetry's `gen_ai` convention, in OpenInference's, or in both."""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from llmeval.core.jsontext import as_text
from llmeval.core.settings import tool_fields
from llmeval.core.steps import read_arguments
from llmeval.core.types import Data, Document, Step, ToolCall, Usage
from llmeval.tracing.spans import Span

Kind = Literal["model", "tool", "retrieval", "reranker", "embedding", "agent", "chain"]
"""`embedding` also stands for any other paid call that is no step, such as a transcription."""

Attributes = Mapping[str, Any]

_KINDS: dict[str, Kind] = {
    "chat": "model",
    "text_completion": "model",
    "generate_content": "model",
    "execute_tool": "tool",
    "retrieval": "retrieval",
    "embeddings": "embedding",
    "invoke_agent": "agent",
    "invoke_workflow": "chain",
    "llm": "model",
    "tool": "tool",
    "retriever": "retrieval",
    "reranker": "reranker",
    "embedding": "embedding",
    "agent": "agent",
    "chain": "chain",
}
_TOKENS = (  # in the order of Usage's fields
    ("llm.token_count.prompt", "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    ("llm.token_count.completion", "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    ("llm.token_count.prompt_details.cache_read", "gen_ai.usage.cache_read.input_tokens"),
    ("llm.token_count.prompt_details.cache_write", "gen_ai.usage.cache_creation.input_tokens"),
)
_MODELS = "gen_ai.response.model", "llm.model_name", "embedding.model_name", "gen_ai.request.model"
_HIDDEN = "__REDACTED__"
_MOST_TOKENS = 10**12


class ToolRequest(NamedTuple):
    """A tool call that a model asked for."""

    id: str
    call: ToolCall


class Activity(Data, frozen=True, kw_only=True):
    """What one span says that the application did."""

    kind: Kind
    step: Step
    id: str = ""
    parent: str = ""
    scope: str = ""
    start: int = 0
    end: int = 0
    provider: str = ""
    models: tuple[str, ...] = ()
    """The names of a model: the one that answered, and then the one that was asked for."""
    requests: tuple[ToolRequest, ...] | None = None
    """The tools that a model asked for. None if its output was not recorded."""
    call_id: str = ""
    """The request that a tool's run answers."""
    in_ledger: bool = False
    """It is a call through llmeval, which has been counted already."""


def kind_of(span: Span) -> Kind | None:
    """What a span stands for; None if it is in neither convention."""
    attributes = span.attributes
    operation = _text(attributes, "gen_ai.operation.name")
    for name in _text(attributes, "openinference.span.kind"), operation:
        if kind := _KINDS.get(name.lower()):
            return kind
    if "gen_ai.request.model" in attributes and operation != "create_agent":
        return "embedding" if operation else "model"  # older spans name no operation
    return None


def read_span(span: Span, kind: Kind) -> Activity:
    """The activity of a span. Whatever it does not say is None or empty."""
    attributes = span.attributes
    latency = None if span.end is None else round(max(0, span.end - span.start) / 1e9, 6)
    step = Step("model", error=span.error, latency=latency)
    activity = Activity(
        kind=kind,
        step=step,
        id=span.id,
        parent=span.parent,
        scope=span.scope,
        start=span.start,
        end=span.end or span.start,
    )
    if kind == "tool":
        return _tool(activity, span)
    if kind in ("retrieval", "reranker"):
        query = _text(attributes, "gen_ai.retrieval.query.text", "reranker.query", "input.value")
        documents = None if span.truncated else _documents(attributes)
        return replace(
            activity, step=replace(step, kind="retrieval", text=query, documents=documents)
        )
    models = tuple(name for key in _MODELS if (name := _text(attributes, key)))
    step = replace(step, name=models[0] if models else "", usage=_usage(attributes, kind))
    if kind in ("agent", "chain"):
        return replace(activity, step=step)
    text, requests = _output(attributes) if kind == "model" else ("", None)
    cost = _amount(attributes.get("llm.cost.total"))
    step = replace(step, text=text, cost=cost, finish_reason=_finish_reason(attributes))
    return replace(
        activity,
        step=replace(step, tools=None if span.truncated else _offered_tools(attributes)),
        provider=_text(
            attributes, "gen_ai.provider.name", "llm.provider", "gen_ai.system", "llm.system"
        ),
        models=models,
        requests=None if span.truncated else requests,
    )


def _first(attributes: Attributes, *keys: str) -> Any:
    values = (attributes.get(key) for key in keys)
    return next((value for value in values if value is not None and value != _HIDDEN), None)


def _text(attributes: Attributes, *keys: str) -> str:
    value = _first(attributes, *keys)
    return "" if value is None else as_text(value)


def _mappings(value: Any) -> list[dict[str, Any]]:
    """The mappings in a list, which may be JSON text."""
    items = read_arguments(value)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _as_mapping(value: Any) -> dict[str, Any]:
    data = read_arguments(value)
    return data if isinstance(data, dict) else {}


def _numbered(attributes: Attributes, prefix: str) -> list[dict[str, Any]]:
    """The list that is flattened to attributes named `PREFIX.0.key`, `PREFIX.1.key` and so on."""
    items: dict[int, dict[str, Any]] = {}
    for name, value in attributes.items():
        if name.startswith(f"{prefix}."):
            number, _, key = name[len(prefix) + 1 :].partition(".")
            if number.isdecimal():
                items.setdefault(int(number), {})[key] = value
    return [items[number] for number in sorted(items)]


def _amount(value: Any) -> float | None:
    number = read_arguments(value)
    return number if type(number) in (int, float) and 0 <= number < math.inf else None


def _usage(attributes: Attributes, kind: Kind) -> Usage | None:
    counts = [_amount(_first(attributes, *keys)) for keys in _TOKENS]
    # No prompt is free, so 0 is what a library writes when the server did not say.
    if not counts[0] or (counts[1] is None and kind == "model"):
        return None
    whole = [int(count or 0) for count in counts]
    return Usage(*whole) if max(whole) < _MOST_TOKENS else None


def _finish_reason(attributes: Attributes) -> str | None:
    reason = _first(attributes, "llm.finish_reason", "gen_ai.response.finish_reasons")
    if isinstance(reason, list):
        reason = reason[0] if reason else None
    return reason if isinstance(reason, str) else None


def _offered_tools(attributes: Attributes) -> tuple[str, ...] | None:
    """The names of the tools that a model was given, if its span lists any."""
    definitions = _mappings(attributes.get("gen_ai.tool.definitions")) or [
        _as_mapping(tool.get("tool.json_schema")) for tool in _numbered(attributes, "llm.tools")
    ]
    names = (tool_fields(definition).get("name") for definition in definitions)
    return tuple(name for name in names if isinstance(name, str)) or None


def _request(call_id: Any, name: Any, arguments: Any) -> ToolRequest:
    arguments = None if arguments == _HIDDEN else read_arguments(arguments or {})
    return ToolRequest(as_text(call_id or ""), ToolCall(as_text(name or ""), arguments))


def _output(attributes: Attributes) -> tuple[str, tuple[ToolRequest, ...] | None]:
    """What a model said, and the tools that it asked for."""
    texts: list[str] = []
    requests: list[ToolRequest] = []
    if messages := _numbered(attributes, "llm.output_messages"):
        for message in messages:
            parts = _numbered(message, "message.contents")
            said = (p for p in parts if p.get("message_content.type", "text") == "text")
            joined = "".join(_text(part, "message_content.text") for part in said)
            texts.append(_text(message, "message.content") or joined)
            for call in _numbered(message, "message.tool_calls"):
                keys = "id", "function.name", "function.arguments"
                requests.append(_request(*(call.get(f"tool_call.{key}") for key in keys)))
            if name := message.get("message.function_call_name"):
                arguments = message.get("message.function_call_arguments_json")
                requests.append(_request("", name, arguments))
    elif messages := _mappings(attributes.get("gen_ai.output.messages")):
        for part in (part for message in messages for part in _mappings(message.get("parts"))):
            if part.get("type") == "text":
                texts.append(_text(part, "content"))
            elif as_text(part.get("type")).endswith("tool_call"):
                # A part without the key has had its content withheld.
                arguments = part.get("arguments", _HIDDEN)
                requests.append(_request(part.get("id"), part.get("name"), arguments))
    else:
        is_json = attributes.get("output.mime_type") == "application/json"
        return "" if is_json else _text(attributes, "output.value"), None
    # pydantic-ai has the model give structured output by way of a tool, which never runs.
    settings = _as_mapping(attributes.get("model_request_parameters"))
    for_output = [tool.get("name") for tool in _mappings(settings.get("output_tools"))]
    return "".join(texts), tuple(r for r in requests if r.call.name not in for_output)


def _tool(activity: Activity, span: Span) -> Activity:
    attributes, error = span.attributes, span.error
    call_id = _text(attributes, "gen_ai.tool.call.id", "tool.id", "tool_call.id")
    result = _first(attributes, "gen_ai.tool.call.result", "output.value", "tool_response")
    wrapper = _as_mapping(result)
    if wrapper.get("type") == "tool" and "tool_call_id" in _as_mapping(wrapper.get("data")):
        message = _as_mapping(wrapper["data"])  # LangChain's
        result, call_id = message.get("content"), call_id or _text(message, "tool_call_id")
        error = error or (as_text(result) if message.get("status") == "error" else None)
    elif wrapper.keys() >= {"raw_output", "tool_name"}:  # LlamaIndex's
        result = wrapper["raw_output"]
        error = error or (as_text(result) if wrapper.get("is_error") else None)
    step = replace(
        activity.step,
        kind="tool",
        name=_text(attributes, "gen_ai.tool.name", "tool.name")
        or span.name.removeprefix("execute_tool "),
        arguments=_arguments(attributes),
        result=result,
        error=error,
    )
    return replace(activity, step=step, call_id=call_id)


def _arguments(attributes: Attributes) -> Any:
    """A mapping of a tool's arguments if the span gives their names, or else what it does give."""
    given = _first(attributes, "gen_ai.tool.call.arguments", "input.value", "tool_arguments")
    data = read_arguments(given)
    names = list(_as_mapping(_as_mapping(attributes.get("tool.parameters")).get("properties")))
    if not isinstance(data, dict):
        return {names[0]: data} if len(names) == 1 and given is not None else given
    if not data or not data.keys() <= {"args", "kwargs"} - set(names):
        return data
    positional, named = data.get("args", []), data.get("kwargs", {})  # as LlamaIndex has them
    if isinstance(positional, list) and isinstance(named, dict) and len(positional) <= len(names):
        return dict(zip(names, positional, strict=False)) | named
    return data


def _documents(attributes: Attributes) -> tuple[Document, ...] | None:
    found = (
        _numbered(attributes, "retrieval.documents")
        or _numbered(attributes, "reranker.output_documents")
        or _mappings(attributes.get("gen_ai.retrieval.documents"))
    )
    documents: list[Document] = []
    for item in found:
        fields = {
            "id": _first(item, "document.id", "id"),
            "text": _first(item, "document.content", "content", "text"),
        }
        documents.append({key: value for key, value in fields.items() if value is not None})
    if documents:
        return tuple(documents) if all(documents) else None
    output = read_arguments(_first(attributes, "gen_ai.retrieval.documents", "output.value"))
    return () if output in ([], {"documents": []}) else None
