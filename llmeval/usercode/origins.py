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


def is_library(path: str | Path) -> bool:
    """Whether a file or folder, by its absolute path, belongs to Python, a package or llmeval."""
    text = f"{path}{os.sep}"
    is_installed = not _PACKAGE_FOLDERS.isdisjoint(text.split(os.sep))
    return is_installed or text.startswith(_library_folders())
