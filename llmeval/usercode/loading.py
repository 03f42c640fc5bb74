"""Finds a function by `file.py:name`, and compiles code written inside a YAML file."""

import ast
import functools
import importlib
import importlib.util
import inspect
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.core.jsontext import digest

_MODULE_ENDINGS = ".py", "/__init__.py"
_OURS = str(Path(__file__).parent.parent)


def explain(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's code that it passed."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, ModuleNotFoundError) and error.name:
        text = _lacking(error.name)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((_OURS, "<frozen"))
    ]
    libraries = (sys.base_prefix, sys.prefix)
    own = [frame for frame in frames if not frame.filename.startswith(libraries)] or frames
    if not own:
        return text
    frame = own[-1]
    name = Path(frame.filename).name if Path(frame.filename).is_absolute() else frame.filename
    return f"{text} ({name}, line {frame.lineno}{f': {frame.line}' if frame.line else ''})"


def _lacking(module: str) -> str:
    package = module.partition(".")[0]
    return f'it imports "{module}", which is not installed. Install the package "{package}"'


def _importable(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


@functools.cache
def _module(path: Path, source: bytes) -> ModuleType:
    """Run from source, never from bytecode, which misses an edit made within the same second."""
    module = ModuleType(f"{path.stem}_{digest(str(path))[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, str(path), "exec"), vars(module))
    return module


def load(target: Any, root: Path, where: str) -> Callable[[Any], Any]:
    """A function of one argument: given as such, as `file.py:name` or as `package.module:name`."""
    function = target if callable(target) else _find(str(target), root, where)
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise ConfigError(f"{where}: {shown(target)} must be a function of one argument.") from None
    except ValueError:  # a built-in that does not tell its signature
        pass
    return function  # type: ignore[no-any-return]


def _find(target: str, root: Path, where: str) -> Any:
    file, _, name = target.rpartition(":")
    if not file or not name.isidentifier():
        raise ConfigError(f'{where} is {shown(target)}, but must look like "file.py:function".')
    path = root / file
    if file.endswith(".py") and not path.is_file():
        raise ConfigError(f"{where}: there is no file {file} in the project's folder.")
    _importable(root)
    try:
        if file.endswith(".py"):
            _importable(path.parent)
            module = _module(path, path.read_bytes())
        else:
            module = importlib.import_module(file)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{where}: cannot load {file}: {explain(error)}.") from None
    if not hasattr(module, name):
        functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise ConfigError(f'{where}: {file} has no "{name}". {suggest(name, functions)}')
    return getattr(module, name)


def fingerprint(code: Any, root: Path, target: Any = None) -> str:
    """Changes with a function's file, or any of the project's that it or a snippet imports.

    `target` is how the function was named, which may be by another file than it is defined in.
    """

    def imported(source: bytes, folder: Path) -> list[Path]:
        names = [module.replace(".", "/") for module in _imports(source)]
        return [up / f"{n}{end}" for n in names for up in (root, folder) for end in _MODULE_ENDINGS]

    sources: dict[Path | None, bytes] = {}
    if isinstance(code, Snippet):
        sources[None] = ast.unparse(code.tree).encode()
        pending = imported(sources[None], root)
    else:
        inner = inspect.unwrap(getattr(code, "func", code))
        compiled = getattr(inner, "__code__", getattr(type(inner).__call__, "__code__", None))
        pending = [Path(compiled.co_filename)] if compiled else []
        pending += [root / target.rpartition(":")[0]] if isinstance(target, str) else []
    while pending:
        if (path := pending.pop()) not in sources and _is_users(path):
            sources[path] = path.read_bytes()
            pending += imported(sources[path], path.parent)
    return digest((getattr(code, "__qualname__", None), sorted(sources.values())))


def _is_users(path: Path) -> bool:
    return not str(path).startswith(_OURS + os.sep) and path.is_file()


@functools.lru_cache(maxsize=4096)
def _imports(source: bytes) -> list[str]:
    """Every name in a file's import statements that could be a module."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return []
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            names += [node.module] if node.module else []
            names += [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
    return names


class Snippet:
    """Inline Python. Bad syntax and missing packages are found before it first runs."""

    def __init__(self, source: str, root: Path, where: str) -> None:
        self.where = where
        try:
            self.tree = ast.parse(source)
            self._code = compile(self.tree, where, "exec")
        except (SyntaxError, ValueError) as error:
            line = getattr(error, "lineno", 1)
            raise ConfigError(f"{where}, line {line}: {error.args[0]}. Fix the Python.") from None
        _importable(root)
        for statement in self.tree.body:
            if isinstance(statement, ast.Import):
                modules = [alias.name for alias in statement.names]
            else:
                modules = [statement.module or ""] if isinstance(statement, ast.ImportFrom) else []
            for module in modules:
                package = module.partition(".")[0]
                if package and package not in sys.modules and not importlib.util.find_spec(package):
                    raise ConfigError(f"{where}: {_lacking(module)}, or change the code.")

    def __call__(self, names: dict[str, Any], tree: ast.Module | None = None) -> dict[str, Any]:
        """Run it, or a changed copy of its `tree`, and return `names` with what it has set."""
        exec(compile(tree, self.where, "exec") if tree else self._code, names)
        return names
