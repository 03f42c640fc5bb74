"""Chooses cases by name, by tag and at random."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence

from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.core.jsontext import digest
from llmeval.core.types import Case

_MAX_SUGGESTIONS = 10_000


def select(
    cases: Iterable[Case],
    *,
    names: Sequence[str] = (),
    tags: Sequence[str] = (),
    sample: int | None = None,
    seed: int = 0,
) -> Iterator[Case]:
    """The cases with one of `names` and one of `tags`, then a sample of those, in their order.

    The cases must have their position and key. `*` in a name matches any text. A name or tag that
    matches no case is a ConfigError, raised once all have been read. The sample ranks cases by a
    hash of seed and key, so each added row displaces at most one.
    """
    chosen = _matching(cases, names, tags) if names or tags else iter(cases)
    if sample is None:
        return chosen
    drawn = heapq.nsmallest(sample, chosen, key=lambda case: digest((seed, case.key)))
    return iter(sorted(drawn, key=lambda case: case.position))


def _matching(cases: Iterable[Case], names: Sequence[str], tags: Sequence[str]) -> Iterator[Case]:
    exact, wanted_tags = set(names), set(tags)
    patterns = {name: _matcher(name) for name in names if "*" in name}
    matched: set[str] = set()
    labels: list[str] = []
    seen_tags: set[str] = set()
    found = False
    for case in cases:
        label = case.label
        hits = {name for name, matches in patterns.items() if matches(label)} | (exact & {label})
        matched |= hits
        if len(labels) < _MAX_SUGGESTIONS:
            labels.append(label)
            seen_tags.update(case.tags)
        seen_tags |= (tagged := wanted_tags.intersection(case.tags))
        if (hits or not names) and (tagged or not tags):
            found = True
            yield case
    for name in names:
        if name not in matched:
            raise ConfigError(f"cases: no case is named {shown(name)}. {suggest(name, labels)}")
    for tag in tags:
        if tag not in seen_tags:
            hint = suggest(tag, sorted(seen_tags))
            raise ConfigError(f"tags: no case has the tag {shown(tag)}. {hint}")
    if not found:
        raise ConfigError(
            f"No case has both a name in {shown(names)} and a tag in {shown(tags)}. "
            "Loosen cases or tags."
        )


def _matcher(pattern: str) -> Callable[[str], object]:
    """Only `*` is special, as names may hold `?` and `[`."""
    import fnmatch
    import glob
    import re

    return re.compile(fnmatch.translate("*".join(map(glob.escape, pattern.split("*"))))).match
