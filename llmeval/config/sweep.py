"""Expands the configured sweep and the command line's overrides into variants."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from llmeval.config import overrides, variables
from llmeval.config.compose import Project, Tree
from llmeval.config.layers import resolve, without_text
from llmeval.config.overrides import Override
from llmeval.config.prompts import read_prompt, read_tests
from llmeval.config.settings import NAMES
from llmeval.core.errors import ConfigError, suggest
from llmeval.core.variants import Variant

_SWEEP = ("hydra", "sweeper", "params")
_LISTS = ("stop", "tools", "cases", "tags", "providers")


def load_variants(
    project: Project, texts: Sequence[str], *, configured: bool = True
) -> list[Variant]:
    """A variant for each cell of the sweep that the overrides in `texts` make.

    With `configured`, the sweep in the project's files counts too. Of two overrides of one key, the
    later wins, and the command line's come last.
    """
    given = [overrides.read(text, "command line:", project.get_group_options) for text in texts]
    axes = {axis[0].key: axis for axis in given}
    chosen = [axis[0] for axis in axes.values() if len(axis) == 1 and _is_group(project, axis[0])]
    base = project.compose(chosen)
    if configured:
        axes = _configured(project, base, skip=set(axes)) | axes
    if "prompts" not in axes and not base.get(("prompts",)):
        every = overrides.read("prompts=glob(*)", "llmeval.yaml:", project.get_group_options)
        axes = {"prompts": every} | axes
    overrides.check_size(math.prod(map(len, axes.values())), "The sweep")
    varied = [key for key, axis in axes.items() if len(axis) > 1 and key != "prompts"]
    variants = [_variant(project, cell, varied) for cell in itertools.product(*axes.values())]
    variables.refuse_unused(project, variants, is_whole=configured)
    return list(_uniquely_labelled(variants))


def _configured(project: Project, base: Tree, skip: set[str]) -> dict[str, list[Override]]:
    """The axes of the sweep under hydra.sweeper.params, apart from the keys in `skip`."""
    for depth, known in enumerate(_SWEEP):
        node = base.get(_SWEEP[:depth], {})
        if not isinstance(node, dict):
            raise ConfigError(
                f"{base.place(_SWEEP[:depth])} {_SWEEP[depth - 1]} must be a mapping."
            )
        for key in node if depth and known not in node else ():
            if (hint := suggest(key, [known])).startswith("Did"):  # Hydra's other keys play no part
                raise ConfigError(f'{base.place((*_SWEEP[:depth], key))} has "{key}". {hint}')
    sweep, where = base.get(_SWEEP) or {}, base.place(_SWEEP).partition(":")[0] + ": sweep of"
    if not isinstance(sweep, dict):
        raise ConfigError(f'{base.place(_SWEEP)}.params must be a mapping, such as "model: a,b".')
    axes = {}
    for written, value in _flattened(sweep):
        if (key := overrides.normal_key(written.lstrip("+~"))) in skip:
            continue
        if isinstance(value, list) and key not in _LISTS:
            axis = overrides.read(f"{written}=_", where, project.get_group_options)
            axes[key] = [axis[0]._replace(value=item) for item in value]
            if not value:
                raise ConfigError(f"{where} {key} is empty. Give it at least one value.")
        else:
            text = f"{written}={value}" if isinstance(value, str) else str(Override(written, value))
            axes[key] = overrides.read(text, where, project.get_group_options)
    return axes


def _flattened(sweep: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in sweep.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _is_group(project: Project, override: Override) -> bool:
    """Whether an override chooses a file from a folder, which Hydra calls a config group.

    If the folder is named like a setting, that is so only for values that have a file in it.
    """
    group = override.key.partition("@")[0]
    if group in NAMES:
        return project.config_exists(f"{group}/{override.value}")
    if group == "params" and override.value is None:
        return False
    return not isinstance(override.value, dict) and project.group_exists(group)


def _variant(project: Project, cell: Sequence[Override], varied: list[str]) -> Variant:
    groups = [override for override in cell if _is_group(project, override)]
    others = [override for override in cell if override not in groups]
    tree = project.compose(groups)
    named = tree.get(("prompts", "params"), tree.get(("params",)))
    if isinstance(named, str) and all(override.key != "params" for override in cell):
        tree = project.compose([*groups, Override("params", named)])
    settings, places = resolve(tree, others)
    prompt = read_prompt(tree, project.root)
    swept = {o.key.split(".")[1] for o in others if o.key.startswith("vars.") and o.prefix != "~"}
    words = [overrides.without_secrets(str(o._replace(prefix=""))) for o in cell if o.key in varied]
    replaced = any(override.key == "dataset" and override.value for override in others)
    texts = tuple(overrides.without_secrets(str(override)) for override in cell)
    if swept:
        given = (_nested(override.key, override.value) for override in others)
        project.written[texts] = [without_text(tree), *given]
    return Variant(
        label=" ".join([prompt.name, *words]),
        prompt=prompt,
        tests=read_tests(tree, with_references=not replaced),
        settings=settings,
        places=places,
        swept_vars={name: settings.vars[name] for name in sorted(swept)},
        params_name=tree.choices.get("params") if tree.get(("params",)) else None,
        dataset_name=settings.dataset,
        overrides=texts,
    )


def _nested(key: str, value: Any) -> dict[str, Any]:
    first, _, rest = key.partition(".")
    return {first: _nested(rest, value) if rest else value}


def _uniquely_labelled(variants: list[Variant]) -> Iterator[Variant]:
    seen: Counter[str] = Counter()
    for variant in variants:
        seen[variant.label] += 1
        count = seen[variant.label]
        yield variant if count == 1 else replace(variant, label=f"{variant.label} ({count})")
