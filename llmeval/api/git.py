"""Asks git which commit a project is at, and whether it has changes that are not committed."""

import re
import subprocess
from pathlib import Path

from llmeval.core.runs import Revision

_TIME_LIMIT = 10  # seconds
# What a run itself leaves behind is no change to the project.
_LEFT_BY_RUNS = ".llmeval", "__pycache__"
_STATUS = (
    *("git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--no-ahead-behind"),
    *("--untracked-files=normal", "--no-renames", "--", ":/"),
    *(f":(top,exclude,glob)**/{folder}/**" for folder in _LEFT_BY_RUNS),
)


def in_repository(root: Path) -> bool:
    """Whether git is worth asking. This starts no process."""
    return any((folder / ".git").exists() for folder in (root, *root.parents))


def revision(root: Path) -> Revision | None:
    """The state of the whole repository. None without git, without a commit, or if git fails."""
    try:
        status = subprocess.run(
            _STATUS,
            cwd=root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIME_LIMIT,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    if not (commit := re.search(rb"(?m)^# branch\.oid ([0-9a-f]+)$", status)):
        return None
    dirty = any(not line.startswith(b"#") for line in status.splitlines())
    return Revision(commit[1].decode(), dirty)
