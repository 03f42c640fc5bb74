"""Writes a new project from the templates."""

import os
from pathlib import Path

from llmeval.api.schema import schema_text
from llmeval.config.settings import shipped
from llmeval.core import yamltext
from llmeval.core.errors import ConfigError
from llmeval.models.local import DEFAULT_MODEL


def init(folder: Path, model: str | None = None) -> tuple[list[str], list[str]]:
    """The names of the files written, and of those left alone because they exist."""
    written: list[str] = []
    kept: list[str] = []
    for name, text in _files(model).items():
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if any(os.path.lexists(folder / n) for n in (name, name.replace(".yaml", ".yml"))):
                kept.append(name)
                continue
            with (folder / name).open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise ConfigError(f"Cannot write {folder / name}: {error.strerror}.") from None
        written.append(name)
    return written, kept


def is_unedited(folder: Path, model: str | None) -> bool:
    """Whether the folder's llmeval.yaml is what `init` writes for this model."""
    path = folder / "llmeval.yaml"
    return path.is_file() and path.read_text("utf-8", "replace") == _files(model)[path.name]


def _files(model: str | None) -> dict[str, str]:
    templates = shipped("templates")
    paths = sorted(path for path in templates.rglob("*") if path.is_file())
    files = {path.relative_to(templates).as_posix(): path.read_text("utf-8") for path in paths}
    # Stored without its dot, which would make it govern this repository and its wheel.
    files[".gitignore"] = files.pop("gitignore")
    if model:
        chosen = f"model: {yamltext.dump(model)}"
        files["llmeval.yaml"] = files["llmeval.yaml"].replace(f"model: {DEFAULT_MODEL}", chosen)
    return files | {"llmeval.schema.json": schema_text()}
