"""Tells the prompts under prompts/ from their tests, the parts that they include, and data."""

import functools
import os
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from llmeval.core.errors import ConfigError

if TYPE_CHECKING:
    from llmeval.config.compose import Project

ENDINGS = (".yaml", ".yml")

_ASKING = {"messages", "prompt", "file", "code"}
_TESTS = "tests"


def without_ending(name: str) -> str:
    """`prompts/math` for `prompts/math.yaml`: what Hydra calls a config path."""
    return name.rpartition(".")[0] if name.endswith(ENDINGS) else name


def is_in_tests(path: str) -> bool:
    """Whether a project-relative path lies in a tests folder."""
    return _TESTS in path.split("/")[:-1]


class PromptFolder:
    """The files under prompts/, and which of them are prompts.

    A "file" here is a path in the project, and a "config" is that path without its ending.

    It also reads prompts that the run has not chosen, so it raises nothing. A file that cannot be
    read counts as a prompt, and its fault is reported if it is run.
    """

    def __init__(self, project: "Project") -> None:
        self._project = project

    @functools.cached_property
    def files(self) -> list[str]:
        """Every file in prompts/ and below that is not hidden."""
        root, found = self._project.root, []
        for folder, folders, names in os.walk(root / "prompts", followlinks=True):
            here = Path(folder)
            if here.is_symlink() and any(up.samefile(here) for up in here.parents):  # a loop
                folders.clear()
                continue
            folders[:] = [name for name in folders if not name.startswith(".")]
            found += [here / name for name in names if not name.startswith(".")]
        return sorted(path.relative_to(root).as_posix() for path in found if path.is_file())

    @functools.cached_property
    def configs(self) -> list[str]:
        return sorted({without_ending(name) for name in self.files if name.endswith(ENDINGS)})

    @functools.cached_property
    def prompts(self) -> list[str]:
        """The values that `prompts=` sweeps over, such as `math` and `support/refund`."""
        candidates = [config for config in self.configs if not is_in_tests(config)]
        parts = {part for config in ["llmeval", *candidates] for part in self._parts(config)}
        found = [
            config
            for config in candidates
            if (self._is_whole(config) if config in parts else self._is_prompt(config))
        ]
        return [config.removeprefix("prompts/") for config in found]

    def _is_prompt(self, config: str) -> bool:
        """Any config at the top is one. In a subfolder, it must have some key of a prompt."""
        keys = self.content(config).keys()
        return config.count("/") == 1 or not keys.isdisjoint({*_ASKING, _TESTS, "defaults"})

    def _is_whole(self, config: str) -> bool:
        """Whether a file that another includes can also run by itself, as a first version may."""
        reached = self.reached([config])
        keys = {key for part in reached for key in self.content(part)}
        model = str(self.content("llmeval").get("model"))
        needs_no_text = "model" in keys or model.startswith(("python/", "app/", "recorded"))
        has_tests = _TESTS in keys or any(map(is_in_tests, reached))
        return has_tests and (needs_no_text or not keys.isdisjoint(_ASKING))

    def content(self, config: str) -> dict[str, Any]:
        """A file's keys; none if it is absent or is no mapping."""
        try:
            return self._project.peek(config)
        except ConfigError:
            return {"prompt": None}

    def reached(self, configs: list[str]) -> set[str]:
        """These configs, and all that they include, directly or not."""
        found, pending = set(), list(configs)
        while pending:
            if (config := pending.pop()) not in found:
                found.add(config)
                pending += [path for _, path in self._defaults(config)]
        return found

    def _parts(self, config: str) -> Iterator[str]:
        """What a file includes, with the other options of each group that it chooses from."""
        for group, path in self._defaults(config):
            if group != "prompts":
                yield path
                yield from (c for c in self.configs if group and posixpath.dirname(c) == group)

    def _defaults(self, config: str) -> Iterator[tuple[str | None, str]]:
        """The group, or None, and the config of each item in a file's defaults list."""
        defaults = self.content(config).get("defaults")
        for item in defaults if isinstance(defaults, list) else ():
            if isinstance(item, str) and item != "_self_":
                yield None, self.locate(config, without_ending(item.partition("@")[0]))
            for key, value in item.items() if isinstance(item, dict) else ():
                written = str(key).rpartition(" ")[2].partition("@")[0]
                for option in value if isinstance(value, list) else [value]:
                    path = self.locate(config, f"{written}/{option}")
                    yield path.removesuffix(f"/{option}"), without_ending(path)

    def locate(self, owner: str, written: str) -> str:
        """The config that a defaults list means: the nearest, from its own folder to prompts/."""
        if written.startswith("/"):
            return written[1:]
        folders = posixpath.dirname(owner).split("/")
        depths = range(len(folders), 0, -1) if is_nested_prompt(owner) else [len(folders)]
        paths = [posixpath.normpath(posixpath.join(*folders[:n], written)) for n in depths]
        root = self._project.root
        existing = (
            path
            for path in paths
            if any(os.path.isfile(root / (without_ending(path) + end)) for end in ENDINGS)
        )
        return next(existing, paths[0])

    def anchored(self, owner: str, item: Any) -> Any:
        """An item of a defaults list, with its path made absolute by `locate`.

        Left alone, Hydra would look only in prompts/, wherever the prompt itself is.
        """
        if isinstance(item, dict) and len(item) == 1:
            ((key, value),) = item.items()
            *keywords, last = key.split(" ")
            group, _, package = last.partition("@")
            option = value[0] if isinstance(value, list) and value else value
            path = self.locate(owner, f"{group}/{option}")
            if group.startswith("/") or not self._project.config_exists(path):
                return item
            found = f"/{path.removesuffix(f'/{option}')}@{package or group.replace('/', '.')}"
            return {" ".join([*keywords, found]): value}
        if not isinstance(item, str) or item.startswith(("/", "_self_")):
            return item
        written, _, package = item.partition("@")
        path = self.locate(owner, written)
        if not package and self._project.has_package_header(path):
            return f"/{path}"
        folders = [name for name in written.split("/")[:-1] if name not in (".", "..")]
        return f"/{path}@{package or '.'.join(folders) or '_here_'}"


def is_nested_prompt(config: str) -> bool:
    """Whether a config lies in a subfolder of prompts/ other than a tests folder."""
    return config.startswith("prompts/") and config.count("/") > 1 and not is_in_tests(config)
