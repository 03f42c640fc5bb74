"""Chooses cases by name, by tag and at random."""

import heapq
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from llmeval.core import keys
from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.core.types import Case

_MAX_SUGGESTIONS = 10_000
_ESCAPE = re.compile(r"\\u\{((?:10|[0-9a-fA-F]?)[0-9a-fA-F]{1,4})\}")
# A wildcard, the start of an escape, an interpolation, and OmegaConf's mark for a missing value.
_SPECIAL = re.compile(r"\*|\\(?=u\{)|\$(?=\{)|\?(?=\?\?)")


def select(
    cases: Iterable[Case],
    *,
    names: Sequence[str] = (),
    tags: Sequence[str] = (),
    sample: int | None = None,
    seed: int = 0,
) -> Iterator[Case]:
    """The cases with one of `names` and one of `tags`, then a sample of those, in their order.

    The cases must have their position and key. `*` in a name matches any text, and `\\u{2a}` is
    the character with that code. The sample ranks cases by a hash of seed and key, so each added
    row displaces at most one.
    """
    exact, patterns = _exact(names), [_matcher(name) for name in names if "*" in name]
    chosen = (
        case
        for case in cases
        if (not names or case.label in exact or any(match(case.label) for match in patterns))
        and (not tags or any(tag in tags for tag in case.tags))
    )
    if sample is None:
        return chosen
    drawn = heapq.nsmallest(sample, chosen, key=lambda case: keys.sample_rank(seed, case.key))
    return iter(sorted(drawn, key=lambda case: case.position))


def refuse_unmatched(cases: Iterable[Case], names: Sequence[str], tags: Sequence[str]) -> None:
    """Raise ConfigError for a name or tag that none of a run's cases has."""
    exact = _exact(names)
    patterns = {name: _matcher(name) for name in names if "*" in name}
    labels: list[str] = []
    seen_tags: set[str] = set()
    for case in cases:
        exact.discard(case.label)
        patterns = {name: match for name, match in patterns.items() if not match(case.label)}
        if len(labels) < _MAX_SUGGESTIONS:
            labels.append(case.label)
        seen_tags.update(t for t in case.tags if t in tags or len(seen_tags) < _MAX_SUGGESTIONS)
    if name := min([*exact, *patterns], default=None):
        raise ConfigError(f"cases: no case is named {shown(name)}. {suggest(name, labels)}")
    if tag := min(set(tags) - seen_tags, default=None):
        hint = suggest(tag, sorted(seen_tags))
        raise ConfigError(f"tags: no case has the tag {shown(tag)}. {hint}")


def pattern_for(label: str) -> str:
    r"""The name for `select` that matches just this label. All of its characters are printable.

    >>> print(pattern_for("2*3\n"))
    2\u{2a}3\u{a}
    """
    text = _SPECIAL.sub(lambda match: _escaped(match[0]), label)
    return "".join(char if char.isprintable() else _escaped(char) for char in text)


def _escaped(char: str) -> str:
    return f"\\u{{{ord(char):x}}}"


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)


def _exact(names: Iterable[str]) -> set[str]:
    return {_unescaped(name) for name in names if "*" not in name}


def _matcher(pattern: str) -> Callable[[str], object]:
    """A function that matches a name. `?` and `[` are not special, as names may hold them."""
    import fnmatch

    parts = (re.sub(r"[*?[]", r"[\g<0>]", _unescaped(part)) for part in pattern.split("*"))
    return re.compile(fnmatch.translate("*".join(parts))).match
