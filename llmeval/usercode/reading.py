"""Notes what the user's code reads besides its argument, such as a prompt.txt or a variable."""

import contextlib
import contextvars
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from llmeval.core.reads import ENVIRONMENT, EXISTENCE, LISTING, VARIABLE
from llmeval.core.sensitivity import SYSTEM_NAME
from llmeval.usercode import callers, hooks
from llmeval.usercode.callers import Caller, Spelling
from llmeval.usercode.hashing import current_hash, is_dotenv, note_setting
from llmeval.usercode.origins import is_library

_IGNORED_FOLDERS = frozenset({".llmeval", ".git", "__pycache__"})

WATCHERS: contextvars.ContextVar[tuple["Reads", ...] | None] = contextvars.ContextVar(
    "watchers", default=None
)
"""The watchers of what is read in this context. None in a thread that llmeval did not start."""

_active: dict[object, "Reads"] = {}
_read_on_import: set[tuple[Path, str]] = set()
_written_on_import: set[str] = set()
_thread = threading.local()


class Reads:
    """What code has read while it was watched.

    `files` maps each key, as in `core.reads`, to the hash that it had when it was first read. It
    covers the project's folder, the git repository around it, and the folder of the reading code.
    `on_change(key, hash)` is called, from any thread, for each new key. It is called with None
    when the code changes what it had read, which is then a log or a cache.
    """

    def __init__(
        self,
        root: Path,
        on_change: Callable[[str, str | None], None] | None = None,
        *,
        importing: bool = False,
    ) -> None:
        self.files: dict[str, str] = {}
        self._root, self._on_change, self._importing = root, on_change, importing
        self._seen: set[str] = set()
        self._done: set[tuple[hooks.Action, str]] = set()
        self._to_recheck: dict[str, set[object]] = {}
        """Some keys, each with the calls that may have read it."""
        self._spellings: dict[CodeType, Spelling] = {}
        self._lock = threading.RLock()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Watch this context, with the tasks and threads that its code starts."""
        hooks.install(_hear)
        token = WATCHERS.set((*(WATCHERS.get() or ()), self))
        _active[key := object()] = self
        try:
            yield
        finally:
            del _active[key]
            with contextlib.suppress(ValueError):  # an abandoned task, closed from another context
                WATCHERS.reset(token)
            if self._to_recheck:
                self._forget_own_changes()

    def _forget_own_changes(self) -> None:
        """No hook sees a C library create the file that the code had looked for."""
        with self._lock, _unheard():
            going_on = _active.copy().keys()
            for key in [k for k, calls in self._to_recheck.items() if going_on.isdisjoint(calls)]:
                del self._to_recheck[key]
                if key in self.files and current_hash(self._root, key) != self.files[key]:
                    self._forget(key)

    def _hear_of_path(self, action: hooks.Action, path: str) -> None:
        if (action, path) in self._done:
            return
        caller = callers.caller()
        with self._lock:
            if action == "write":
                self._wrote(path)
            elif not _counts(action, path, caller, self._root):
                return
            elif path not in _written_on_import and (name := self._name(path, caller)):
                if action == "read":
                    self._note(name)
                elif action == "look for":
                    self._note(EXISTENCE + name)
                elif caller:
                    self._listed(name, path, caller)
            self._done.add((action, path))

    def _hear_of_variable(self, name: str, *, is_copied: bool) -> None:
        """A library's own variables do not count, nor all the others when code copies them."""
        if VARIABLE + name in self._seen or SYSTEM_NAME.fullmatch(name):
            return
        if not (caller := callers.caller()) or caller.is_importing:
            return
        if (caller.is_direct and not is_copied) or self._spelling(caller).names(name):
            self._note(VARIABLE + name)

    def _hear_of_scan(self) -> None:
        if ENVIRONMENT not in self._seen and (by := callers.caller()) and not by.is_importing:
            self._note(ENVIRONMENT)

    def _spelling(self, caller: Caller) -> Spelling:
        if caller.code not in self._spellings:
            self._spellings[caller.code] = callers.spelling(caller.code, self._root)
        return self._spellings[caller.code]

    def _listed(self, name: str, path: str, caller: Caller) -> None:
        """The project's own folder also holds reports and baselines, which come and go."""
        patterns = self._spelling(caller).patterns() if self._root.is_relative_to(path) else None
        for pattern in patterns or {"*"}:
            self._note(f"{LISTING}{name}/{pattern}")

    def _note(self, key: str) -> None:
        with self._lock:
            if key not in self._seen and (content := current_hash(self._root, key)):
                self.files[key] = content
                if self._importing:
                    _read_on_import.add((self._root, key))
                if key.startswith((LISTING, EXISTENCE)):
                    self._to_recheck[key] = {c for c, by in _active.copy().items() if by is self}
                if self._on_change:
                    self._on_change(key, content)
            self._seen.add(key)

    def _wrote(self, path: str) -> None:
        if self._importing:
            _written_on_import.add(path)
        name, folder = _relative(path, self._root), _relative(os.path.dirname(path), self._root)
        for key in name, EXISTENCE + name, f"{LISTING}{folder}/*":
            self._forget(key)

    def _forget(self, key: str) -> None:
        self._seen.add(key)
        was_read = self.files.pop(key, None) or (self._root, key) in _read_on_import
        if was_read and self._on_change:
            self._on_change(key, None)

    def _name(self, path: str, caller: Caller | None) -> str | None:
        """A path relative to the project, or None if it is outside the watched folders."""
        beside = [caller.folder] if caller and caller.folder else []
        folders = [self._root, *filter(_is_specific, [*_repository(self._root), *beside])]
        if any(Path(path).is_relative_to(folder) for folder in folders):
            return _relative(path, self._root)
        if (real := Path(path).resolve()).is_relative_to(self._root):
            return _relative(str(real), self._root)
        return None


def _counts(action: hooks.Action, path: str, caller: Caller | None, root: Path) -> bool:
    """Whether a read is one that the code's own results may rest on."""
    is_direct = caller is not None and caller.is_direct
    # A library puts the project's own .env through the environment, where each variable is seen.
    if is_dotenv(path) and (action == "look for" or path == str(root / ".env")):
        return action == "read" and is_direct
    if action == "list":
        return caller is not None and not caller.is_importing
    return action == "read" or is_direct


def _relative(path: str, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def _is_specific(folder: Path) -> bool:
    """False for the home folder and those above it, which hold every program's settings."""
    return not Path(os.path.expanduser("~")).is_relative_to(folder)


def _repository(root: Path) -> list[Path]:
    return [up for up in root.parents if (up / ".git").exists()][:1]


def _is_data(path: str) -> bool:
    is_ignored = not _IGNORED_FOLDERS.isdisjoint(path.split(os.sep))
    return not (is_ignored or path.endswith((".py", ".pyc")) or is_library(path))


@contextlib.contextmanager
def _unheard() -> Iterator[None]:
    """Hashing a thing reads it again."""
    before, _thread.is_noting = getattr(_thread, "is_noting", False), True
    try:
        yield
    finally:
        _thread.is_noting = before


def _hear(action: hooks.Action, target: Any) -> None:
    if not _active or getattr(_thread, "is_noting", False) or not (watchers := _watchers()):
        return
    # What cannot be examined is left for the user's own call to complain about.
    with _unheard(), contextlib.suppress(OSError, ValueError, TypeError):
        if action == "set":
            if callers.caller():
                note_setting(*target)
        elif action == "scan":
            for watcher in watchers:
                watcher._hear_of_scan()
        elif action in ("get", "copy"):
            for watcher in watchers:
                watcher._hear_of_variable(target, is_copied=action == "copy")
        elif _is_data(path := os.path.abspath(os.fsdecode(target))):
            for watcher in watchers:
                watcher._hear_of_path(action, path)


def _watchers() -> tuple[Reads, ...]:
    """The watchers to tell of a read.

    A thread that the user's code started has no context, so all active watchers are told.
    """
    if (watchers := WATCHERS.get()) is not None:
        return watchers
    if threading.current_thread() is threading.main_thread() or callers.is_in_llmeval():
        return ()
    return tuple({*_active.copy().values()})
