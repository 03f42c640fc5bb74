"""Lays settings over the built-in ones."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from llmeval.core import secrets, yamltext
from llmeval.core.errors import ConfigError
from llmeval.core.parse import parse
from llmeval.core.settings import NO_SUBJECT, Settings

NAMES = frozenset(Settings.__struct_fields__)


def shipped(name: str) -> Path:
    """`conf` or `templates`: inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parent.parent
    return package / name if (package / name).is_dir() else package.parent / name


@functools.cache
def built_in() -> dict[str, Any]:
    """The settings in conf/llmeval.yaml."""
    return dict(yamltext.load((shipped("conf") / "llmeval.yaml").read_bytes(), "built-in settings"))


def finished(values: Mapping[str, Any], where: str, places: Mapping[str, str] = {}) -> Settings:
    """Checked settings, from values that may leave out, or set to None, what is built in."""
    given = built_in() | {key: value for key, value in values.items() if value is not None}
    for key in given.keys() & {"extra", "tools", "structured_output"}:
        given[key] = yamltext.as_values(given[key])
    if "vars" in given:
        given["vars"] = yamltext.as_typed(given["vars"])
    secrets.masked_settings(given)
    if "model" not in given:
        raise ConfigError(f'{where} names no model. Add a line such as "model: openai/gpt-6-luna".')
    if isinstance(model := given["model"], list) or "," in str(model):
        raise ConfigError(
            f"{places.get('model', where)} model names several. To sweep them, write model=a,b on "
            'the command line, or "model: a,b" under hydra.sweeper.params.'
        )
    return parse(given, Settings, where, places)


def without_subject(values: Mapping[str, Any], where: str) -> Settings:
    """Checked settings for work that only calls judges, so that it needs no `model`."""
    return finished({"model": NO_SUBJECT, **values}, where)
