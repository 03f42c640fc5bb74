"""Works out one variant's settings: which file or override wins, and what `${...}` stands for."""

import re
from collections.abc import Sequence
from typing import Any

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from llmeval.config import settings
from llmeval.config.compose import Tree
from llmeval.config.overrides import Override
from llmeval.config.prompts import PROMPT_KEYS, TEST_KEYS, TEXT_KEYS
from llmeval.core import other_tools, secrets
from llmeval.core.errors import ConfigError, suggest
from llmeval.core.jsontext import dumps
from llmeval.core.settings import Settings
from llmeval.core.yamltext import as_values

_TOP_KEYS = ("prompts", "params", "hydra", "version", "log10")
_LAYERS = {  # lowest first, each with the keys that it may hold besides settings
    (): _TOP_KEYS,
    ("prompts", "tests"): TEST_KEYS,
    ("prompts",): PROMPT_KEYS,
    ("prompts", "params"): (),
    ("params",): (),
}
_WORDING = ("tools", "structured_output")  # settings whose strings are text for the model
_ABSENT = object()


def resolve(tree: Tree, overrides: Sequence[Override]) -> tuple[Settings, dict[str, str]]:
    """A variant's settings, and where each was written. Overrides of other keys change `tree`."""
    own = [override for override in overrides if override.key.partition(".")[0] in settings.NAMES]
    for override in overrides:
        if override not in own:
            _change(tree, override)
    values: dict[str, Any] = {}
    places: dict[str, str] = {}
    for path, other_keys in _LAYERS.items():
        layer = tree.get(path)
        if layer is None or (path[-1:] == ("params",) and isinstance(layer, str)):
            continue
        if not isinstance(layer, dict):
            raise ConfigError(f'{tree.place(path)} {path[-1]} must be a mapping of "key: value".')
        for key, value in layer.items():
            if key not in settings.NAMES:
                _refuse_unknown(tree, path, key, other_keys, overrides)
            elif value != f"${{{key}}}":  # that only repeats the layer below
                merges = isinstance(value, dict) and isinstance(values.get(key), dict)
                values[key] = values[key] | value if merges else value
                places[key] = tree.place((*path, key))
    for override in own:
        _set(values, override.key.split("."), _ABSENT if override.prefix == "~" else override.value)
        places[override.key.partition(".")[0]] = override.where
    for key, value in values.items():
        if value == "???":
            raise ConfigError(f'{places[key]} {key} is "???". Give it a value, as in "{key}=...".')
    values = _interpolated(values, tree, places)
    return settings.finished(values, tree.place(()), places), places


def _refuse_unknown(
    tree: Tree, path: tuple[str, ...], key: str, known: Sequence[str], overrides: Sequence[Override]
) -> None:
    """Raise ConfigError for an unknown key, unless a config group fills it or `${...}` uses it."""
    if key in known or (not path and key in tree.packages):
        return
    named = rf"\$\{{[^}}]*\b{re.escape(key)}\b"
    if not re.search(named, dumps((without_text(tree), [o.value for o in overrides]))):
        hint = other_tools.key_hint(key) or suggest(key, [*known, *sorted(settings.NAMES)])
        if key in (*TEST_KEYS, *PROMPT_KEYS):
            hint = f"It belongs {'under tests' if key in TEST_KEYS else 'at the top'} in a prompt."
        raise ConfigError(f'{tree.place((*path, key))} has an unknown key "{key}". {hint}')


def _change(tree: Tree, override: Override) -> None:
    """Apply an override of a key that is no setting."""
    *above, last = path = tuple(override.key.split("."))
    if override.prefix == "~" or (path == ("params",) and override.value is None):
        for holder in [tree.get(tuple(above)), tree.get(("prompts",)) if not above else None]:
            if isinstance(holder, dict):
                holder.pop(last, None)
        return
    checked_later = tuple(above) in _LAYERS
    if not override.prefix and not checked_later and tree.get(path, _ABSENT) is _ABSENT:
        depth = max(n for n in range(len(path)) if isinstance(tree.get(path[:n]), dict))
        hint = suggest(path[depth], [*tree.get(path[:depth]), *(() if depth else settings.NAMES)])
        raise ConfigError(f'{override.where} there is no key "{override.key}". {hint}')
    tree.merge(tuple(above), {last: override.value}, f"{override.where} {'.'.join(above)}".strip())


def _set(values: dict[str, Any], path: list[str], value: Any) -> None:
    key, *rest = path
    if rest:
        inner = values.get(key)
        if not isinstance(inner, dict):
            inner = {"model": inner} if key == "judge_model" and inner else {}
        values[key] = dict(inner)
        _set(values[key], rest, value)
    elif value is _ABSENT:
        values.pop(key, None)
    else:
        values[key] = value


def without_text(tree: Tree) -> dict[str, Any]:
    """The tree less messages, code, cases and tools, in which `${...}` is only text."""

    def kept(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        return {
            key: value if key in settings.NAMES else kept(value)  # `vars.prompt` is no prompt
            for key, value in node.items()
            if key not in TEXT_KEYS and not (key in _WORDING and not isinstance(value, str))
        }

    return {key: value for key, value in kept(tree.data).items() if key != "hydra"}


def _interpolated(values: dict[str, Any], tree: Tree, places: dict[str, str]) -> dict[str, Any]:
    """The settings with `${...}` filled in from their final values, and from the files."""
    open_values = {k: v for k, v in values.items() if k not in _WORDING or isinstance(v, str)}
    pending = [key for key, value in open_values.items() if "${" in dumps(value)]
    if not pending:
        return values
    key, resolved = pending[0], dict[str, Any]()
    sources = without_text(tree) | settings.built_in() | open_values
    for variable in re.findall(r"oc\.env:\W*(\w+)", dumps(sources)):
        secrets.remember_interpolated(variable)
    try:
        config = OmegaConf.create(as_values(sources))
        for key in sorted(pending, key="applications".__eq__):
            if key == "applications" and isinstance(values[key], dict):
                resolved[key] = _usable_applications(values | resolved, config[key], tree)
            else:
                resolved[key] = _filled(values[key], config, key)
    except (OmegaConfBaseException, RecursionError) as error:
        key = (str(getattr(error, "full_key", "")) or key).partition(".")[0]
        problem = f'{str(error).splitlines()[0].rstrip(".")}. For the text "${{", write "\\${{".'
        if unset := re.search(r"Environment variable '(\w+)' not found", problem):
            problem = f"{unset[1]} is not set. Set it in the environment, or in .env."
        raise ConfigError(
            f"{places.get(key, tree.place((key,)))} {key} cannot be interpolated: {problem}"
        ) from None
    return values | resolved


def _usable_applications(values: dict[str, Any], config: Any, tree: Tree) -> dict[str, Any]:
    """An application that the variant does not call may lack a variable, such as its token."""
    usable = {}
    for name, definition in values["applications"].items():
        try:
            usable[name] = _filled(definition, config, name)
        except OmegaConfBaseException:
            tests = (
                tree.get(("prompts", "tests", "metrics")),
                tree.get(("prompts", "tests", "references")),
            )
            if dumps(f"app/{name}") in dumps(
                (values.get("model"), values.get("judge_model"), tests)
            ):
                raise
    return usable


def _filled(value: Any, parent: Any, key: str | int) -> Any:
    """A value with `${...}` filled in. Other text bypasses OmegaConf, so it stays as typed."""
    if isinstance(value, dict):
        return {name: _filled(item, parent[key], name) for name, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, parent[key], index) for index, item in enumerate(value)]
    if not (isinstance(value, str) and "${" in value):
        return value
    found = parent[key]
    return OmegaConf.to_object(found) if OmegaConf.is_config(found) else found
