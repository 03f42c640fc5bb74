"""Keeps a project's .env from the session's ordinary tests."""

import contextlib
import os
from collections.abc import Iterator


class Environment:
    """The variables that loading a project adds. They are only set while its run goes on."""

    def __init__(self) -> None:
        self._added: dict[str, str] = {}
        self._applied: set[str] = set()

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        """Take whatever is added inside this out of the environment again."""
        before = set(os.environ)
        try:
            yield
        finally:
            self._added |= {name: os.environ.pop(name) for name in os.environ.keys() - before}

    def apply(self) -> None:
        """Set the variables. Like .env itself, this overrides none."""
        self._applied = self._added.keys() - os.environ.keys()
        os.environ.update({name: self._added[name] for name in self._applied})

    def withdraw(self) -> None:
        while self._applied:
            os.environ.pop(self._applied.pop(), None)
