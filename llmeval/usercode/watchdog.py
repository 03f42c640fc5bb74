"""Ends the process, with a clear message, when a call holds Python's interpreter past its timeout.

A pattern that backtracks in `re.match` does that. No other thread can run meanwhile, so neither a
timeout nor Ctrl-C can end the call, and whatever acts must do so without the interpreter:

- A thread keeps rewinding a timer. Once it no longer can, the timer fires again and again, and
  `faulthandler` writes the busy thread's stack into a pipe. The timer counts processor time, so a
  suspended run or a sleeping laptop is safe.
- A small child process, `watchdog_process.py`, reads those stacks. When the time is up, it prints
  the message and sends SIGQUIT.
- SIGQUIT's handler is C's `_exit`, which takes the signal's number, 3, as the exit code.
"""

import atexit
import contextlib
import contextvars
import faulthandler
import functools
import json
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

from llmeval.usercode.origins import OURS

BEAT = 0.25  # seconds between rewinds, and between stacks once the timer has run out
PATIENCE = 1  # seconds of processor time without a rewind before the first stack
LINGER = 5  # seconds without a call before the child process ends

ADVICE = contextvars.ContextVar(
    "advice",
    default='The replies that had arrived are stored. Go on with "llmeval run --resume".',
)
"""The last sentences of the message: how to go on with whatever the calls are part of."""

_INTERRUPTS = signal.SIGINT, signal.SIGTERM


def _call(function: Callable[[Any], Any], argument: Any) -> Any:
    return function(argument)


async def _wait(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


@functools.lru_cache(maxsize=1024)
def marked(what: str, timeout: float, advice: str) -> tuple[FunctionType, FunctionType]:
    """Copies of `_call` and `_wait` whose name is a description of the call.

    The child process sees only stacks, so a frame's name is the one way to tell it what is stuck.
    """
    name = json.dumps([timeout, what[:60], advice])
    return (
        FunctionType(_call.__code__.replace(co_name=name), globals()),
        FunctionType(_wait.__code__.replace(co_name=name), globals()),
    )


class _Watchdog:
    """The child process and the timer. Signals are only taken over while calls are going on."""

    lock = threading.RLock()
    current: "_Watchdog | None" = None

    def __init__(self) -> None:
        import ctypes

        handler = ctypes.c_void_p
        prototype = ctypes.PYFUNCTYPE(handler, ctypes.c_int, handler)
        self._set_handler = prototype(("PyOS_setsig", ctypes.pythonapi))
        self._exit = ctypes.cast(ctypes.CDLL(None)._exit, handler)
        self._timeouts: list[float] = []
        self._idle_beats = 0
        (stacks, self._stacks), (interrupts, self._interrupts) = os.pipe(), os.pipe()
        script = str(Path(__file__).with_name("watchdog_process.py"))
        descriptors = stacks, interrupts, _terminal()
        try:
            self._child = os.posix_spawn(
                sys.executable,
                [sys.executable, "-I", "-S", script, str(os.getpid()), OURS],
                os.environ,
                file_actions=[(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in enumerate(descriptors)],
                setsigmask=[*_INTERRUPTS, signal.SIGQUIT],
            )
        except OSError:
            self._close_pipes()
            raise
        finally:
            os.close(stacks)
            os.close(interrupts)
        os.set_blocking(self._stacks, False)
        os.set_blocking(self._interrupts, False)
        threading.Thread(target=self._beat, daemon=True, name="llmeval-watchdog").start()

    def enter(self, timeout: float) -> None:
        self._timeouts.append(timeout)
        self._idle_beats = 0
        if len(self._timeouts) > 1:
            return
        self._quit_handler = self._set_handler(signal.SIGQUIT, self._exit)
        faulthandler.register(signal.SIGVTALRM, self._stacks, all_threads=False)
        for number in _INTERRUPTS:
            if callable(signal.getsignal(number)):
                faulthandler.register(number, self._interrupts, all_threads=False, chain=True)
        self._rewind()

    def leave(self, timeout: float) -> None:
        if self._timeouts:
            self._timeouts.remove(timeout)
            if not self._timeouts:
                self._release_signals()

    def _release_signals(self) -> None:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        faulthandler.unregister(signal.SIGVTALRM)
        self._set_handler(signal.SIGQUIT, self._quit_handler)
        for number in _INTERRUPTS:
            wanted = signal.getsignal(number)
            faulthandler.unregister(number)
            # Unregistering brings back Python's handler, which the program may since have removed.
            if isinstance(wanted, signal.Handlers):
                self._set_handler(number, int(wanted))

    def _rewind(self) -> None:
        signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE, BEAT)
        with contextlib.suppress(OSError):
            os.write(self._stacks, f"alive {max(self._timeouts)}\n".encode())

    def _beat(self) -> None:
        pause = threading.Event()  # not time.sleep, which the user's tests may have mocked
        while self._idle_beats < LINGER / BEAT or not self._stop_if_idle():
            pause.wait(BEAT)
            with self.lock:
                if self._timeouts:
                    self._rewind()
                else:
                    self._idle_beats += 1
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self._child, 0)

    def _stop_if_idle(self) -> bool:
        with self.lock:
            if not self._timeouts:
                self.stop()
            return _Watchdog.current is not self

    def stop(self) -> None:
        """Give the signals back, and let the child process end."""
        if _Watchdog.current is self:
            _Watchdog.current = None
            if self._timeouts:
                self._timeouts.clear()
                self._release_signals()
            self._close_pipes()

    def _close_pipes(self) -> None:
        os.close(self._stacks)
        os.close(self._interrupts)


def _terminal() -> int:
    """Standard error. pytest captures that, so its plugin keeps a copy of the real one."""
    return getattr(sys.modules.get("llmeval.pytest_plugin"), "real_stderr", None) or 2


def _stop() -> None:
    with _Watchdog.lock:
        if _Watchdog.current:
            _Watchdog.current.stop()


def _stop_after_fork() -> None:
    _Watchdog.lock = threading.RLock()  # the thread that may hold it is not in this process
    _stop()


if sys.platform != "win32":
    atexit.register(_stop)
    os.register_at_fork(after_in_child=_stop_after_fork)


@contextlib.contextmanager
def watchdog(timeout: float) -> Iterator[None]:
    """Watch over one call. On Windows, or where no process can be started, it does nothing."""
    with _Watchdog.lock:
        if _Watchdog.current is None and sys.platform != "win32":
            with contextlib.suppress(OSError, AttributeError):
                _Watchdog.current = _Watchdog()
        if watcher := _Watchdog.current:
            watcher.enter(timeout)
    try:
        yield
    finally:
        if watcher:
            with _Watchdog.lock:
                watcher.leave(timeout)
