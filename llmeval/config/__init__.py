"""Turns a project's files and overrides into variants. The only code that knows Hydra."""

from pathlib import Path


def has_settings(folder: Path) -> bool:
    """Whether a folder has an llmeval.yaml, by either ending."""
    return any(folder.glob("llmeval.y*ml"))
