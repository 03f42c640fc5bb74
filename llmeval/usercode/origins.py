"""Tells the user's files from those of Python, of installed packages and of llmeval."""

import functools
import os
import sysconfig
from pathlib import Path

OURS = str(Path(__file__).parent.parent) + os.sep

_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
_IGNORED_FOLDERS = frozenset({".llmeval", ".git", "__pycache__"})


@functools.cache
def _library_folders() -> tuple[str, ...]:
    return OURS, *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "platstdlib"))


def is_library(path: str | Path) -> bool:
    """Whether a file or folder, by its absolute path, belongs to Python, a package or llmeval."""
    text = f"{path}{os.sep}"
    is_installed = not _PACKAGE_FOLDERS.isdisjoint(text.split(os.sep))
    return is_installed or text.startswith(_library_folders())


def is_data(path: str) -> bool:
    """Whether a file or folder, by its absolute path, could be an input of the user's code."""
    is_ignored = not _IGNORED_FOLDERS.isdisjoint(path.split(os.sep))
    return not (is_ignored or path.endswith((".py", ".pyc")) or is_library(path))


def relative(path: str | Path, root: Path) -> str:
    """A path as seen from the project, with the same slashes on every system."""
    return Path(os.path.relpath(path, root)).as_posix()


def watched_name(path: str, root: Path, beside: Path | None) -> str | None:
    """A `relative` path. None if it is outside the project, its repository and `beside`."""
    repository = next((up for up in root.parents if (up / ".git").exists()), None)
    folders = [root, *(up for up in (repository, beside) if up and _is_specific(up))]
    if any(Path(path).is_relative_to(folder) for folder in folders):
        return relative(path, root)
    if (real := Path(path).resolve()).is_relative_to(root):
        return relative(real, root)
    return None


def _is_specific(folder: Path) -> bool:
    """False for the home folder and those above it, which hold every program's settings."""
    return not Path(os.path.expanduser("~")).is_relative_to(folder)
