"""Lets the user's own code call models within the run that called it."""

import asyncio
import contextvars
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from llmeval.engine.client import Session
    from llmeval.engine.job import Job


class RunContext(NamedTuple):
    """`in_subject` is true within the application under test, whose calls are its samples."""

    session: "Session"
    job: "Job"
    loop: asyncio.AbstractEventLoop
    in_subject: bool = False


RUN_CONTEXT: contextvars.ContextVar[RunContext | None] = contextvars.ContextVar(
    "run_context", default=None
)
