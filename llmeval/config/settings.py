"""Lays settings over the built-in ones, and loads a project's environment."""

import functools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from llmeval.core import secrets, yamltext
from llmeval.core.errors import ConfigError
from llmeval.core.parse import parse
from llmeval.core.settings import Settings

NAMES = frozenset(Settings.__struct_fields__)
_CREDENTIAL = re.compile(r"(?i).*(API_?KEY|ACCESS_KEY|_TOKEN|_SECRET)")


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


def load_environment(root: Path | None) -> None:
    """Add the project's .env to the environment, which it never overrides, and note its keys."""
    if root and (path := root / ".env").is_file():
        import dotenv

        try:
            dotenv.load_dotenv(path, encoding="utf-8-sig")
        except UnicodeEncodeError:
            raise ConfigError(
                ".env has text that this locale cannot hold. Set LANG=C.UTF-8."
            ) from None
        except (OSError, ValueError):
            raise ConfigError(".env: not readable as text. Save it as UTF-8.") from None
    for name, value in os.environ.items():
        if _CREDENTIAL.fullmatch(name):
            secrets.remember(value)
