"""Warns of the prompts, tests and variables that a project has, but a run leaves unused."""

import re
from collections.abc import Sequence

from llmeval.config.compose import Project
from llmeval.config.discovery import ENDINGS, is_in_tests, without_ending
from llmeval.config.environment import dotenv_notices
from llmeval.config.variables import VariableUsage
from llmeval.core.jsontext import dumps
from llmeval.core.variants import Variant

_MOST_NAMED = 10
_ALMOST_YAML = re.compile(r"(?i)\.(ya?ml|ymal|yam)\b[^/~]*$")


def notices(project: Project, variants: Sequence[Variant], overrides: Sequence[str]) -> list[str]:
    """A warning for each kind of omission, in a run of the `variants` that `overrides` made."""
    found = [
        _sentence(
            "Not run, as the name does not end in .yaml or .yml",
            _misnamed(project),
            "Rename or remove",
        ),
        _sentence(
            "Not run, as no prompt uses it",
            _unused_files(project, variants),
            'Add a line such as "defaults: [tests/NAME]" to a prompt, or remove',
        ),
    ]
    if not any(re.match(r"[+~]*prompts\s*(=|$)", text) for text in overrides):
        left_out = _left_out(project, variants)
        start = "Not run, as llmeval.yaml chooses other prompts"
        found.append(_sentence(start, left_out, 'Add "prompts=glob(*)" to run'))
    read = [*dotenv_notices(project.root), *project.notices]
    return [*read, *filter(None, found), *_ignored_variables(project, variants)]


def _sentence(start: str, names: list[str], advice: str) -> str | None:
    if not names:
        return None
    return f"{start}: {_listed(names)}. {advice} {'them' if len(names) > 1 else 'it'}."


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _misnamed(project: Project) -> list[str]:
    files = project.prompt_folder.files
    almost = [name for name in files if _ALMOST_YAML.search(name) and not name.endswith(ENDINGS)]
    return _unmentioned(project, almost)


def _unused_files(project: Project, variants: Sequence[Variant]) -> list[str]:
    """Tests files that no prompt includes, whether or not that prompt is in this run."""
    folder = project.prompt_folder
    used = folder.reached(["llmeval", *(f"prompts/{name}" for name in folder.prompts)])
    used |= project.composed
    datasets = {variant.settings.dataset for variant in variants}
    unused = [
        name
        for name in folder.files
        if name.endswith(ENDINGS) and without_ending(name) not in used and name not in datasets
        if is_in_tests(name) or {"metrics", "references"} & folder.content(name).keys()
    ]
    return _unmentioned(project, unused)


def _unmentioned(project: Project, names: list[str]) -> list[str]:
    """Those of these files that no config names as a dataset or as a message's text."""
    if not names:
        return []
    folder = project.prompt_folder
    text = dumps([folder.content(config) for config in ["llmeval", *folder.configs]])
    paths = re.findall(r'"(?:dataset|file)":"(?:\./)?([^"]+)"', text)
    return [name for name in names if not any(f"/{name}".endswith(f"/{p}") for p in paths)]


def _left_out(project: Project, variants: Sequence[Variant]) -> list[str]:
    chosen = {variant.prompt.where for variant in variants}
    return [name for name in project.prompt_folder.prompts if f"prompts/{name}.yaml:" not in chosen]


def _ignored_variables(project: Project, variants: Sequence[Variant]) -> list[str]:
    """A warning for each swept variable that some prompts ignore, so their variants are equal."""
    values: dict[tuple[str, str], set[str]] = {}
    used = set()
    usage = VariableUsage(project)
    for variant in variants:
        for name, value in variant.swept_vars.items():
            values.setdefault(key := (name, variant.prompt.name), set()).add(dumps(value))
            if key not in used and usage.may_use(variant, name):
                used.add(key)
    ignored: dict[str, list[str]] = {}
    for name, prompt in sorted(key for key in values.keys() - used if len(values[key]) > 1):
        ignored.setdefault(name, []).append(prompt)
    return [
        f"vars.{name} changes nothing in {_listed(prompts)}, whose variants ask the same for each "
        'value. Choose the prompts that use it with "prompts=".'
        for name, prompts in ignored.items()
    ]
