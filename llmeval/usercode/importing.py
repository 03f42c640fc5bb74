"""Gives each run its own project's modules, as they are now, in a process that makes many runs.

Python has one `sys.modules` and one `sys.path`, so one project at a time is installed in them. Its
modules are kept from run to run until one of their files changes.
"""

import atexit
import contextlib
import importlib
import importlib.util
import os
import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from llmeval.core.jsontext import digest
from llmeval.core.reads import ENVIRONMENT
from llmeval.usercode import host_modules, reach
from llmeval.usercode.hashing import changed_reads
from llmeval.usercode.origins import is_library
from llmeval.usercode.reading import Read, Reads
from llmeval.usercode.relevance import Relevance

_lock = threading.RLock()
_projects: dict[Path, "ProjectModules"] = {}
_owners: "weakref.WeakKeyDictionary[Any, ProjectModules]" = weakref.WeakKeyDictionary()


class _Imported(NamedTuple):
    """What one module was made from."""

    path: Path
    source: bytes
    reads: Reads


class ProjectModules:
    """The modules that one project's code has imported, and the folders that they come from."""

    installed: "ProjectModules | None" = None

    def __init__(self, root: Path) -> None:
        self.root = root
        self.is_checked = False
        self.depth = 0
        """How many imports and calls of its code are going on."""
        self._added_to_path: list[str] = []
        self._displaced: dict[str, ModuleType] = {}
        self._relevance: dict[Any, Relevance | None] = {}
        self._forget()

    def _forget(self) -> None:
        self.imported: dict[str, _Imported] = {}
        self.namespaces: set[str] = set()
        self.log: list[Read] = []
        """What its modules have read and written, on import or in any call."""
        self.call_reads = Reads(self.root, self.log)
        self.set_aside: dict[str, ModuleType] = {}  # those that are out of sys.modules
        self._folders = [str(self.root)]
        self._conflicts: set[str] = set()
        self._environment = _contents(self.root / ".env")

    def _is_stale(self) -> bool:
        # What a call has read may sit in a cache of the code's own, and not be read again.
        has_read = any(not key.startswith(ENVIRONMENT) for key in self.call_reads.files)
        if has_read or changed_reads(self.root, self.call_reads.files):
            return True
        if self._environment != _contents(self.root / ".env"):
            return True
        return any(
            _contents(path) != source or changed_reads(self.root, reads.files)
            for path, source, reads in list(self.imported.values())
        )

    def check(self) -> None:
        """Drop all modules if any is out of date, as each may hold on to parts of the others."""
        self.is_checked = True
        self._relevance.clear()
        self.uninstall()
        importlib.invalidate_caches()
        conflicts = host_modules.conflicting(self._folders)
        if self._is_stale() or conflicts != self._conflicts:
            self._forget()
            self._conflicts = host_modules.conflicting(self._folders)

    def _install(self) -> None:
        if other := ProjectModules.installed:
            other.uninstall()
        ProjectModules.installed = self
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)
        for folder in self._folders:
            self._put_on_path(folder)
        self._conflicts |= self.set_aside.keys() & sys.modules.keys()
        for name in self.set_aside.keys() - self._conflicts:
            sys.modules[name] = self.set_aside.pop(name)
        if self.depth:
            self._displace()

    def uninstall(self) -> None:
        """Take this project's modules and folders out of `sys.modules` and `sys.path`."""
        if ProjectModules.installed is not self:
            return
        ProjectModules.installed = None
        if self.depth:
            self._put_back()
        for name in (self.imported.keys() | self.namespaces) - self._conflicts:
            if module := sys.modules.pop(name, None):
                self.set_aside[name] = module
        for name, module in self.set_aside.items():
            # `from package import name` would still find it on a package that the host imported.
            package, _, last = name.rpartition(".")
            if package in sys.modules and vars(sys.modules[package]).get(last) is module:
                delattr(sys.modules[package], last)
        while self._added_to_path:
            with contextlib.suppress(ValueError):
                sys.path.remove(self._added_to_path.pop())

    def _put_on_path(self, folder: str) -> None:
        sys.path.insert(0, folder)
        self._added_to_path.append(folder)

    def _displace(self) -> None:
        """Take the place of the host program's modules of the same names, until `_put_back`."""
        for name in self._conflicts - self._displaced.keys():
            if name in sys.modules:
                self._displaced[name] = sys.modules.pop(name)
            if name in self.set_aside:
                sys.modules[name] = self.set_aside.pop(name)

    def _put_back(self) -> None:
        if not self._conflicts:
            return
        packages = {name.partition(".")[0] for name in self._conflicts}
        own = self.imported.keys() | self.namespaces
        self._conflicts |= {name for name in own if name.partition(".")[0] in packages}
        for name in self._conflicts & sys.modules.keys():
            self.set_aside[name] = sys.modules.pop(name)
        sys.modules.update(self._displaced)
        self._displaced.clear()

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Inside this, `import` finds this project's modules."""
        with _lock:
            if ProjectModules.installed is not self:
                self._install()
            if not self.depth:
                self._displace()
            self.depth += 1
        try:
            yield
        finally:
            with _lock:
                self.depth -= 1
                if not self.depth and ProjectModules.installed is self:
                    self._put_back()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Like `active`, for a call of its code."""
        with self.active(), self.call_reads.watching():
            yield

    def run_file(self, path: Path) -> ModuleType:
        """The module of a file, under a name that no other file has."""
        name = f"{path.stem}_{digest(str(path))[:8]}"
        with _lock:
            if name in self.imported and self.imported[name].source != _contents(path):
                self.check()
            if (folder := str(path.parent)) not in self._folders:
                self.uninstall()
                self._folders.append(folder)
                self._conflicts |= host_modules.conflicting([folder])
        with self.active():
            if name not in self.imported or name not in sys.modules:
                sys.modules[name] = module = ModuleType(name)
                module.__file__ = str(path)
                self.execute(module, path)
            return sys.modules[name]

    def execute(self, module: ModuleType, path: Path) -> None:
        """Run a module from source. Bytecode would miss an edit made within the same second."""
        name, source = module.__name__, path.read_bytes()
        reads, path_before = Reads(self.root, self.log, importing=True), set(sys.path)
        self.imported[name] = _Imported(path, source, reads)
        try:
            with reads.watching():
                exec(compile(source, str(path), "exec", dont_inherit=True), vars(module))
        except BaseException:
            self.imported.pop(name, None)
            sys.modules.pop(name, None)
            raise
        finally:
            # Folders that the code itself puts on the path come and go with the project too.
            for folder in set(sys.path) - path_before - set(self._folders):
                self._folders.append(folder)
                self._added_to_path.append(folder)

    def relevance(self, code: str | frozenset[tuple[Path, str]]) -> Relevance | None:
        """Judges reads for some code, as `reach.statements` takes it."""
        if code not in self._relevance:
            with self.active():
                statements = reach.statements(code, self.root)
            self._relevance[code] = Relevance(statements) if statements else None
        return self._relevance[code]


class _Loader(SourceFileLoader):
    """Has a project run a module, so that it records the module's source and the files it reads."""

    def __init__(self, name: str, path: str, project: ProjectModules) -> None:
        super().__init__(name, path)
        self._project = project

    def exec_module(self, module: ModuleType) -> None:
        self._project.execute(module, Path(self.path))


class _Finder:
    """While a project's code runs, hands the import of the user's own files to that project."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        project = ProjectModules.installed
        if project is None or not project.depth:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (other.find_spec(name, path, target) for other in later if _can_find(other))
        if (spec := next(filter(None, specs), None)) is None:
            return None
        if spec.origin is None:
            if not all(map(is_library, spec.submodule_search_locations or ())):
                project.namespaces.add(name)
        elif _is_own_source(spec.origin):  # even if another loader, such as pytest's, wants it
            spec.loader = _Loader(name, os.path.abspath(spec.origin), project)
        return spec


_FINDER = _Finder()


def _is_own_source(origin: str) -> bool:
    return origin.endswith(".py") and not is_library(origin) and os.path.isfile(origin)


def _can_find(finder: object) -> bool:
    return hasattr(finder, "find_spec")


def _contents(path: Path) -> bytes | None:
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError:
        return None


def start_run() -> None:
    """Have each project look for edits when its code is next loaded. Call it before planning."""
    for project in list(_projects.values()):
        project.is_checked = False


def end_run() -> None:
    """Take the project's modules and folders out of the host program's way. They stay cached."""
    with _lock:
        if (project := ProjectModules.installed) and not project.depth:
            project.uninstall()


@atexit.register
def _put_back_at_exit() -> None:
    """Put every module that was set aside into `sys.modules`, as Python finalizes only those.

    A file that is left open in any other is closed in the wrong order, and loses its buffer.
    """
    for project in _projects.values():
        for name, module in project.set_aside.items():
            sys.modules[f"{name} of {project.root}"] = module


def has_loaded_code() -> bool:
    """Whether any of the user's code has been loaded in this process."""
    return bool(_projects)


def modules_of(root: Path) -> ProjectModules:
    """A project's modules, checked for edits since `start_run`."""
    with _lock:
        if root not in _projects:
            _projects[root] = ProjectModules(root)
        project = _projects[root]
        if not project.is_checked and not project.depth:
            project.check()
        return project


def set_owner(code: object, project: ProjectModules) -> None:
    """Remember whose modules a function or a generator needs while it runs."""
    with contextlib.suppress(TypeError):  # it cannot be hashed or weakly referenced
        _owners[code] = project


def owner(code: object) -> ProjectModules | None:
    """The project that `set_owner` named."""
    try:
        return _owners.get(code)
    except TypeError:
        return None
