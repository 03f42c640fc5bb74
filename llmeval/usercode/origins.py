"""Tells the user's files from those of Python, of installed packages and of llmeval."""

import functools
import os
import sysconfig
from pathlib import Path

OURS = str(Path(__file__).parent.parent) + os.sep

_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


@functools.cache
def _library_folders() -> tuple[str, ...]:
    return OURS, *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib"))


def is_library(path: str) -> bool:
    """Whether an absolute path belongs to Python, an installed package or llmeval."""
    return path.startswith(_library_folders()) or not _PACKAGE_FOLDERS.isdisjoint(
        path.split(os.sep)
    )
