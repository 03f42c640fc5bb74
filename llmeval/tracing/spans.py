"""A span as llmeval keeps it, and the reader of traces in OTLP JSON."""

from collections.abc import Iterator
from typing import Any

import msgspec

from llmeval.core import jsontext
from llmeval.core.types import Data

_ERROR = 2, "STATUS_CODE_ERROR"
_REMOTE_PARENT = 0x200


class Span(Data, frozen=True, kw_only=True):
    """What matters of an OpenTelemetry span. Times are in nanoseconds since 1970."""

    id: str
    parent: str = ""
    name: str = ""
    scope: str = ""
    """The library that emitted it."""
    start: int = 0
    end: int | None = None
    """None while it is open."""
    attributes: dict[str, Any] = {}
    error: str | None = None
    truncated: bool = False
    """Some of its attributes were dropped."""


class _Otlp(msgspec.Struct, rename="camel"):
    """A part of an OTLP message."""


class _Attribute(_Otlp):
    key: str
    value: dict[str, Any] = {}


class _Status(_Otlp):
    code: int | str = 0
    message: str = ""


class _Span(_Otlp):
    span_id: str
    trace_id: str = ""
    parent_span_id: str | None = None
    name: str = ""
    flags: int = 0
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    attributes: list[_Attribute] = []
    dropped_attributes_count: int = 0
    status: _Status | None = None


class _Scope(_Otlp):
    name: str = ""


class _ScopeSpans(_Otlp):
    scope: _Scope | None = None
    spans: list[_Span] = []


class _ResourceSpans(_Otlp):
    scope_spans: list[_ScopeSpans] = []


class _Export(_Otlp):
    resource_spans: list[_ResourceSpans]


def is_otlp(value: Any) -> bool:
    """Whether a value is meant as a trace in OTLP JSON, even as text that was cut short."""
    if isinstance(value, str):
        return value.lstrip().startswith("{") and '"resourceSpans"' in value
    return isinstance(value, dict) and "resourceSpans" in value


def read_otlp(data: Any) -> list[Span]:
    """The spans of an OTLP JSON export, each once. Raises ValueError."""
    try:
        data = jsontext.loads(data) if isinstance(data, str) else data
        export = msgspec.convert(data, _Export, strict=False)
        return list({span.id: span for span in _spans(export)}.values())
    except (msgspec.ValidationError, ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"steps is no trace in OTLP JSON: {error}") from None


def _spans(export: _Export) -> Iterator[Span]:
    for resource in export.resource_spans:
        for group in resource.scope_spans:
            for span in group.spans:
                has_parent = span.parent_span_id and not span.flags & _REMOTE_PARENT
                status = span.status or _Status()
                yield Span(
                    id=f"{span.trace_id}/{span.span_id}",
                    parent=f"{span.trace_id}/{span.parent_span_id}" if has_parent else "",
                    name=span.name,
                    scope=group.scope.name if group.scope else "",
                    start=span.start_time_unix_nano,
                    end=span.end_time_unix_nano or None,
                    attributes=_mapping(span.attributes),
                    error=(status.message or "failed") if status.code in _ERROR else None,
                    truncated=span.dropped_attributes_count > 0,
                )


def _mapping(attributes: list[_Attribute]) -> dict[str, Any]:
    return {attribute.key: _value(attribute.value) for attribute in attributes}


def _value(typed: dict[str, Any]) -> Any:
    """The data in an `AnyValue`, such as `{"intValue": "7"}`."""
    kind, value = next(iter(typed.items()), ("", None))
    if kind == "intValue":
        return msgspec.convert(value, int, strict=False)
    if kind not in ("arrayValue", "kvlistValue"):
        return value
    items = msgspec.convert(value, dict[str, list[dict[str, Any]]]).get("values", [])
    if kind == "arrayValue":
        return [_value(item) for item in items]
    return _mapping(msgspec.convert(items, list[_Attribute]))
