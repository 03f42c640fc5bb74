"""Composes a project's files. Hydra decides which, in what order and under which key.

Their contents never enter OmegaConf, which would read `${...}` in a case and `007` as 7.
"""

import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hydra._internal.config_repository import ConfigRepository
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.object_type import ObjectType
from hydra.core.override_parser import types as hydra
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from llmeval import usercode
from llmeval.config.discovery import ENDINGS, PromptFolder, is_nested_prompt, without_ending
from llmeval.config.overrides import Override
from llmeval.core import yamltext
from llmeval.core.decoding import decoded
from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.core.jsontext import as_text

PRIMARY = "llmeval"
MAX_FILE = 50_000_000  # bytes
_HEADER = re.compile(r"(?:\s*#(?!\s*@package).*\n)*\s*#\s*@package +([\w.]+)")
_ABOUT_HYDRA = re.compile(r"(override |optional )*/?hydra/")

_CHECKED = ("prompts", "tests", "metrics"), ("prompts", "tests", "references")
_BAD_ITEM = 'each item must be a file, as in "- tests/math", or a choice, "- prompts: ???".'

KeyPath = tuple[str, ...]


class Tree:
    """A project's files merged into one mapping, with the place where each key was written."""

    def __init__(self) -> None:
        self.data: dict[str, Any] = {}
        self.choices: dict[str, str | None] = {}
        """The option that each config group has."""
        self.packages: set[str] = set()
        """The top-level keys that config groups fill."""
        self._places: dict[KeyPath, str] = {}

    def copy(self) -> "Tree":
        other = Tree()
        other.data, other._places = _copied(self.data), dict(self._places)
        other.choices, other.packages = self.choices, self.packages
        return other

    def merge(self, at: KeyPath, content: dict[str, Any], where: str) -> None:
        """Lay `content`, which was written at `where`, over the mapping at a path."""
        node = self.data
        for depth, key in enumerate(at, 1):
            if not isinstance(node.get(key), dict):
                node[key] = {}
                self._places[at[:depth]] = where
            node = node[key]
        for key, value in content.items():
            if isinstance(value, dict):
                self.merge((*at, key), value, f"{where}{' ' if where[-1] == ':' else '.'}{key}")
            elif value == "???" and key in node:
                continue
            else:
                node[key] = value
            self._places[*at, key] = where

    def get(self, path: KeyPath, default: Any = None) -> Any:
        node: Any = self.data
        for key in path:
            if not isinstance(node, dict) or key not in node:
                return default
            node = node[key]
        return node

    def place(self, path: KeyPath) -> str:
        """Where the last key of a path was written: its file, and the keys above it there."""
        return self._places.get(path) or (self.place(path[:-1]) if path else f"{PRIMARY}.yaml:")

    def places(self, path: KeyPath) -> dict[str, str]:
        """The place of each key in the mapping at a path."""
        return {key: self.place((*path, key)) for key in self.get(path, {})}


def _copied(data: dict[str, Any]) -> dict[str, Any]:
    """A copy of nested mappings. Lists, such as cases, are never changed, so they are shared."""
    return {k: _copied(value) if isinstance(value, dict) else value for k, value in data.items()}


class Project(ConfigRepository):
    """A project's folder, as Hydra's repository. It leaves Hydra's global state alone."""

    def __init__(self, root: Path) -> None:
        usercode.start_run()
        self.root = root
        self.sources: list[ConfigSource] = []
        self.prompt_folder = PromptFolder(self)
        self.notices: list[str] = []
        """What the user should know about how its files were read."""
        self.composed: set[str] = set()
        """The config paths of the files that have gone into a tree."""
        self.written: dict[tuple[str, ...], list[dict[str, Any]]] = {}
        """By the overrides of a variant that sets variables: its settings before interpolation,
        first from the files and then from each override."""
        self._files: dict[str, tuple[str, Any, str | None]] = {}
        self._trees: dict[tuple[str, ...], Tree] = {}
        if not self.config_exists(PRIMARY):
            raise ConfigError(
                f'There is no llmeval.yaml in {root}. Make a project with "llmeval init", or name '
                'its folder with "--path".'
            )

    def _find(self, config_path: str) -> Path | None:
        names = [config_path] if config_path.endswith(ENDINGS) else []
        paths = [self.root / name for name in names or [config_path + end for end in ENDINGS]]
        found = [path for path in paths if os.path.isfile(path)]
        if len(found) > 1:
            raise ConfigError(f"{config_path} exists as both .yaml and .yml. Remove one.")
        return found[0] if found else None

    def config_exists(self, config_path: str) -> bool:
        return self._find(config_path) is not None

    def group_exists(self, config_path: str) -> bool:
        # Hydra would pass over a choice from a group that it does not know.
        return config_path in ("prompts", "params") or os.path.isdir(self.root / config_path)

    def get_group_options(
        self, group_name: str, results_filter: ObjectType | None = ObjectType.CONFIG
    ) -> list[str]:
        if group_name == "prompts":
            return self.prompt_folder.prompts
        files = (self.root / group_name).glob("[!.]*")
        return sorted({path.stem for path in files if path.suffix in ENDINGS and path.is_file()})

    def peek(self, config_path: str) -> dict[str, Any]:
        """A file's mapping, or an empty one if the file is absent, too large or no mapping."""
        path = self._find(config_path)
        content = self._load(config_path)[1] if path and path.stat().st_size <= MAX_FILE else None
        return content if isinstance(content, dict) else {}

    def has_package_header(self, config_path: str) -> bool:
        return self.config_exists(config_path) and bool(self._load(config_path)[2])

    def _read(self, config_path: str) -> tuple[str, dict[str, Any], str | None]:
        name, content, package = self._load(config_path)
        if not isinstance(content, dict | None):
            raise ConfigError(f'{name} must be a mapping, with lines such as "key: value".')
        return name, content or {}, package

    def _load(self, config_path: str) -> tuple[str, Any, str | None]:
        """A file's name, its contents, and the package that its header asks for."""
        if config_path not in self._files:
            path = self._find(config_path)
            assert path
            name = path.relative_to(self.root).as_posix()
            try:
                if path.stat().st_size > MAX_FILE:
                    raise ConfigError(f"{name} is over 50 MB. Move its cases into a dataset.")
                source = decoded(path.read_bytes(), name, self.notices.append)
            except UnicodeError:
                raise ConfigError(f"{name}: not readable as text. Save it as UTF-8.") from None
            except OSError as error:
                raise ConfigError(f"Cannot read {name}: {error.strerror}.") from None
            content = yamltext.load(source, name)
            header = _HEADER.match(source)
            self._files[config_path] = name, content, header[1] if header else None
        return self._files[config_path]

    def load_config(self, config_path: str) -> ConfigResult | None:
        if not self.config_exists(config_path):
            return None
        name, content, package = self._read(config_path)
        defaults = content.get("defaults") or []
        if not isinstance(defaults, list):
            raise ConfigError(f'{name}: defaults must be a list, with "- " before each item.')
        result = ConfigResult("project", name, OmegaConf.create(), {"package": package})
        items = [*_ours(defaults)]
        if is_nested_prompt(config_path):
            items = [self.prompt_folder.anchored(config_path, item) for item in items]
        result.defaults_list = self._create_defaults_list(name, OmegaConf.create(items))
        return result

    def compose(self, groups: Sequence[Override]) -> Tree:
        """The files that these choices select, merged. A group that is `???` may stay unchosen."""
        key = tuple(map(str, groups))
        if key not in self._trees:
            self._trees[key] = tree = Tree()
            composed = self._defaults(groups)
            tree.choices = composed.overrides.known_choices
            for default in composed.defaults:
                name, content, _ = self._read(default.config_path)
                self.composed.add(without_ending(name))
                at = tuple(filter(None, default.package.split(".")))
                before = {key: (tree.get(key), tree.place(key)) for key in _CHECKED}
                tree.merge(at, {k: v for k, v in content.items() if k != "defaults"}, f"{name}:")
                for path, (earlier, place) in before.items():
                    if earlier and tree.get(path) != earlier:
                        raise ConfigError(
                            f'{name} has "{path[-1]}" that would replace those in '
                            f"{place.partition(':')[0]}, not add to them. Put them in one list."
                        )
                tree.packages.update(at[:1])
        return self._trees[key].copy()

    def _defaults(self, groups: Sequence[Override]) -> Any:
        """Hydra's list of files to merge. A group that no file lists is added, without a `+`."""
        appended: set[str] = set()
        while True:
            try:
                with warnings.catch_warnings(action="ignore"):  # such as for a missing _self_
                    overrides = [_for_hydra(group, group.key in appended) for group in groups]
                    return create_defaults_list(self, PRIMARY, overrides, False, skip_missing=True)
            except MissingConfigException as error:
                raise self._not_found(error) from None
            except (HydraException, OmegaConfBaseException, ValueError, AssertionError) as error:
                unused = re.match(r"Could not override '(.*?)'. No match", str(error))
                if not unused or unused[1] in appended:
                    raise ConfigError(
                        f"defaults: {' '.join(str(error).split()) or _BAD_ITEM}"
                    ) from None
                appended.add(unused[1])
            except RecursionError:
                raise ConfigError("defaults: two files include each other. Remove one.") from None

    def _not_found(self, error: MissingConfigException) -> ConfigError:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        parent = re.match(r"In '(.*?)'", str(error))
        where = f"{parent[1]}.yaml: defaults: " if parent and parent[1] != PRIMARY else ""
        hint = suggest(name, self.get_group_options(group))
        return ConfigError(
            f"{where}There is no file {shown(f'{error.missing_cfg_file}.yaml')}. {hint}"
        )


def _ours(defaults: list[Any]) -> Iterator[Any]:
    """A defaults list without Hydra's own items, and with options such as `2` as text."""
    for item in yamltext.as_typed(defaults):
        if not isinstance(item, dict):
            yield item
        elif not any(map(_ABOUT_HYDRA.match, item)):
            yield {k: as_text(v) if isinstance(v, int | float) else v for k, v in item.items()}


def _for_hydra(group: Override, append: bool) -> hydra.Override:
    name, _, package = group.key.partition("@")
    kind = hydra.OverrideType.ADD if append else hydra.OverrideType.CHANGE
    value: Any = group.value
    if group.prefix == "~":
        kind = hydra.OverrideType.DEL
    elif not isinstance(value, list):
        value = str(as_text(value))
    return hydra.Override(kind, name, hydra.ValueType.ELEMENT, value, package or None, str(group))
