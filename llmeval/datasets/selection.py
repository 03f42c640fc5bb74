"""Chooses cases by name, by tag and at random."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence

from llmeval.core import keys
from llmeval.core.errors import ConfigError, shown, suggest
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

    The cases must have their position and key. `*` in a name matches any text. The sample ranks
    cases by a hash of seed and key, so each added row displaces at most one.
    """
    exact, patterns = set(names), [_matcher(name) for name in names if "*" in name]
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
    exact = {name for name in names if "*" not in name}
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


def _matcher(pattern: str) -> Callable[[str], object]:
    """A function that matches a name. Only `*` is special, as names may hold `?` and `[`."""
    import fnmatch
    import glob
    import re

    return re.compile(fnmatch.translate("*".join(map(glob.escape, pattern.split("*"))))).match
