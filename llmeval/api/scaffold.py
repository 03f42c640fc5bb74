"""Writes a new project from the templates."""

from pathlib import Path

from llmeval.config.settings import shipped
from llmeval.core import yamltext
from llmeval.core.errors import ConfigError
from llmeval.models.local import DEFAULT_MODEL


def init(folder: Path, model: str | None = None) -> tuple[list[str], list[str]]:
    """The names of the files written, and of those left alone because they exist."""
    templates = shipped("templates")
    written: list[str] = []
    kept: list[str] = []
    for source in sorted(templates.rglob("*")):
        if not source.is_file() or "__pycache__" in source.parts:
            continue
        # Stored without its dot, which would make it govern this repository and its wheel.
        name = source.relative_to(templates).as_posix().replace("gitignore", ".gitignore")
        text = source.read_text(encoding="utf-8")
        if model:
            text = text.replace(f"model: {DEFAULT_MODEL}", f"model: {yamltext.dump(model)}")
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if (folder / name).is_symlink() or (folder / name).exists():
                kept.append(name)
                continue
            with (folder / name).open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise ConfigError(f"Cannot write {folder / name}: {error.strerror}.") from None
        written.append(name)
    return written, kept
