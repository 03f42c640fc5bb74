"""Turns a project's files and overrides into variants. The only code that knows Hydra."""

from pathlib import Path

SETTINGS_FILES = ("llmeval.yaml", "llmeval.yml")


def has_settings(folder: Path) -> bool:
    """Whether a folder has an llmeval.yaml, by either ending."""
    return any((folder / name).is_file() for name in SETTINGS_FILES)
