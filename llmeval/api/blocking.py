"""Runs the async engine from plain code, whether or not that code has an event loop running."""

import asyncio
import contextvars
import functools
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from llmeval import usercode
from llmeval.core.errors import UserCodeError
from llmeval.engine import RUN_CONTEXT

P = ParamSpec("P")
T = TypeVar("T")

GRACE = 5  # seconds that an interrupted run gets to store what it has


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    """A coroutine's result, from a loop in a thread of its own. Ctrl-C cancels it."""
    runner = asyncio.Runner(loop_factory=_new_loop)
    loop = runner.get_loop()
    (context := contextvars.copy_context()).run(usercode.APART.set, True)
    task = loop.create_task(coroutine, context=context)
    done = threading.Event()

    def drive() -> None:
        try:
            loop.run_until_complete(asyncio.wait([task]))
        finally:
            done.set()
            runner.close()

    thread = threading.Thread(target=drive, daemon=True, name="llmeval")
    thread.start()
    try:
        while not done.wait(0.2):  # an endless wait cannot be interrupted on Windows
            pass
    except KeyboardInterrupt as interrupt:
        loop.call_soon_threadsafe(task.cancel)
        if done.wait(GRACE):
            try:
                task.result()
            except asyncio.CancelledError as cancelled:
                vars(interrupt).update(vars(cancelled))  # such as the results so far
        raise
    thread.join(1)
    return task.result()


def in_run(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """An async function that, when a run's own metric awaits it, works on that run's loop."""

    @functools.wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        coroutine, run_context = function(*args, **kwargs), RUN_CONTEXT.get()
        if run_context is None or run_context.loop is asyncio.get_running_loop():
            return await coroutine
        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(coroutine, run_context.loop)
        )

    return call


def blocking(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """The sync form of `name_async`. From a metric's thread, it joins that metric's run."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if (run_context := RUN_CONTEXT.get()) is None:
            return wait_for(function(*args, **kwargs))
        try:
            running = asyncio.get_running_loop()
        except RuntimeError:
            running = None
        if running is run_context.loop:
            raise UserCodeError(f"in an async function, write: await {function.__name__}(...)")
        return asyncio.run_coroutine_threadsafe(
            function(*args, **kwargs), run_context.loop
        ).result()

    call.__name__ = call.__qualname__ = function.__name__.removesuffix("_async")
    return call
