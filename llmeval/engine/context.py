"""Lets the user's own code call models within the run that called it."""

import asyncio
import contextvars
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from llmeval.core.types import Slot
from llmeval.judges import Image
from llmeval.models import ModelClient
from llmeval.tracing.collector import Collector
from llmeval.tracing.recording import unrecorded

if TYPE_CHECKING:
    from llmeval.engine.job import Job


class RunContext(NamedTuple):
    """Where a piece of the user's code is being run."""

    client: ModelClient
    job: "Job"
    loop: asyncio.AbstractEventLoop
    slot: Slot | None = None
    """The try that is being made or scored."""
    collector: Collector | None = None
    """Set within an application, whose calls are the steps of its reply."""
    images: Sequence[Image] | None = ()
    """Within a metric, those of the prompt. None if it is not known which prompt that is."""


RUN_CONTEXT = contextvars.ContextVar[RunContext | None]("run_context", default=None)

_busy: dict[int, RunContext] = {}


@contextmanager
def user_code(context: RunContext) -> Iterator[None]:
    """Run an application or a metric in this context."""
    token, _busy[id(context)] = RUN_CONTEXT.set(context), context
    try:
        with unrecorded():  # an application starts a recording of its own within this
            yield
    finally:
        del _busy[id(context)]
        RUN_CONTEXT.reset(token)


def current() -> RunContext | None:
    """The context of the caller, if a run called it.

    A thread that the user's code starts does not inherit one. Its calls must still count against
    the budget, so they join the run. Unless only one try is at work, whose they are is not known.
    """
    context = RUN_CONTEXT.get()
    if context or threading.current_thread() is threading.main_thread():
        return context
    busy = list(_busy.values())
    if len(busy) < 2:
        return busy[0] if busy else None
    if len({id(other.client) for other in busy}) > 1:
        return None
    collectors = [other.collector for other in busy if other.collector]
    for collector in collectors:
        collector.incomplete = True
    stray = Collector(collectors[0].purpose) if collectors else None
    images = busy[0].images if all(other.images == busy[0].images for other in busy) else None
    return busy[0]._replace(slot=None, collector=stray, images=images)
