"""Hashes the code that a function can reach, so that two runs can be shown to share it.

Unlike `fingerprint`, which covers whole files, the hash ignores comments, docstrings, layout, and
the functions of a file that this one never uses. When in doubt, a statement counts.
"""

import ast
import functools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from llmeval.core.jsontext import digest
from llmeval.core.runs import Source
from llmeval.usercode import syntax
from llmeval.usercode.origins import is_library

EVERYTHING = "*"
UNKNOWN = Source("", None)
UNREADABLE = (OSError, SyntaxError, ValueError, RecursionError)

_LOADERS = frozenset({"import_module", "__import__", "run_path", "spec_from_file_location", "exec"})
_MAIN_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")


class _Import(NamedTuple):
    """`from ..module import member as name`. A plain `import module` has no member."""

    name: str
    module: str
    level: int = 0
    member: str | None = None


class Reached(NamedTuple):
    """A top-level statement that some code can reach."""

    file: str | None
    """Its real path. None for inline code."""
    lines: range
    node: ast.stmt
    may_keep: bool
    """Whether what it reads may outlive the call that made it read, as in a cache."""


class _Statement:
    """One top-level statement."""

    def __init__(self, node: ast.stmt, *, docstrings: bool) -> None:
        self.node, self._docstrings = node, docstrings
        self.names = syntax.names_of(node)
        self.imports = list(_imports(node))
        self.is_import = isinstance(node, ast.Import | ast.ImportFrom)
        self.is_assignment = isinstance(node, ast.Assign | ast.AnnAssign)
        self.words = self.names.used.union(*self.names.attributes.values())
        # Anything but a definition runs on import, for the sake of its effects.
        defines = self.is_import or self.is_assignment or isinstance(node, syntax.DEFINITIONS)
        self.has_effects = not defines or (self.is_assignment and self._sets_more_than_names())

    def _sets_more_than_names(self) -> bool:
        parts = (n for n in ast.walk(self.node) if isinstance(n, ast.Attribute | ast.Subscript))
        stores = any(isinstance(part.ctx, ast.Store) for part in parts)
        return stores or bool(self.names.assigned_into or self.words & syntax.INTROSPECTION)

    @functools.cached_property
    def hash(self) -> str:
        return digest(syntax.meaning(self.node, docstrings=self._docstrings))

    @functools.cached_property
    def binds_code(self) -> bool:
        """Whether it defines a function or a class, whose code can run after the import."""
        kinds = (*syntax.DEFINITIONS, ast.Lambda)
        return any(isinstance(node, kinds) for node in ast.walk(self.node))

    @property
    def binds_mutable(self) -> bool:
        """Whether it binds an object that other code could change, such as a list."""
        if isinstance(self.node, syntax.DEFINITIONS):
            return isinstance(self.node, ast.ClassDef) or bool(self.node.decorator_list)
        return not (self.is_import or syntax.is_immutable(getattr(self.node, "value", None)))


def _imports(statement: ast.stmt) -> Iterator[_Import]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield _Import(alias.asname or alias.name.partition(".")[0], alias.name)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield _Import(alias.asname or alias.name, node.module or "", node.level, alias.name)


@functools.lru_cache(maxsize=256)
def _parsed(source: bytes) -> list[_Statement]:
    docstrings = b"__doc__" in source or b"getdoc" in source
    statements = []
    for node in ast.parse(source).body:
        is_main = isinstance(node, ast.If) and ast.unparse(node.test) in _MAIN_GUARDS
        for kept in node.orelse if isinstance(node, ast.If) and is_main else [node]:
            if docstrings or not syntax.is_docstring(kept):
                statements.append(_Statement(kept, docstrings=docstrings))
    return statements


class _Module:
    """One file, and the part of it that has been reached."""

    def __init__(self, source: bytes, folder: Path, changers: set[str]) -> None:
        self.statements, self.folder = _parsed(source), folder
        self.wanted: set[str] = set()
        self.exported: set[str] = set()
        """The wanted names that other modules asked for, and may use in any way."""
        self.reached: set[_Statement] = set()
        self.imports: set[_Import] = set()
        self.mutable = {n for s in self.statements if s.binds_mutable for n in s.names.bound}
        self.changers = changers
        """Functions of any module that may change a wanted name, so that their callers matter."""

    def may_change(self, statement: _Statement) -> bool:
        names = statement.names
        changed = names.assigned_into | (names.handed_on & self.mutable)
        return bool(changed & self.wanted or statement.words & self.changers)

    def next_statements(self) -> list[_Statement]:
        """The statements that have been newly reached since the last call."""
        found = []
        for statement in self.statements:
            self.changers.update([i.name for i in statement.imports if i.member in self.changers])
            if (changes := self.may_change(statement)) and statement.binds_code:
                self.changers |= statement.names.bound
            wanted = EVERYTHING in self.wanted or statement.names.bound & self.wanted
            matters = changes or wanted or statement.has_effects
            if matters and not statement.is_import and statement not in self.reached:
                found.append(statement)
        self.reached.update(found)
        return found

    def described(self, statement: _Statement, path: Path | None) -> Reached:
        node, names = statement.node, statement.names
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        has_state = statement.binds_mutable or names.assigned_into or names.handed_on & self.mutable
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        lines = range(first, (node.end_lineno or first) + 1)
        return Reached(str(path) if path else None, lines, node, bool(has_state) or not is_function)

    def summary(self) -> str | None:
        """A hash of what has been reached; None if nothing has."""
        hashes = [statement.hash for statement in self.statements if statement in self.reached]
        imports = sorted(map(digest, self.imports))
        return digest((hashes, imports)) if hashes or imports else None


class _Walk:
    """Follows names through the project's modules until nothing new is reached."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._modules: dict[Path | None, _Module] = {}
        self._changers: set[str] = set()
        elsewhere = (Path(entry).resolve() for entry in sys.path)
        self._folders = [root, *(folder for folder in elsewhere if not is_library(folder))]

    def snippet(self, source: str) -> None:
        self._modules[None] = module = _Module(source.encode(), self._root, self._changers)
        module.wanted.add(EVERYTHING)

    def want(self, path: Path, names: Iterable[str]) -> _Module:
        path = path.resolve()
        if path not in self._modules:
            self._modules[path] = _Module(path.read_bytes(), path.parent, self._changers)
        module = self._modules[path]
        module.exported.update(names)
        module.wanted |= module.exported
        return module

    def find(self, dotted: str, near: Path, level: int = 0) -> Path | None:
        """The project's file for a module's name."""
        folders = [(near / "_").parents[level - 1]] if level else [near, *self._folders]
        for folder in folders:
            base = folder.joinpath(*dotted.split("."))
            for path in base / "__init__.py", *([Path(f"{base}.py")] if dotted else []):
                if path.is_file():
                    return None if is_library(path) else path
        loaded = getattr(sys.modules.get(dotted), "__file__", None)  # as in an editable install
        usable = loaded and not level and loaded.endswith(".py") and not is_library(loaded)
        return Path(str(loaded)) if usable else None

    def _finish(self) -> None:
        progress = None
        while progress != (progress := self._progress()):
            for module in list(self._modules.values()):
                for statement in module.next_statements():
                    self._visit(module, statement)
                self._follow_imports(module)

    def hash(self) -> str:
        self._finish()
        return digest(sorted(filter(None, (m.summary() for m in self._modules.values()))))

    def reached(self) -> list[Reached]:
        self._finish()
        return [
            module.described(statement, path)
            for path, module in self._modules.items()
            for statement in module.statements
            if statement in module.reached or module.imports.intersection(statement.imports)
        ]

    def _progress(self) -> list[int]:
        return [
            len(m.wanted) + len(m.exported) + len(m.reached) + len(m.changers)
            for m in self._modules.values()
        ]

    def _visit(self, module: _Module, statement: _Statement) -> None:
        module.wanted |= statement.names.used
        if statement.words & syntax.INTROSPECTION:
            module.wanted.add(EVERYTHING)
        for item in statement.imports:  # those inside a function or a `try`
            self._import(module, item, statement.names.attributes.get(item.name, {""}))
        if statement.words & _LOADERS:  # there is no telling which file it loads
            for folder in module.folder, self._root:
                for path in [*folder.glob("*.py"), *folder.glob("[!.]*/*.py")]:
                    self.want(path, [EVERYTHING])

    def _follow_imports(self, module: _Module) -> None:
        for statement in module.statements:
            for item in statement.imports if statement.is_import else ():
                if item.name == EVERYTHING or {item.name, EVERYTHING} & module.wanted:
                    uses = (s.names.attributes.get(item.name, ()) for s in module.reached)
                    attributes = set[str]().union(*uses)
                    exported = item.name in module.exported or EVERYTHING in module.wanted
                    self._import(module, item, {""} if exported else attributes)
                    module.imports.add(item)
                else:
                    self._import(module, item, None)

    def _import(self, module: _Module, item: _Import, attributes: set[str] | None) -> None:
        """Reach what an import runs, and unless `attributes` is None, what is taken from it."""
        parts = [*filter(None, item.module.split(".")), *filter(None, [item.member])]
        for depth in range(0 if item.level else 1, len(parts) + 1):
            if not (path := self.find(".".join(parts[:depth]), module.folder, item.level)):
                continue
            names: set[str] = set()
            if attributes is not None and depth < len(parts):
                names = {parts[depth]} | (set() if item.member else attributes)
            elif attributes is not None:
                dotted = not item.member and item.name == parts[0] and depth > 1
                names = {""} if dotted else attributes
            self.want(path, {name or EVERYTHING for name in names})


def statements(code: str | frozenset[tuple[Path, str]], root: Path) -> list[Reached] | None:
    """What inline code, or some names of some files, can reach. None if that cannot be read."""
    walk = _Walk(root)
    try:
        if isinstance(code, str):
            walk.snippet(code)
        else:
            for path, name in code:
                walk.want(path, [name])
        return walk.reached()
    except UNREADABLE:
        return None


def of_snippet(source: str, root: Path) -> Source:
    """The hash of inline code, and of what it reaches in the project's modules."""
    walk = _Walk(root)
    try:
        walk.snippet(source)
        return Source(walk.hash(), syntax.variables_read(ast.parse(source)))
    except UNREADABLE:
        return UNKNOWN


def of_target(target: str, root: Path) -> Source:
    """The hash of a function given as `file.py:name` or `module:name`. No code is run."""
    file, _, name = target.rpartition(":")
    walk = _Walk(root)
    path = root / file if file.endswith(".py") else walk.find(file, root)
    if path is None:  # an installed package's, which is known by its name
        return Source(digest(target), None)
    return of_names(path, [name], root)


def of_names(path: Path, names: list[str], root: Path) -> Source:
    """The hash of some module-level names of one file, and of what they reach."""
    walk = _Walk(root)
    try:
        module = walk.want(path, names)
        binders = [s.node for s in module.statements if s.names.bound.intersection(names)]
        variables = syntax.variables_read(binders[0]) if len(binders) == 1 else None
        return Source(walk.hash(), variables)
    except UNREADABLE:
        return UNKNOWN
