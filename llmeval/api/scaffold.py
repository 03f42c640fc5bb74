"""Writes a new project from the templates."""

import os
from pathlib import Path

from llmeval.api.schema import schema_text
from llmeval.config.settings import shipped
from llmeval.core import yamltext
from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.models.local import DEFAULT_MODEL


def init(
    folder: Path, model: str | None = None, example: str | None = None
) -> tuple[list[str], list[str]]:
    """Write the starter project, or the named one of templates/examples/.

    Returns the names of the files written, and of those left alone because they exist.
    """
    written: list[str] = []
    kept: list[str] = []
    for name, text in _files(model, example).items():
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


def is_unedited(folder: Path, model: str | None, example: str | None = None) -> bool:
    """Whether the folder's llmeval.yaml is what `init` writes for this model and example."""
    path = folder / "llmeval.yaml"
    written = _files(model, example)[path.name]
    return path.is_file() and path.read_text("utf-8", "replace") == written


def _files(model: str | None, example: str | None) -> dict[str, str]:
    templates = shipped("templates")
    files = _texts(templates if example is None else _example(templates, example))
    # Stored without its dot, which would make it govern this repository and its wheel.
    files.pop("gitignore", None)
    files[".gitignore"] = (templates / "gitignore").read_text("utf-8")
    if model:
        default, chosen = f"model: {DEFAULT_MODEL}", f"model: {yamltext.dump(model)}"
        if default not in files["llmeval.yaml"]:
            raise ConfigError(f'The example "{example}" calls no model. Leave out --model.')
        files["llmeval.yaml"] = files["llmeval.yaml"].replace(default, chosen)
    return files | {"llmeval.schema.json": schema_text()}


def _example(templates: Path, name: str) -> Path:
    folders = {path.parent.name: path.parent for path in templates.glob("examples/*/llmeval.yaml")}
    if name not in folders:
        raise ConfigError(f"There is no example {shown(name)}. {suggest(name, sorted(folders))}")
    return folders[name]


def _texts(source: Path) -> dict[str, str]:
    """Each file's text by its path, without the examples and the bytecode that pip adds."""
    names = sorted(path.relative_to(source) for path in source.rglob("*") if path.is_file())
    return {
        name.as_posix(): (source / name).read_text("utf-8")
        for name in names
        if name.parts[0] != "examples" and "__pycache__" not in name.parts
    }
