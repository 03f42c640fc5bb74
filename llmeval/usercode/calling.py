"""Calls a sync or async function from the event loop, with a time limit."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import queue
import threading
import time
from collections.abc import Awaitable, Callable
from typing import Any

from llmeval.core.errors import LlmevalError, UserCodeError
from llmeval.usercode.importing import owner, set_owner
from llmeval.usercode.loading import explain
from llmeval.usercode.watchdog import ADVICE, marked, watchdog

STUCK = 1  # seconds of silence after a timeout, after which an event loop is given up

SEPARATE_LOOP = contextvars.ContextVar("separate_loop", default=False)
"""Whether the user's async functions run on a separate event loop.

It is set when llmeval made the engine's loop. On a caller's loop they stay there, since the
caller's clients and locks are tied to it.
"""


class Hung(UserCodeError):
    """The function did not return in time."""


class _SyncCall:
    """A call of a sync function, in a daemon thread. A stuck one does not block exit.

    The threads share one queue, so that one of them can make several quick calls in a row. Waking
    a thread for each would take longer than the call.
    """

    _waiting: "queue.SimpleQueue[_SyncCall]" = queue.SimpleQueue()
    _spare_threads = threading.Semaphore(0)

    def __init__(self, function: Callable[[Any], Any], argument: Any) -> None:
        self._function, self._argument = function, argument
        self._context = contextvars.copy_context()
        self._future = asyncio.get_running_loop().create_future()
        self._thread: int | None = None
        self._abandoned = False

    async def result(self) -> Any:
        if not self._spare_threads.acquire(blocking=False):
            threading.Thread(target=self._work, daemon=True, name="llmeval-user-code").start()
        self._waiting.put(self)
        try:
            result, error = await self._future
        except asyncio.CancelledError:
            self._abandon()
            raise
        self._spare_threads.release()
        if error:
            raise error
        return result

    @classmethod
    def _work(cls) -> None:
        with contextlib.suppress(SystemExit, RuntimeError):  # abandoned, or the loop has closed
            while cls._waiting.get()._make():
                pass

    def _make(self) -> bool:
        """Make the call in this thread. False if it was abandoned, which ends the thread."""
        self._thread = threading.get_ident()
        outcome: tuple[Any, BaseException | None] = None, None
        try:
            if not self._abandoned:
                outcome = self._context.run(self._function, self._argument), None
        except BaseException as error:
            outcome = None, error
        self._thread = None
        if self._abandoned:
            return False
        self._future.get_loop().call_soon_threadsafe(self._deliver, outcome)
        return True

    def _deliver(self, outcome: Any) -> None:
        if not self._future.done():
            self._future.set_result(outcome)

    def _abandon(self) -> None:
        """End the thread at its next bytecode, so that an endless loop slows nothing else."""
        import ctypes

        self._abandoned = True
        if thread := self._thread:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread), ctypes.py_object(SystemExit)
            )


class _Loop:
    """The event loop for the user's async functions, where one that blocks stalls no request."""

    current: "_Loop | None" = None

    def __init__(self) -> None:
        self._loop, self._suspect_since = asyncio.new_event_loop(), 0.0
        threading.Thread(target=self._loop.run_forever, daemon=True, name="llmeval-async").start()

    @classmethod
    async def run(cls, awaitable: Awaitable[Any]) -> Any:
        if not SEPARATE_LOOP.get():
            return await awaitable
        own = await cls._responsive()
        future = asyncio.run_coroutine_threadsafe(_outcome(awaitable), own._loop)
        try:
            result, error = await asyncio.wrap_future(future)
        except asyncio.CancelledError:  # it may be stuck for good
            own._suspect_since = own._suspect_since or time.monotonic()
            own._loop.call_soon_threadsafe(setattr, own, "_suspect_since", 0.0)
            raise
        if error:
            raise error
        return result

    @classmethod
    async def _responsive(cls) -> "_Loop":
        """The current loop, unless it is stuck. It is kept if possible, for what is tied to it."""
        while cls.current and (since := cls.current._suspect_since):
            if time.monotonic() > since + STUCK:
                cls.current = None
            else:
                await asyncio.sleep(0.01)
        cls.current = cls.current or cls()
        return cls.current


async def _outcome(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    try:
        return await awaitable, None
    except (Exception, SystemExit) as error:
        return None, error


async def _result(function: Callable[[Any], Any], argument: Any, timeout: float, what: str) -> Any:
    await asyncio.sleep(0)  # lets the store commit what has arrived, in case this never returns
    marked_call, marked_wait = marked(what, timeout, ADVICE.get())
    is_stream = inspect.isgenerator(argument) or inspect.isasyncgen(argument)
    project = owner(argument if is_stream else function)
    with watchdog(timeout), project.running() if project else contextlib.nullcontext():
        if inspect.iscoroutinefunction(function):
            result = function(argument)
        else:
            result = await _SyncCall(functools.partial(marked_call, function), argument).result()
        if inspect.isawaitable(result):
            result = await _Loop.run(marked_wait(result))
    if project and (inspect.isgenerator(result) or inspect.isasyncgen(result)):
        set_owner(result, project)  # its code runs in the call that reads it
    return result


async def call(
    function: Callable[[Any], Any], argument: Any, timeout: float, what: str = "Your Python"
) -> Any:
    """Call a function with one argument, and return its result.

    Any exception, `sys.exit` or timeout becomes an LlmevalError. A call that cannot be timed out
    ends the process: see `watchdog`. That message starts with `what`, such as `The metric "tone"`.
    """
    try:
        async with asyncio.timeout(timeout) as limit:
            return await _result(function, argument, timeout, what)
    except (LlmevalError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        task = asyncio.current_task()
        if task and task.cancelling():
            raise asyncio.CancelledError from None
        if limit.expired():
            raise Hung(f'no result within {timeout:g} s. Raise "timeout" to wait longer') from None
        raise UserCodeError(explain(error)) from None
