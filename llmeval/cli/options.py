"""What several commands share: options and exit codes."""

from pathlib import Path
from typing import Annotated

import typer

from llmeval.config import has_settings

EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
USAGE_ERROR = 2
INTERRUPTED = 130

HERE = Path()


def _project(path: Path) -> Path:
    """The project's folder. Without `--path`, it may be a parent of the working directory."""
    if path != HERE or has_settings(path) or (path / ".llmeval").is_dir():
        return path
    return next((up for up in Path.cwd().parents if has_settings(up)), path)


ProjectPath = Annotated[
    Path,
    typer.Option(
        "--path", metavar="DIR", help="The project's folder.", file_okay=False, callback=_project
    ),
]
RunName = Annotated[
    str | None, typer.Argument(metavar="[RUN]", help="A run's number. Default: the latest.")
]
