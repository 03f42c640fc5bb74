"""Finds a function by `file.py:name`, and compiles code written inside a YAML file."""

import ast
import contextlib
import importlib
import importlib.util
import inspect
import sys
import traceback
import weakref
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from llmeval.core import keys
from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.core.secrets import redact
from llmeval.usercode import reach
from llmeval.usercode.importing import ProjectModules, modules_of, owner, set_owner
from llmeval.usercode.origins import OURS, is_library
from llmeval.usercode.relevance import Relevance
from llmeval.usercode.sources import sources

_NAMED_IN: "weakref.WeakKeyDictionary[Any, set[tuple[Path, str]]]" = weakref.WeakKeyDictionary()
"""The files and names that each function was taken from, which need not be where it is defined."""


def explain(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's code that it passed."""
    text = f"{type(error).__name__}: {redact(str(error), message=True)}".removesuffix(": ")
    if isinstance(error, ModuleNotFoundError) and error.name:
        text = _lacking(error.name)
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((OURS, "<frozen"))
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


def load(
    target: Any, root: Path, where: str, keywords: Collection[str] = ()
) -> Callable[[Any], Any]:
    """A function, given as such, as `file.py:name` or as `package.module:name`.

    It must take one argument, and these `keywords`.
    """
    function = find(target, root, where)
    try:
        inspect.signature(function).bind(None, **dict.fromkeys(keywords))
    except TypeError as error:
        wanted = "one argument" + (' and the keywords under "with"' if keywords else "")
        raise ConfigError(
            f"{where}: {shown(target)} must be a function of {wanted}: {error}."
        ) from None
    except ValueError:  # a built-in that does not tell its signature
        pass
    return function  # type: ignore[no-any-return]


def find(target: Any, root: Path, where: str) -> Any:
    """What `load` would give, whatever arguments it takes."""
    if not callable(target):
        return _find(str(target), root, where)
    if getattr(target, "__module__", None) in modules_of(root).imported:
        set_owner(target, modules_of(root))  # as one that a provider returns
    return target


def _find(target: str, root: Path, where: str) -> Any:
    file, _, name = target.rpartition(":")
    if not file or not name.isidentifier():
        raise ConfigError(f'{where} is {shown(target)}, but must look like "file.py:function".')
    path = root / file
    if file.endswith(".py") and not path.is_file():
        raise ConfigError(f"{where}: there is no file {file} in the project's folder.")
    project = modules_of(root)
    try:
        if file.endswith(".py"):
            module = project.run_file(path)
        else:
            with project.active():
                module = importlib.import_module(file)
    except (Exception, SystemExit) as error:
        raise ConfigError(f"{where}: cannot load {file}: {explain(error)}.") from None
    if not hasattr(module, name):
        functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise ConfigError(f'{where}: {file} has no "{name}". {suggest(name, functions)}')
    set_owner(function := getattr(module, name), project)
    if (source := getattr(module, "__file__", None)) and not is_library(source):
        with contextlib.suppress(TypeError):  # it cannot be hashed or weakly referenced
            _NAMED_IN.setdefault(function, set()).add((Path(source), name))
    return function


def origin(code: Any) -> tuple[ProjectModules | None, Relevance | None]:
    """The project that loaded a function or a snippet, and what judges reads for that code.

    One that no file names, as when a provider returns it, may use anything of its module.
    """
    if isinstance(code, Snippet):
        return code.project, code.project.relevance(code.source)
    if (project := owner(code)) is None:
        return None, None
    names = _NAMED_IN.get(code, set())
    if not names and (module := project.imported.get(getattr(code, "__module__", ""))):
        names = {(module.path, reach.EVERYTHING)}
    return project, project.relevance(frozenset(names))


def unseen_reads(code: Any, root: Path) -> Iterable[str]:
    """The keys of what a function may rest on in modules that the host program imported."""
    project, relevance = origin(code)
    if project is None and inspect.isfunction(code) and not is_library(code.__code__.co_filename):
        file, outermost = code.__code__.co_filename, code.__qualname__.partition(".")[0]
        names = code.__code__.co_names if outermost == "<lambda>" else [outermost]
        statements = reach.statements(frozenset((Path(file), name) for name in names), root)
        # The values that it takes from its own module are part of its hash: see `live`.
        return Relevance(statements).unseen(root, [file]) if statements else ()
    if not (project and relevance):
        return ()
    return relevance.unseen(root, [str(module.path) for module in project.imported.values()])


def fingerprint(code: Any, root: Path, target: Any = None) -> str:
    """A hash of a function's file or a snippet, and of the project's files that it imports.

    `target` is how the function was named, which may be by another file than it is defined in.
    """
    if isinstance(code, Snippet):
        found = sources(root, inline=ast.unparse(code.tree).encode())
    else:
        inner = inspect.unwrap(getattr(code, "func", code))
        compiled = getattr(inner, "__code__", getattr(type(inner).__call__, "__code__", None))
        files = [Path(compiled.co_filename)] if compiled else []
        files += [root / target.rpartition(":")[0]] if isinstance(target, str) else []
        found = sources(root, files)
    return keys.code_key(getattr(code, "__qualname__", None), found)


class Snippet:
    """Inline Python. Bad syntax and missing packages are found before it first runs."""

    def __init__(self, source: str, root: Path, where: str) -> None:
        self.source, self.where = source, where
        try:
            self.tree = ast.parse(source)
            self._code = compile(self.tree, where, "exec")
        except (SyntaxError, ValueError) as error:
            line = getattr(error, "lineno", 1)
            raise ConfigError(f"{where}, line {line}: {error.args[0]}. Fix the Python.") from None
        self.project = modules_of(root)
        with self.project.active():
            self._require_imports()

    def _require_imports(self) -> None:
        for statement in self.tree.body:
            if isinstance(statement, ast.Import):
                modules = [alias.name for alias in statement.names]
            else:
                modules = [statement.module or ""] if isinstance(statement, ast.ImportFrom) else []
            for module in modules:
                package = module.partition(".")[0]
                if package and package not in sys.modules and not importlib.util.find_spec(package):
                    raise ConfigError(f"{self.where}: {_lacking(module)}, or change the code.")

    def __call__(self, names: dict[str, Any], tree: ast.Module | None = None) -> dict[str, Any]:
        """Run it, or a changed copy of its `tree`, and return `names` with what it has set."""
        with self.project.running():
            exec(compile(tree, self.where, "exec") if tree else self._code, names)
        return names
