"""Notes which data files the user's code reads, such as a prompt.txt that an application loads.

An audit hook sees each file that Python code opens. It cannot see what a C library or another
process opens by itself.
"""

import contextlib
import contextvars
import hashlib
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from llmeval.core.jsontext import DIGEST_LENGTH
from llmeval.usercode.origins import OURS, is_library

ABSENT = "absent"
"""The hash of a file that the code tried to read, but that was not there."""

_EVENTS = frozenset({"open", "os.rename", "os.remove"})
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_IGNORED_FOLDERS = frozenset({".llmeval", ".git", "__pycache__"})
_CHUNK = 1 << 20  # bytes

WATCHERS: contextvars.ContextVar[tuple["FileReads", ...] | None] = contextvars.ContextVar(
    "watchers", default=None
)
"""The watchers of files opened in this context. None in a thread that llmeval did not start."""

_active: dict[object, "FileReads"] = {}
_read_on_import: set[str] = set()
_written_on_import: set[str] = set()
_thread = threading.local()
_hooked = False


class FileReads:
    """The data files that code has read while it was watched.

    `files` maps each path, relative to `root`, to the hash that it had when it was first read. It
    covers the project's folder, the git repository around it, and the folder of the reading code.
    `on_change(path, hash)` is called, from any thread, for each new file. It is called with None
    when the code writes a file that it had read, which is then a log or a cache, and no input.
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
        self._written: set[str] = set()
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Watch this context, with the tasks and threads that its code starts."""
        _install_hook()
        token = WATCHERS.set((*(WATCHERS.get() or ()), self))
        _active[key := object()] = self
        try:
            yield
        finally:
            del _active[key]
            with contextlib.suppress(ValueError):  # an abandoned task, closed from another context
                WATCHERS.reset(token)

    def _read(self, path: str) -> None:
        if path in self._seen:
            return
        with self._lock:
            if path in self._seen:
                return
            name = None if path in _written_on_import else self._name(path)
            if name and (content := file_hash(path)):
                self.files[name] = content
                if self._importing:
                    _read_on_import.add(path)
                if self._on_change:
                    self._on_change(name, content)
            self._seen.add(path)

    def _wrote(self, path: str) -> None:
        if path in self._written:
            return
        with self._lock:
            self._seen.add(path)
            self._written.add(path)
            if self._importing:
                _written_on_import.add(path)
            name = _relative(path, self._root)
            was_read = self.files.pop(name, None) or path in _read_on_import
            if was_read and self._on_change:
                self._on_change(name, None)

    def _name(self, path: str) -> str | None:
        """A file's path relative to the project, or None if it is outside the watched folders."""
        folders = [self._root, *_repository(self._root), *_code_folder()]
        if any(Path(path).is_relative_to(folder) for folder in folders):
            return _relative(path, self._root)
        if (real := Path(path).resolve()).is_relative_to(self._root):
            return _relative(str(real), self._root)
        return None


def changed_files(root: Path, files: Mapping[str, str]) -> list[str]:
    """Those of `FileReads.files` that now have other content, or have come or gone."""
    return sorted(name for name, then in files.items() if file_hash(str(root / name)) != then)


def file_hash(path: str) -> str | None:
    """The same for text with either kind of line ending. None for a folder, a pipe or a device."""
    if os.path.exists(path) and not os.path.isfile(path):
        return None
    content = hashlib.blake2b(digest_size=DIGEST_LENGTH // 2)
    try:
        with open(path, "rb") as file:
            is_text = b"\0" not in file.peek()
            while chunk := file.read(_CHUNK):
                if chunk.endswith(b"\r") and file.peek()[:1] == b"\n":
                    chunk += file.read(1)
                content.update(chunk.replace(b"\r\n", b"\n") if is_text else chunk)
    except OSError:
        return ABSENT
    return content.hexdigest()


def _relative(path: str, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()


def _is_specific(folder: Path) -> bool:
    """False for the home folder and those above it, which hold every program's settings."""
    return not Path(os.path.expanduser("~")).is_relative_to(folder)


def _repository(root: Path) -> list[Path]:
    return [up for up in root.parents if (up / ".git").exists() and _is_specific(up)][:1]


def _stack_files() -> Iterator[str]:
    """The file of each function that this thread is in, from the innermost, except this file."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    return (file for file in files if file != __file__)


def _code_folder() -> list[Path]:
    """The folder of the user's code that is opening a file."""
    for file in _stack_files():
        if file.startswith(OURS):
            break
        if os.path.isabs(file) and not is_library(file):
            folder = Path(os.path.abspath(file)).parent
            return [folder] if _is_specific(folder) else []
    return []


def _is_data(path: str) -> bool:
    *folders, name = path.split(os.sep)
    is_environment = name == ".env" or name.startswith(".env.")
    if is_environment or name.endswith((".py", ".pyc")):
        return False
    return _IGNORED_FOLDERS.isdisjoint(folders) and not is_library(path)


def _install_hook() -> None:
    global _hooked
    if not _hooked:
        _hooked = True
        sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or not _active or getattr(_thread, "is_noting", False):
        return
    _thread.is_noting = True  # hashing a file opens it again
    try:
        # A path that cannot be examined is left for the user's own call to complain about.
        with contextlib.suppress(OSError, ValueError):
            _note(event, arguments)
    finally:
        _thread.is_noting = False


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    target = arguments[1] if event == "os.rename" else arguments[0]
    if isinstance(target, int) or not _is_data(path := os.path.abspath(os.fsdecode(target))):
        return
    is_writing = event != "open" or arguments[2] & _WRITING
    # `os.open` has no mode, and its path may be relative to another folder than the working one.
    if not is_writing and arguments[1] is None and not os.path.isfile(path):
        return
    for watcher in _watchers():
        if is_writing:
            watcher._wrote(path)
        else:
            watcher._read(path)


def _watchers() -> tuple[FileReads, ...]:
    """The watchers to tell of a file that was opened.

    A thread that the user's code started has no context, so all active watchers are told.
    """
    if (watchers := WATCHERS.get()) is not None:
        return watchers
    is_main = threading.current_thread() is threading.main_thread()
    if is_main or any(file.startswith(OURS) for file in _stack_files()):
        return ()
    return tuple({*_active.copy().values()})
