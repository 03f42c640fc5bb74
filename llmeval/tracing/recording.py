"""Gives each span that starts in this process to the try that caused it."""

import contextvars
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from llmeval.tracing.spans import Span
from llmeval.tracing.trace import Trace, may_matter, read_trace


class LiveSpan(Protocol):
    """A span that may still change."""

    id: str
    parent: str

    def read(self) -> Span: ...


class Recording:
    """The spans of one call of an application."""

    __slots__ = "spans", "strays"

    def __init__(self) -> None:
        self.spans: list[LiveSpan] = []
        self.strays: list[LiveSpan] = []
        """Those that started meanwhile, and may belong to this try or to another."""

    def trace(self) -> Trace | None:
        """What they show; None if they have nothing to say about models, tools or retrieval."""
        if not (self.spans or self.strays):
            return None
        has_gaps = any(may_matter(stray.read()) for stray in self.strays)
        trace = read_trace([span.read() for span in self.spans], has_gaps=has_gaps)
        return None if trace == Trace() else trace


_IGNORED = Recording()
_current = contextvars.ContextVar[Recording | None]("recording", default=None)
_lock = threading.RLock()
_active: set[Recording] = set()
_owners: dict[str, Recording] = {}
"""The active recording that has each span, by the span's id."""


@contextmanager
def recording() -> Iterator[Recording]:
    """Record the spans that start within this block, and in the tasks and threads that copy it."""
    own = Recording()
    token = _current.set(own)
    with _lock:
        _active.add(own)
    try:
        yield own
    finally:
        with _lock:
            _active.remove(own)
            for span in own.spans:
                del _owners[span.id]
        _current.reset(token)


@contextmanager
def unrecorded() -> Iterator[None]:
    """Spans that start within this block are no application's: a metric's, say, or a judge's."""
    token = _current.set(_IGNORED)
    try:
        yield
    finally:
        _current.reset(token)


def is_wanted() -> bool:
    """Whether a span that starts here and now could belong to a try."""
    return bool(_active) and _current.get() is not _IGNORED


def add(span: LiveSpan) -> None:
    """Give a span that has just started to its try, known by the context or by the span's parent.

    If neither tells, or they disagree, each try that it could belong to is in doubt.
    """
    with _lock:
        claims = _current.get(), _owners.get(span.parent)
        owners = {claim for claim in claims if claim is not None and claim in _active}
        if len(owners) == 1:
            _owners[span.id] = owner = owners.pop()
            if _owners.get(span.parent) is not owner:  # such as the host program's own span
                span.parent = ""
            owner.spans.append(span)
        else:
            for doubted in owners or _active:
                doubted.strays.append(span)
