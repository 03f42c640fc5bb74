"""Runs the async engine from plain code, whether or not that code has an event loop running."""

import asyncio
import contextlib
import contextvars
import functools
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from llmeval import usercode
from llmeval.core.errors import UserCodeError
from llmeval.engine import context

P = ParamSpec("P")
T = TypeVar("T")

GRACE = 5  # seconds that the replies in flight get to arrive, once a run is interrupted
_CLOSING = 3  # seconds more, to store them


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


async def _to_the_end(task: asyncio.Task[Any]) -> None:
    """Wait for a task, and then end those that it left behind, which may have calls to store."""
    await asyncio.wait([task])
    if left := asyncio.all_tasks() - {asyncio.current_task()}:
        for each in left:
            each.cancel()
        await asyncio.wait(left, timeout=_CLOSING)


def wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    """A coroutine's result, from a loop in a thread of its own. Ctrl-C cancels it."""
    runner = asyncio.Runner(loop_factory=_new_loop)
    loop = runner.get_loop()
    (variables := contextvars.copy_context()).run(usercode.SEPARATE_LOOP.set, True)
    task = loop.create_task(coroutine, context=variables)
    done = threading.Event()

    def drive() -> None:
        try:
            loop.run_until_complete(_to_the_end(task))
        finally:
            done.set()
            runner.close()

    thread = threading.Thread(target=drive, daemon=True, name="llmeval")
    try:
        thread.start()  # the work may be well under way before this returns
        while not done.wait(0.2):  # an endless wait cannot be interrupted on Windows
            pass
    except KeyboardInterrupt:
        for seconds in GRACE + _CLOSING, _CLOSING:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(task.cancel)
            with contextlib.suppress(KeyboardInterrupt):  # a second Ctrl-C cuts the wait short
                if done.wait(seconds):
                    break
        raise
    thread.join(1)
    return task.result()


async def _joined(run: context.RunContext, coroutine: Coroutine[Any, Any, T]) -> T:
    context.RUN_CONTEXT.set(run)
    return await coroutine


def in_run(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """An async function that, when a run's own metric awaits it, works on that run's loop."""

    @functools.wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        coroutine, run = function(*args, **kwargs), context.current()
        if run is None or run.loop is asyncio.get_running_loop():
            return await coroutine
        future = asyncio.run_coroutine_threadsafe(_joined(run, coroutine), run.loop)
        return await asyncio.wrap_future(future)

    return call


def blocking(
    function: Callable[P, Coroutine[Any, Any, T]],
) -> Callable[P, T]:
    """The sync form of `name_async`. From a metric's thread, it joins that metric's run."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if (run := context.current()) is None:
            return wait_for(function(*args, **kwargs))
        try:
            running = asyncio.get_running_loop()
        except RuntimeError:
            running = None
        if running is run.loop:
            raise UserCodeError(f"in an async function, write: await {function.__name__}(...)")
        coroutine = _joined(run, function(*args, **kwargs))
        return asyncio.run_coroutine_threadsafe(coroutine, run.loop).result()

    call.__name__ = call.__qualname__ = function.__name__.removesuffix("_async")
    return call
