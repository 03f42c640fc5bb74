"""What differs between two variants, and so may have caused a change in their results."""

import difflib
from typing import Any

import msgspec

from llmeval.core import reads
from llmeval.core.jsontext import as_text
from llmeval.core.runs import SUBJECT, VariantInfo
from llmeval.core.settings import Settings

_ASIDE = {
    *("n_tries", "rule", "metrics", "min_pass_rate", "gates", "judge_model", "budget", "failed_in"),
    *("batch", "prompt_cache"),
}
_DEFAULTS = {
    field.name: field.default
    for field in msgspec.structs.fields(Settings)
    if isinstance(field.default, bool | int)
}


def changed_application(before: VariantInfo, after: VariantInfo) -> list[str]:
    """How the subject changed besides its prompt and settings, in sentences."""
    found = [
        f'The code of the tool "{name}" changed.'
        for name, code in before.tools.items()
        if after.tools.get(name, code) != code
    ]
    if before.application and after.application:
        if before.application != after.application:
            what = "definition or code" if "applications" in after.settings else "code"
            found.append(f"The application's {what} changed.")
    elif not found and before.identity != after.identity and not _explains_identity(before, after):
        # Without a hash of the code alone, only the hash of the whole variant can tell.
        whose = "tools'" if before.tools else "application's"
        name = "the model's name" if before.tools else "its name"
        found.append(f"The {whose} files, or the model behind {name}, changed.")
    keys = reads.differing(before.files.get(SUBJECT, {}), after.files.get(SUBJECT, {}))
    reader = "a tool" if before.tools else "the application"
    return found + [f"{reads.described(key)}, which {reader} reads, changed." for key in keys]


def _explains_identity(before: VariantInfo, after: VariantInfo) -> bool:
    """Whether the prompt differs, or a setting that could bear on the replies or the cases."""
    return before.template != after.template or bool(
        changed_settings(before, after).keys() - _ASIDE
    )


def changed_settings(before: VariantInfo, after: VariantInfo) -> dict[str, tuple[Any, Any]]:
    """Each setting that differs, with its two values. One that is not set is None."""
    old, new = _settings(before), _settings(after)
    # A run of an earlier release does not list the settings that have been added since.
    old, new = _DEFAULTS | old, _DEFAULTS | new
    values = {name: (old.get(name), new.get(name)) for name in old | new}
    return {name: pair for name, pair in values.items() if pair[0] != pair[1]}


def _settings(variant: VariantInfo) -> dict[str, Any]:
    return {
        "prompt": variant.prompt,
        "model": variant.model,
        **{k: v for k, v in variant.settings.items() if k not in ("vars", "applications")},
        **{
            f"application.{key}": value
            for definition in variant.settings.get("applications", {}).values()
            for key, value in definition.items()
        },
        **variant.params,
        "dataset": variant.dataset,
        "n_tries": variant.rule.total,
        "rule": variant.rule_name,
        "metrics": variant.metrics,
    }


def changed_prompt(before: VariantInfo, after: VariantInfo) -> list[str]:
    """The lines of the prompt that differ, with a little context, as in a unified diff."""
    old, new = (
        [
            line
            for message in variant.template
            for line in [f"[{message.get('role')}]", *as_text(message.get("content")).split("\n")]
            + [f"[{k}] {as_text(v)}" for k, v in message.items() if k not in ("role", "content")]
        ]
        for variant in (before, after)
    )
    lines = list(difflib.unified_diff(old, new, n=2, lineterm=""))[3:]
    return [" …" if line.startswith("@@") else line for line in lines]
