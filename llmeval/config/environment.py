"""Loads a project's .env into the environment, in place of the one that was loaded before."""

import io
import os
import threading
from pathlib import Path

from llmeval.core import secrets
from llmeval.core.decoding import decoded
from llmeval.core.errors import ConfigError, Notify


class _DotEnv:
    """The variables that a .env file has added to this process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._text = ""
        self._added: dict[str, object] = {}

    def load(self, text: str) -> None:
        with self._lock:
            if text != self._text:  # or else a run that is under way could miss a variable
                self._unload()
            self._text = text
            if text:
                self._add(text)

    def _unload(self) -> None:
        for name, value in self._added.items():
            if _stored(name) is value:
                del os.environ[name]
        self._added.clear()

    def _add(self, text: str) -> None:
        import dotenv

        values = dotenv.dotenv_values(stream=io.StringIO(text))
        new = values.keys() - os.environ.keys()
        try:
            dotenv.load_dotenv(stream=io.StringIO(text))
        finally:
            self._added |= {name: _stored(name) for name in new if name in os.environ}
        for name, value in values.items():  # also those that the environment overrides
            secrets.remember(value or "", name)


def _stored(name: str) -> object:
    """The object that holds a variable's value, to be compared by identity.

    Setting a variable makes a new object even for an equal value, which shows that the caller set
    it.
    """
    return os.environb.get(os.fsencode(name)) if os.supports_bytes_environ else os.environ.get(name)


_dotenv = _DotEnv()


def _text(root: Path, notify: Notify) -> str:
    path = root / ".env"
    return decoded(path.read_bytes(), ".env", notify) if path.is_file() else ""


def dotenv_notices(root: Path) -> list[str]:
    """What the user should know about how a project's .env was read."""
    notices: list[str] = []
    _text(root, notices.append)
    return notices


def load_environment(root: Path | None) -> None:
    """Make the environment that of the project in `root`, and remember its values as secrets.

    Its .env never overrides what the real environment or the caller set. Without a `root`, the
    environment stays as it is.
    """
    if root:
        try:
            _dotenv.load(_text(root, lambda notice: None))
        except UnicodeEncodeError:
            raise ConfigError(
                ".env has text that this locale cannot hold. Set LANG=C.UTF-8."
            ) from None
        except (OSError, ValueError):
            raise ConfigError(".env: not readable as text. Save it as UTF-8.") from None
    secrets.remember_environment()
