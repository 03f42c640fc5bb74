"""Sees each span as it starts. This is the only module that imports OpenTelemetry.

A span processor would not do. It needs a provider, which the user may keep private, set later or
never set; it gets no span that a sampler dropped; and it gets only 128 attributes of each. So the
tracers' own `start_span` is wrapped. What the user's processors and exporters get does not change.
"""

import functools
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple

from opentelemetry import trace as api

from llmeval.core import jsontext
from llmeval.tracing import recording
from llmeval.tracing.spans import Span


def watch_sdk(sdk: ModuleType) -> None:
    """Watch the tracers of every provider, whether it is made before or after this."""
    original = sdk.Tracer.start_span

    @functools.wraps(original)
    def start_span(tracer: Any, *args: Any, **kwargs: Any) -> api.Span:
        span = original(tracer, *args, **kwargs)
        scope = getattr(getattr(tracer, "_instrumentation_scope", None), "name", "")
        return _watched(span, scope, *args, **kwargs)

    sdk.Tracer.start_span = start_span


def watch_api(module: ModuleType) -> None:
    """Watch the tracers that do nothing because no global provider has been set yet."""
    original = getattr(module.ProxyTracer, "_tracer", None)
    if not isinstance(original, property):
        return  # in a version that works otherwise, such an application reports no steps

    def tracer(proxy: Any) -> api.Tracer:
        real: api.Tracer = original.__get__(proxy)
        if isinstance(real, api.NoOpTracer) and recording.is_wanted():
            return _TracerWithoutProvider(getattr(proxy, "_instrumenting_module_name", ""))
        return real

    module.ProxyTracer._tracer = property(tracer)


class _TracerWithoutProvider(api.NoOpTracer):
    def __init__(self, scope: str) -> None:
        self._scope = scope

    def start_span(self, *args: Any, **kwargs: Any) -> api.Span:
        return _watched(super().start_span(*args, **kwargs), self._scope, *args, **kwargs)

    @contextmanager
    def start_as_current_span(  # type: ignore[override]
        self, *args: Any, end_on_exit: bool = True, **kwargs: Any
    ) -> Iterator[api.Span]:
        options = {k: v for k, v in kwargs.items() if k.endswith("_exception")}
        with api.use_span(self.start_span(*args, **kwargs), end_on_exit, **options) as span:
            yield span


def _watched(
    span: api.Span,
    scope: str,
    name: str,
    context: Any = None,
    kind: Any = None,
    attributes: Mapping[str, Any] | None = None,
    links: Any = None,
    start_time: int | None = None,
    *args: Any,
    **kwargs: Any,
) -> api.Span:
    """The span to hand to the application. From `name` on, these are `start_span`'s arguments."""
    if not recording.is_wanted():
        return span
    if not span.is_recording():
        span = _UnexportedSpan(name, span.get_span_context(), start_time)
    parent = api.get_current_span(context).get_span_context()
    recording.add(_LiveSpan(span, parent, scope, attributes or {}))
    return span


class _LiveSpan:
    """A span, with a copy of its attributes that no limit of the user's provider cuts short."""

    def __init__(
        self, span: Any, parent: api.SpanContext, scope: str, attributes: Mapping[str, Any]
    ) -> None:
        # Without a provider all span ids are 0, so a span is known by its context object.
        self.id, self.parent = str(id(span.get_span_context())), str(id(parent))
        self._span, self._scope, self._attributes = span, scope, dict(attributes)
        self._ended: Span | None = None  # a stray is read by every try that was at work
        set_one: Callable[[str, Any], None] = span.set_attribute
        set_many: Callable[[Mapping[str, Any]], None] = span.set_attributes
        copy = self._attributes

        def set_attribute(key: str, value: Any) -> None:
            copy[key] = value
            set_one(key, value)

        def set_attributes(attributes: Mapping[str, Any]) -> None:
            copy.update(attributes)
            set_many(attributes)

        span.set_attribute, span.set_attributes = set_attribute, set_attributes

    def read(self) -> Span:
        if self._ended:
            return self._ended
        span = self._span
        end = span.end_time  # read first, since another thread may be ending it
        given = self._attributes.copy()
        attributes = {str(key): _plain(value) for key, value in given.items()}
        error = None
        if span.status.status_code is api.StatusCode.ERROR:
            error = span.status.description or _exception(span) or attributes.get("error.type")
            error = str(error or "failed")
        read = Span(
            id=self.id,
            parent=self.parent,
            name=str(span.name),
            scope=self._scope,
            start=span.start_time,
            end=end,
            attributes=attributes,
            error=error,
        )
        self._ended = None if end is None else read
        return read


def _plain(value: Any) -> Any:
    """OpenTelemetry only logs a value that it cannot take, so here it must not raise either."""
    if type(value) in (str, int, float, bool):
        return value
    try:
        return jsontext.plain(value)
    except (TypeError, ValueError, RecursionError):
        return None


def _exception(span: Any) -> str:
    """The last exception that was recorded on a span, in words."""
    for event in reversed(span.events):
        if event.name == "exception":
            parts = (event.attributes.get(f"exception.{key}") for key in ("type", "message"))
            return ": ".join(str(part) for part in parts if part)
    return ""


class _Event(NamedTuple):
    name: str
    attributes: Mapping[str, Any]


class _UnexportedSpan(api.Span):
    """Takes the place of a span that nobody records, so that libraries fill it in all the same.

    It has that span's ids and flags, so samplers and outgoing headers see no difference.
    """

    def __init__(self, name: str, context: api.SpanContext, start_time: int | None) -> None:
        self._context = api.SpanContext(
            context.trace_id,
            context.span_id,
            context.is_remote,
            context.trace_flags,
            context.trace_state,
        )
        self.name, self.status = name, api.Status()
        self.start_time = start_time or time.time_ns()
        self.end_time: int | None = None
        self.events: list[_Event] = []

    def get_span_context(self) -> api.SpanContext:
        return self._context

    def is_recording(self) -> bool:
        return self.end_time is None

    def end(self, end_time: int | None = None) -> None:
        self.end_time = self.end_time or end_time or time.time_ns()

    def update_name(self, name: str) -> None:
        self.name = name

    def set_status(
        self, status: api.Status | api.StatusCode, description: str | None = None
    ) -> None:
        self.status = status if isinstance(status, api.Status) else api.Status(status, description)

    def add_event(self, name: str, attributes: Any = None, timestamp: int | None = None) -> None:
        self.events.append(_Event(name, attributes or {}))

    def record_exception(self, exception: BaseException, *args: Any, **kwargs: Any) -> None:
        kind = type(exception).__name__
        self.add_event("exception", {"exception.type": kind, "exception.message": str(exception)})

    def set_attribute(self, key: str, value: Any) -> None:
        """Its `_LiveSpan` keeps the attributes."""

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        """Its `_LiveSpan` keeps the attributes."""

    def add_link(self, context: api.SpanContext, attributes: Any = None) -> None:
        """Links are not read."""
