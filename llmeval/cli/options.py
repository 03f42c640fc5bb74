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


def _completions(incomplete: str) -> list[str]:
    """Each setting's name, and the project's prompts and parameter sets."""
    from llmeval.core.settings import Settings

    words = [
        f"{group}={path.relative_to(group).with_suffix('').as_posix()}"
        for group in ("prompts", "params")
        for path in Path(group).rglob("*.y*ml")
        if "tests" not in path.parts
    ]
    words += [f"{name}=" for name in Settings.__struct_fields__]
    return sorted(word for word in words if word.startswith(incomplete))


Overrides = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[OVERRIDE]...", help="key=value. Commas make a sweep.", autocompletion=_completions
    ),
]

Name = Annotated[
    str | None, typer.Option("--name", metavar="TEXT", help="What reports call this run.")
]


DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show the plan and the most it can take. Call nothing.")
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Do the missing and errored work of RUN, or the latest.")
]


def run_and_overrides(arguments: list[str] | None) -> tuple[str | None, list[str]]:
    """The one argument that is no override names a run."""
    overrides = list(arguments or [])
    names = [text for text in overrides if "=" not in text and text[:1] not in "~-"]
    if names:
        overrides.remove(names[0])
    return names[0] if names else None, overrides


def run_to_resume(arguments: list[str] | None, resume: bool) -> tuple[str | None, list[str]]:
    """The run that `--resume` goes on with, or None without that option; and the overrides."""
    if not resume:
        return None, arguments or []
    name, overrides = run_and_overrides(arguments)
    return name or "latest", overrides
