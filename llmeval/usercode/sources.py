"""Finds the source files behind a piece of the user's code, without running any."""

import ast
import functools
from collections.abc import Iterable
from pathlib import Path

from llmeval.usercode.origins import OURS

_MODULE_ENDINGS = ".py", "/__init__.py"


def sources(root: Path, files: Iterable[Path] = (), inline: bytes | None = None) -> list[bytes]:
    """The text of these files or this inline code, and of the project's files that they import."""

    def imported(source: bytes, folder: Path) -> list[Path]:
        names = [module.replace(".", "/") for module in imported_names(source)]
        return [up / f"{n}{end}" for n in names for up in (root, folder) for end in _MODULE_ENDINGS]

    found: dict[Path | None, bytes] = {} if inline is None else {None: inline}
    pending = [*files, *imported(inline or b"", root)]
    while pending:
        path = pending.pop()
        if path not in found and not str(path).startswith(OURS) and path.is_file():
            found[path] = path.read_bytes()
            pending += imported(found[path], path.parent)
    return list(found.values())


@functools.lru_cache(maxsize=4096)
def imported_names(source: bytes) -> list[str]:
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
