"""Notes what the user's code reads besides its argument, such as a prompt.txt or a variable."""

import contextlib
import contextvars
import os
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from llmeval.core.reads import DOTENV, ENVIRONMENT, EXISTENCE, LISTING, SET_IN, VARIABLE
from llmeval.core.sensitivity import SYSTEM_NAME
from llmeval.usercode import callers, hooks, spelling
from llmeval.usercode.callers import Caller, Place
from llmeval.usercode.hashing import current_hash, dotenv_values, is_dotenv, note_setting
from llmeval.usercode.origins import is_data, relative, watched_name
from llmeval.usercode.spelling import Spelling

WATCHERS: contextvars.ContextVar[tuple["Reads", ...] | None] = contextvars.ContextVar(
    "watchers", default=None
)
"""The watchers of what is read in this context. None in a thread that llmeval did not start."""

_active: dict[object, "Reads"] = {}
_dotenvs: dict[Path, frozenset[str]] = {}
"""By project: the keys of the dotenv files that its code has read."""
_written_on_import: set[str] = set()
_thread = threading.local()


class Read(NamedTuple):
    """Something that code has read or changed, and where in the code that was."""

    key: str
    """As in `core.reads`."""
    hash: str | None
    """None if the code changed it, as it does a log or a cache."""
    places: tuple[Place, ...] = ()
    libraries: frozenset[str] = frozenset()
    """The packages through which it read."""
    is_asked_for: bool = True
    """False if a library or a scan came upon it."""
    is_named: bool = False
    """Whether the files of that code have its name."""
    is_stray: bool = False
    """Whether it was in a thread of the user's, which may have been working for any call."""


class Reads:
    """What code has read while it was watched.

    `files` maps each key, as in `core.reads`, to the hash that it had when it was first read. It
    covers the project's folder, the git repository around it, and the folder of the reading code.
    `log` is appended to, from any thread, once for each key and each place that reads it.
    """

    def __init__(self, root: Path, log: list[Read], *, importing: bool = False) -> None:
        self.files: dict[str, str] = {}
        self._root, self._log, self._importing = root, log, importing
        self._changed: set[str] = set()
        self._done: set[tuple[hooks.Action, Any, object]] = set()
        self._to_recheck: dict[str, set[object]] = {}
        """Some keys, each with the calls that may have read it."""
        self._spellings: dict[tuple[CodeType, ...], Spelling] = {}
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

    def assume(self, keys: Iterable[str]) -> None:
        """Note things as read, though no hook saw it."""
        with self._lock, _unheard():
            for key in keys:
                self._note_dotenvs(None)
                self._note(key, None)

    def _hear(self, action: hooks.Action, target: Any, caller: Caller | None) -> None:
        where = caller and (caller.places, caller.libraries)
        if (event := (action, target, where)) in self._done:
            return
        with self._lock:
            if action == "write":
                self._wrote(target)
            elif action not in ("get", "scan"):
                self._hear_of_path(action, target, caller)
            elif caller and not caller.is_importing:
                if action == "scan":
                    self._scanned(os.environ, caller)
                elif caller.is_direct or self._spelling(caller).names(target):
                    self._note_variable(target, caller, is_asked_for=caller.is_direct)
            self._done.add(event)

    def _hear_of_path(self, action: hooks.Action, path: str, caller: Caller | None) -> None:
        if path in _written_on_import or not _counts(action, path, caller):
            return
        if caller and is_dotenv(path):
            self._loaded_dotenv(path, caller)
            if not caller.is_direct:
                return
        if not (name := watched_name(path, self._root, caller.folder if caller else None)):
            return
        if action == "look for" and caller:
            if caller.is_direct or self._spelling(caller).names_file(name, ending=True):
                self._note(EXISTENCE + name, caller)
        elif action == "list" and caller:
            self._listed(name, path, caller)
        else:
            self._note(name, caller, is_asked_for=caller is None or caller.is_direct)

    def _loaded_dotenv(self, path: str, caller: Caller) -> None:
        """From now on a variable may get its value from this file."""
        if (name := relative(path, self._root)) != ".env":  # that one is in the environment
            _dotenvs[self._root] = _dotenvs.get(self._root, frozenset()) | {DOTENV + name}
            self._note_scan(caller, SET_IN + name)
        self._scanned([*os.environ, *dotenv_values(Path(path))], caller)

    def _scanned(self, names: Iterable[str], caller: Caller) -> None:
        """Of all the variables that code goes through, only those that it names count."""
        self._note_scan(caller)
        self._note_dotenvs(caller)
        words = self._spelling(caller)
        for name in filter(words.may_load, set(names)):
            has_prefix = caller.is_direct and words.has_prefix_of(name)
            self._note_variable(name, caller, is_asked_for=has_prefix)

    def _note_scan(self, caller: Caller, source: str = "") -> None:
        for file in {place.file for place in caller.places}:
            self._note(ENVIRONMENT + relative(self._root / file, self._root) + source, caller)

    def _note_variable(self, name: str, caller: Caller, *, is_asked_for: bool) -> None:
        if not SYSTEM_NAME.fullmatch(name):
            self._note_dotenvs(caller)
            self._note(VARIABLE + name, caller, is_asked_for=is_asked_for)

    def _note_dotenvs(self, caller: Caller | None) -> None:
        for key in _dotenvs.get(self._root, ()):
            self._note(key, caller)

    def _spelling(self, caller: Caller) -> Spelling:
        if (codes := tuple(caller.codes)) not in self._spellings:
            self._spellings[codes] = spelling.joined(spelling.of_code(c, self._root) for c in codes)
        return self._spellings[codes]

    def _listed(self, name: str, path: str, caller: Caller) -> None:
        """The project's own folder also holds reports and baselines, which come and go."""
        patterns = self._spelling(caller).patterns() if self._root.is_relative_to(path) else None
        for pattern in patterns or {"*"}:
            self._note(f"{LISTING}{name}/{pattern}", caller)

    def _note(self, key: str, caller: Caller | None, *, is_asked_for: bool = True) -> None:
        # A variable is hashed anew, as a dotenv file may have been read in the meantime.
        is_variable = key.startswith(VARIABLE)
        known = None if is_variable else self.files.get(key)
        if key in self._changed:
            return
        if not (content := known or current_hash(self._root, key, _dotenvs.get(self._root, ()))):
            return
        if not known and key.startswith((LISTING, EXISTENCE)):
            self._to_recheck[key] = {c for c, by in _active.copy().items() if by is self}
        self.files[key] = content
        read = Read(key, content, is_asked_for=is_asked_for, is_stray=WATCHERS.get() is None)
        if caller:
            words = self._spelling(caller)
            is_named = words.names(key[len(VARIABLE) :]) if is_variable else words.names_file(key)
            read = read._replace(
                places=caller.places, libraries=caller.libraries, is_named=is_named
            )
        self._log.append(read)

    def _wrote(self, path: str) -> None:
        if self._importing:
            _written_on_import.add(path)
        name, folder = relative(path, self._root), relative(os.path.dirname(path), self._root)
        for key in name, EXISTENCE + name, f"{LISTING}{folder}/*":
            self._forget(key)

    def _forget(self, key: str) -> None:
        if key not in self._changed:
            self._changed.add(key)
            self.files.pop(key, None)
            self._log.append(Read(key, None))


def _counts(action: hooks.Action, path: str, caller: Caller | None) -> bool:
    """Whether a read is one that the code's own results may rest on."""
    if is_dotenv(path):  # one machine has the file, and another has real variables
        return action == "read" and caller is not None
    return action == "read" or (caller is not None and not caller.is_importing)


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
        elif action in ("get", "scan") or is_data(target := os.path.abspath(os.fsdecode(target))):
            caller = callers.caller()
            for watcher in watchers:
                watcher._hear(action, target, caller)


def _watchers() -> tuple[Reads, ...]:
    """The watchers to tell of a read.

    A thread that the user's code started has no context, so all active watchers are told.
    """
    if (watchers := WATCHERS.get()) is not None:
        return watchers
    if threading.current_thread() is threading.main_thread() or callers.is_in_llmeval():
        return ()
    return tuple({*_active.copy().values()})
