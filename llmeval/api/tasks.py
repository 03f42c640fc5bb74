"""The sync and async forms of a public function whose result is more than its run's tries."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, Protocol, TypeVar

from llmeval.api.execution import OpenRun, named_form, run_to_end
from llmeval.api.results import Results

P = ParamSpec("P")
T = TypeVar("T")
Found = TypeVar("Found", covariant=True)


class Task(Protocol[Found]):
    """Checked work that takes at most one run, such as a race."""

    def settled(self) -> Found | None:
        """The result, if it needs no call."""

    def open(self) -> OpenRun:
        """Begin the run."""

    def load(self) -> None:
        """Do the slow part of `open` ahead of it."""

    def conclude(self, results: Results) -> Found:
        """The result, once the run is closed."""


def task_forms(
    prepare: Callable[P, Task[T]], returns: type[T]
) -> tuple[Callable[P, T], Callable[P, Coroutine[Any, Any, T]]]:
    """The functions `name` and `name_async`, with the arguments and docstring of `_name`."""

    @functools.wraps(prepare)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        task = prepare(*args, **kwargs)
        if (found := task.settled()) is not None:
            return found
        return task.conclude(run_to_end(task.open()))

    @functools.wraps(prepare)
    async def call_async(*args: P.args, **kwargs: P.kwargs) -> T:
        task = await asyncio.to_thread(prepare, *args, **kwargs)
        if (found := await asyncio.to_thread(task.settled)) is not None:
            return found
        await asyncio.to_thread(task.load)
        return await asyncio.to_thread(task.conclude, await task.open().complete())

    return named_form(call, "", returns), named_form(call_async, "_async", returns)
