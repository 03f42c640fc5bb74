"""Hashes a function that was handed over as an object, as `reach` does one that a file names.

Its globals and closure may have been set while the program ran, so their values count.
"""

import ast
import dis
import functools
import inspect
import re
from collections.abc import Iterator
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from llmeval.core.jsontext import digest
from llmeval.core.runs import Source
from llmeval.usercode import reach, syntax
from llmeval.usercode.origins import is_library

_SCALARS = (type(None), bool, int, float, complex, str, bytes, PurePath)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def of_function(function: Any, root: Path) -> Source:
    """The hash of a function and all that it uses; empty if some object cannot be inspected."""
    try:
        described = _Describer(root).describe(function)
        nodes = _nodes(function) if isinstance(function, FunctionType) else []
    except (*reach.UNREADABLE, TypeError, RuntimeError):
        return reach.UNKNOWN
    return Source(digest(described), syntax.variables_read(nodes[0]) if len(nodes) == 1 else None)


def _nodes(function: FunctionType) -> list[ast.AST]:
    """The functions that start on its line: itself, and any lambda beside it."""
    lines, _ = inspect.findsource(function.__code__)
    found: list[ast.AST] = []
    for node in ast.walk(_tree("".join(lines))):
        if isinstance(node, _FUNCTIONS):
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            if first == function.__code__.co_firstlineno:
                found.append(node)
    if not found:
        raise ValueError("its source has changed since it was loaded")
    return found


@functools.lru_cache(maxsize=16)
def _tree(source: str) -> ast.Module:
    return ast.parse(source)


def _names(code: CodeType) -> Iterator[tuple[str, str]]:
    """Each global that code loads and each module that it imports, with the instruction."""
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "IMPORT_NAME"):
            yield step.opname, step.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _own_file(value: Any) -> Path | None:
    file = getattr(inspect.getmodule(value), "__file__", None)
    return Path(file) if file and not is_library(file) else None


class _Describer:
    """Turns live objects into plain data that can be hashed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._seen: dict[int, Any] = {}

    def describe(self, value: Any) -> Any:
        """A value as plain data. Raises TypeError for one that cannot be looked into."""
        if isinstance(value, _SCALARS):
            return ascii(value)
        if isinstance(value, set | frozenset):
            return sorted(digest(self.describe(item)) for item in value)
        if id(value) in self._seen:
            return list(self._seen).index(id(value))
        self._seen[id(value)] = value
        match value:
            case list() | tuple():
                return [self.describe(item) for item in value]
            case dict():
                return self.describe(list(value.items()))
            case re.Pattern():
                return self.describe([value.pattern, value.flags])
            case functools.partial():
                return self.describe([value.func, value.args, value.keywords])
            case MethodType():
                return self.describe([value.__func__, value.__self__])
            case FunctionType():
                return self._function(value)
            case ModuleType() | type():
                return self._named(value)
        if inspect.isbuiltin(value):
            return [value.__qualname__, self.describe(value.__self__)]
        return self.describe([type(value), vars(value)])

    def _named(self, value: ModuleType | type) -> Any:
        if not (file := _own_file(value)):
            if getattr(value, "__module__", None) == "__main__":
                raise TypeError("a class without a file")
            return value.__name__
        whole = isinstance(value, ModuleType)
        name = reach.EVERYTHING if whole else value.__qualname__.partition(".")[0]
        return _known(reach.of_names(file, [name], self._root))

    def _function(self, function: FunctionType) -> Any:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        held = self.describe([cells, function.__defaults__, function.__kwdefaults__])
        file = function.__code__.co_filename
        if is_library(file) or file.startswith("<frozen"):
            return [function.__module__, function.__qualname__, held]
        used = {}
        for instruction, name in sorted(set(_names(function.__code__))):
            if instruction == "IMPORT_NAME":
                used[f"import {name}"] = _known(reach.of_snippet(f"import {name}", self._root))
            elif name in syntax.INTROSPECTION:
                raise TypeError("it may reach any name")
            elif name in function.__globals__:
                used[name] = self.describe(function.__globals__[name])
        nodes = _nodes(function)
        # Lambdas on one line are told apart by their compiled code.
        code = function.__code__
        own = [code.co_code.hex(), code.co_names, ascii(code.co_consts)] if nodes[1:] else None
        return [syntax.meaning(nodes), own, held, used]


def _known(source: Source) -> str:
    if not source.hash:
        raise TypeError("its source cannot be read")
    return source.hash
