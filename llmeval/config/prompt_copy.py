"""Writes a copy of a prompt's file, beside it, with other messages."""

import itertools
import re
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from msgspec.structs import replace

from llmeval.config.compose import Project
from llmeval.config.discovery import ENDINGS
from llmeval.config.sweep import load_variants
from llmeval.core import yamltext
from llmeval.core.errors import ConfigError
from llmeval.core.jsontext import as_text
from llmeval.core.variants import MessageTemplate, Prompt, Variant

_SUFFIX = "_optimized"
_HEADER = re.compile(r"(?:[ \t]*(?:#.*)?\n)*")
_WORD = re.compile(r"[a-z_]+")


class PromptCopy:
    """The file of a variant's prompt, as it is now. Raises ConfigError if it cannot be copied.

    The copy keeps every other key as it was typed, and the comments that open the file.
    """

    def __init__(self, root: Path, variant: Variant, overrides: Sequence[str]) -> None:
        self._root, self._variant = root, variant
        if not (found := re.fullmatch(r"prompts/(.+)\.yaml:", variant.prompt.where)):
            raise ConfigError(
                "llmeval.yaml holds the prompt itself. Move it to a file such as "
                'prompts/NAME.yaml, beside which "optimize" can write a new one.'
            )
        self._option = found[1]
        [path] = self._files(self._option)
        self._source = path.read_text("utf-8-sig", errors="replace")
        self._inherited = {"prompt", "file"} & self._included_keys()
        self._try_a_copy(overrides)

    def _included_keys(self) -> set[str]:
        folder, own = Project(self._root).prompt_folder, f"prompts/{self._option}"
        return {key for part in folder.reached([own]) - {own} for key in folder.content(part)}

    def _files(self, option: str) -> list[Path]:
        paths = (self._root / f"prompts/{option}{ending}" for ending in ENDINGS)
        return [path for path in paths if path.exists() or path.is_symlink()]

    def _try_a_copy(self, overrides: Sequence[str]) -> None:
        """Find out before any call is paid for whether a copy can be written, and will run."""
        old = self._variant
        option = Path(self._option).with_name(f".{uuid.uuid4().hex}").as_posix()
        added = MessageTemplate("system", "A trial.", "")
        prompt = replace(old.prompt, messages=(added, *old.prompt.messages))
        path = self._create(option, prompt, has_examples=False)
        try:
            chosen = "prompts='{}'".format(option.replace("'", "\\'"))
            [new] = load_variants(Project(self._root), [*overrides, chosen])
        finally:
            path.unlink()
        if _behaviour(new, new.prompt) != _behaviour(old, prompt):
            raise ConfigError(
                f"{old.prompt.where} a copy of this file with other messages would not run as "
                'they were tested. Give the messages in this file, with "_self_" last in its '
                '"defaults", and let no override change them and no setting depend on its name.'
            )

    def write(self, prompt: Prompt, *, has_examples: bool) -> tuple[str, str]:
        """Write it under a name that no file has. Gives that name, and the path in the project."""
        stem = re.sub(rf"{_SUFFIX}(_\d+)?$", "", self._option) + _SUFFIX
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        option = next(name for name in names if not self._files(name))
        path = self._create(option, prompt, has_examples=has_examples)
        return option, path.relative_to(self._root).as_posix()

    def _create(self, option: str, prompt: Prompt, *, has_examples: bool) -> Path:
        path, text = self._root / f"prompts/{option}.yaml", self._text(option, prompt, has_examples)
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise ConfigError(f"Cannot write a file in {path.parent}: {error.strerror}.") from None
        return path

    def _text(self, option: str, prompt: Prompt, has_examples: bool) -> str:
        keys: dict[str, Any] = {"name": option} if prompt.name != self._option else {}
        keys["messages"] = [message.as_written() for message in prompt.messages]
        keys |= dict.fromkeys(sorted(self._inherited))
        if has_examples:
            keys["exclude_examples"] = True
        # Nodes, unlike values, remember how a scalar such as 007 or no was typed.
        documents = yaml.compose_all(self._source, yaml.CBaseLoader)
        pairs = [pair for d in documents if isinstance(d, yaml.MappingNode) for pair in d.value]
        kept = [pair for pair in pairs if pair[0].value not in {"prompt", "file", *keys}]
        place = next((i for i, pair in enumerate(pairs) if pair not in kept), len(kept))
        document = _node(keys)
        document.value = [*kept[:place], *document.value, *kept[place:]]
        header = _HEADER.match(self._source)
        body = yaml.serialize(document, Dumper=_Dumper, allow_unicode=True, width=2**31 - 1)
        origin = f"# Written by llmeval optimize, from the prompt {self._option}.\n"
        return f"{header[0] if header else ''}{origin}{body}"


def _node(value: Any) -> yaml.Node:
    """Text other than a plain word is quoted, so that none is read as a number or as markup."""
    if isinstance(value, dict):
        pairs = [(_node(key), _node(item)) for key, item in value.items()]
        return yaml.MappingNode(_Dumper.DEFAULT_MAPPING_TAG, pairs, flow_style=False)
    if isinstance(value, list):
        items = [*map(_node, value)]
        return yaml.SequenceNode(_Dumper.DEFAULT_SEQUENCE_TAG, items, flow_style=False)
    text, style = as_text(value), '"'
    if not isinstance(value, str) or (_WORD.fullmatch(text) and yamltext.scalar(text) is text):
        style = ""
    elif "\n" in text and text.replace("\n", "").isprintable():
        style = "|"
    return yaml.ScalarNode(_Dumper.DEFAULT_SCALAR_TAG, text, style=style)


class _Dumper(yaml.BaseDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        """Indents a list under its key, as people do."""
        super().increase_indent(flow, False)


def _behaviour(variant: Variant, prompt: Prompt) -> object:
    """All that decides how a variant runs with this prompt, without where it was written."""
    messages = [(message.role, message.content, message.images) for message in prompt.messages]
    tests = variant.tests
    return messages, prompt.braces, variant.settings, tests.metrics, tests.references, tests.skip
