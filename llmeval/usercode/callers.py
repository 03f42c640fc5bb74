"""Finds the user's code on whose behalf something is read."""

import functools
import inspect
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple

from llmeval.usercode.origins import OURS, is_library

_HOOKS = {f"llmeval.usercode.{name}" for name in ("callers", "hooks", "reading")}
_GO_BETWEENS = {"os", "collections", "_collections_abc", "pathlib", "glob", "genericpath"}
_IMPORTERS = {"importlib", "importlib_metadata", "pkgutil", "pkg_resources"}


class Place(NamedTuple):
    """A line of the user's code that is being run."""

    file: str
    line: int
    has_arguments: bool
    """False for a module's top level and a function without any, which always read the same."""


class Caller(NamedTuple):
    """The functions of the user's that this thread is in, from the innermost outwards."""

    places: tuple[Place, ...]
    codes: list[CodeType]
    libraries: frozenset[str]
    """The packages through which the innermost reads."""

    @property
    def is_direct(self) -> bool:
        """False if it is a library that does the reading."""
        return not self.libraries

    @property
    def is_importing(self) -> bool:
        """Whether that library is being imported, or is looking for modules."""
        return bool(self.libraries & _IMPORTERS)

    @property
    def folder(self) -> Path | None:
        """That of the innermost. None for inline code."""
        file = self.places[0].file
        return Path(os.path.abspath(file)).parent if os.path.isabs(file) else None


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__") not in _HOOKS:
            yield frame
        frame = frame.f_back


@functools.cache
def _is_users(file: str) -> bool:
    return not (is_library(file) or file.startswith(("<frozen", "<string>")))


def _has_arguments(code: CodeType) -> bool:
    takes_any = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return bool(code.co_argcount or code.co_kwonlyargcount or takes_any)


def caller() -> Caller | None:
    """None if it is llmeval itself that reads, or if no code of the user's is in this thread."""
    packages, places, codes = set[str](), list[Place](), list[CodeType]()
    for frame in _frames():
        code = frame.f_code
        if (file := code.co_filename).startswith(OURS):
            break
        if _is_users(file):
            places.append(Place(file, frame.f_lineno, _has_arguments(code)))
            codes.append(code)
        elif not places:
            packages.add(str(frame.f_globals.get("__name__")).partition(".")[0])
    if not places:
        return None
    return Caller(tuple(places), codes, frozenset(packages - _GO_BETWEENS))


def is_in_llmeval() -> bool:
    """Whether any function that this thread is in is llmeval's."""
    return any(frame.f_code.co_filename.startswith(OURS) for frame in _frames())
