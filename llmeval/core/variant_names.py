"""Short names for a run's variants, made of what tells them apart.

They are worked out from the labels whenever a run is read, so runs of any format have them.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from llmeval.core.runs import VariantInfo

_SETTING = re.compile(r""" ([\w.@/-]+)=((?:'[^']*'|"[^"]*"|(?! [\w.@/-]+=).)*)""", re.DOTALL)
_REPEAT = re.compile(r" \(\d+\)$")
_SELF_EXPLAINING = "model", "params", "dataset"
"""Settings whose values are names, which need no key before them."""


class _Label(NamedTuple):
    """A label taken apart. `repeat` is the " (2)" that ends the second of two equal ones."""

    prompt: str
    settings: dict[str, str]
    repeat: str = ""


def named(variants: Sequence[VariantInfo]) -> list[VariantInfo]:
    """All the variants of a run, each with its `name`."""
    names = short_names([(variant.prompt, variant.label) for variant in variants])
    return [replace(variant, name=name) for variant, name in zip(variants, names, strict=True)]


def short_names(variants: Sequence[tuple[str, str]]) -> list[str]:
    """A name for each prompt and label. None could be taken for another's name, label or number.

    >>> short_names([("sum", "sum model=python/app.py:small"), ("sum", "sum model=openai/large")])
    ['small', 'large']
    >>> short_names([("sum", "sum vars.tone=warm"), ("city", "city vars.tone=warm")])
    ['sum tone=warm', 'city tone=warm']
    """
    labels = [label for _, label in variants]
    parsed = [_parsed(prompt, label) for prompt, label in variants]
    values = defaultdict[str, set[str]](set)
    for each in parsed:
        for key, value in each.settings.items():
            values[key].add(value)
    prompts = {each.prompt for each in parsed}
    words = _words(values, prompts)
    names = []
    for each in parsed:
        own = [words[setting] for setting in each.settings.items()]
        start = [each.prompt] if len(prompts) > 1 or not own else []
        names.append(" ".join([*start, *own]) + each.repeat)
    taken = set(labels)
    clear = all(name == own or name not in taken for name, own in zip(names, labels, strict=True))
    return names if clear and len(set(names)) == len(names) else labels


def _parsed(prompt: str, label: str) -> _Label:
    """A label that is not its prompt followed by settings is kept whole."""
    rest = _REPEAT.sub("", label)
    settings = dict(_SETTING.findall(rest.removeprefix(prompt)))
    if prompt + "".join(f" {key}={value}" for key, value in settings.items()) != rest:
        return _Label(label, {})
    return _Label(prompt, settings, label.removeprefix(rest))


def _words(values: dict[str, set[str]], prompts: set[str]) -> dict[tuple[str, str], str]:
    """How a name spells each key and value."""
    words: dict[tuple[str, str], str] = {}
    used = set(prompts)
    for key, own in values.items():
        short = _endings(own) if key in _SELF_EXPLAINING else {value: value for value in own}
        is_bare = key in _SELF_EXPLAINING and all(
            _is_word(text) and text not in used for text in short.values()
        )
        variable = key.removeprefix("vars.")
        is_free = variable not in values and variable not in _SELF_EXPLAINING
        start = "" if is_bare else f"{variable if is_free else key}="
        words |= {(key, value): start + text for value, text in short.items()}
        if is_bare:
            used.update(short.values())
    return words


def _is_word(text: str) -> bool:
    return text != "null" and any(char.isalpha() for char in text)


def _endings(values: Collection[str]) -> dict[str, str]:
    """Each path-like value's shortest ending that no other value has."""
    endings = {value: _cuts(value) for value in values}
    owners = defaultdict[str, int](int)
    for own in endings.values():
        for ending in own:
            owners[ending] += 1
    return {
        value: next((end for end in own if owners[end] == 1 and _is_word(end)), value)
        for value, own in endings.items()
    }


def _cuts(value: str) -> list[str]:
    """A value's endings, shortest first. A colon starts one only before a function's name."""
    if not re.fullmatch(r"[\w.@:/+-]+", value):  # quoted text, a list or a mapping
        return [value]
    starts = [0, *(match.end() for match in re.finditer(r"/|(?<=\.py):", value))]
    return [value[start:] for start in reversed(starts)]
