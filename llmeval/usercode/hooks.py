"""Tells a listener what Python code reads from outside, and changes nothing that the code gets.

Python has audit events for files and folders. It has none for a look at the environment or for a
test of whether a file exists, so those are wrapped. Nothing here can see what a C library or
another process reads by itself.
"""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

Action = Literal["read", "write", "list", "look for", "get", "set", "scan"]
"""The first four come with a path. "get" comes with a variable's name, and "set" with its name and
value. A "scan" goes through the whole environment, and stands for each "get" that is part of it.
"""
Listener = Callable[[Action, Any], None]

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_LISTING = frozenset({"os.listdir", "os.scandir", "pathlib.Path.glob", "pathlib.Path.rglob"})
_EVENTS = _LISTING | {"open", "os.rename", "os.remove"}
_EXISTENCE_TESTS = (os.path, ("exists", "isfile", "isdir")), (Path, ("exists", "is_file", "is_dir"))


@functools.cache
def install(listener: Listener) -> None:
    """Call `listener` from now on, in the thread that acts, before it does so."""
    sys.addaudithook(functools.partial(_audit, listener))
    _wrap_environment(listener)
    for holder, names in _EXISTENCE_TESTS:
        for name in names:
            setattr(holder, name, _wrapped_test(holder, name, listener))


def _audit(listener: Listener, event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS:
        return
    if event in _LISTING:
        listener("list", arguments[0] or ".")
    elif event != "open" or arguments[2] & _WRITING:
        listener("write", arguments[1 if event == "os.rename" else 0])
    # `os.open` has no mode, and its path may be relative to another folder than the working one.
    elif arguments[1] is not None or os.access(arguments[0], os.F_OK):
        listener("read", arguments[0])


def _wrap_environment(listener: Listener) -> None:
    """The object stays the same, since other modules hold on to it."""
    scan = threading.local()  # the very strings that this thread's last scan gave as names

    class Environment(type(os.environ)):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            if id(name) not in getattr(scan, "names", ()):
                listener("get", name)
            return super().__getitem__(name)

        def __setitem__(self, name: str, value: str) -> None:
            listener("set", (name, value))
            super().__setitem__(name, value)

        def __iter__(self) -> Iterator[str]:
            listener("scan", None)
            scan.names = {id(name): name for name in super().__iter__()}
            yield from scan.names.values()

    with contextlib.suppress(TypeError):  # a test has put a plain dict in its place
        os.environ.__class__ = Environment


def _wrapped_test(holder: Any, name: str, listener: Listener) -> Callable[..., bool]:
    test: Callable[..., bool] = getattr(holder, name)

    @functools.wraps(test)
    def wrapped(*arguments: Any, **options: Any) -> bool:
        if arguments:
            listener("look for", arguments[0])
        return test(*arguments, **options)

    if holder is os.path:
        wrapped.__module__ = holder.__name__  # which is where `pickle` must find it
    return wrapped
