"""Finds the user's code on whose behalf something is read, and the names that this code spells."""

import ast
import functools
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple

from llmeval.usercode.origins import OURS, is_library
from llmeval.usercode.sources import sources

_HOOKS = {f"llmeval.usercode.{name}" for name in ("callers", "hooks", "reading")}
_GO_BETWEENS = {"os", "collections", "_collections_abc", "pathlib", "glob", "genericpath"}
_IMPORTERS = {"importlib", "importlib_metadata", "pkgutil", "pkg_resources"}

_is_library = functools.cache(is_library)


class Caller(NamedTuple):
    """The innermost function of the user's that this thread is in."""

    code: CodeType
    is_direct: bool
    """False if it asked a library, which does the reading."""
    is_importing: bool
    """Whether that library is being imported, or is looking for modules."""

    @property
    def folder(self) -> Path | None:
        """None for inline code."""
        file = self.code.co_filename
        return Path(os.path.abspath(file)).parent if os.path.isabs(file) else None


class Spelling(NamedTuple):
    """The words of some code that a library could look up for it."""

    texts: frozenset[str]
    fields: frozenset[str]
    """Those of its classes, in capitals."""

    def names(self, variable: str) -> bool:
        """Whether it has a variable's name as text, or as a field, perhaps after a prefix."""
        if variable in self.texts:
            return True
        name = variable.upper()
        prefixes = (text.upper() for text in ("", *self.texts) if name.startswith(text.upper()))
        return any(name[len(prefix) :].partition("__")[0] in self.fields for prefix in prefixes)

    def patterns(self) -> set[str]:
        """Its patterns for the names of files, such as `*.txt`. An ending alone is one too."""
        endings = {f"*{text}" for text in self.texts if text[:1] == "." and text[1:].isalnum()}
        lasts = (text.rpartition("/")[2] for text in self.texts if " " not in text)
        return endings | {last for last in lasts if "*" in last.replace("**", "")}


def _frames() -> Iterator[FrameType]:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return (frame for frame in frames if frame.f_globals.get("__name__") not in _HOOKS)


def caller() -> Caller | None:
    """None if it is llmeval itself that reads, or if no code of the user's is in this thread."""
    packages = set[str]()
    for frame in _frames():
        file = frame.f_code.co_filename
        if file.startswith(OURS):
            break
        if not (_is_library(file) or file.startswith(("<frozen", "<string>"))):
            return Caller(frame.f_code, packages <= _GO_BETWEENS, bool(packages & _IMPORTERS))
        packages.add(str(frame.f_globals.get("__name__")).partition(".")[0])
    return None


def is_in_llmeval() -> bool:
    """Whether any function that this thread is in is llmeval's."""
    return any(frame.f_code.co_filename.startswith(OURS) for frame in _frames())


def spelling(code: CodeType, root: Path) -> Spelling:
    """That of a function's file, and of the project's files that it imports."""
    texts, fields = {text for text in code.co_consts if isinstance(text, str)}, set[str]()
    for source in sources(root, [Path(code.co_filename)]):
        found = _spelling(source)
        texts |= found.texts
        fields |= found.fields
    return Spelling(frozenset(texts), frozenset(fields))


@functools.lru_cache(maxsize=1024)
def _spelling(source: bytes) -> Spelling:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        nodes = []
    constants = (node.value for node in nodes if isinstance(node, ast.Constant))
    members = (part for node in nodes if isinstance(node, ast.ClassDef) for part in node.body)
    return Spelling(
        frozenset(text for text in constants if isinstance(text, str)),
        frozenset(ast.unparse(m.target).upper() for m in members if isinstance(m, ast.AnnAssign)),
    )
