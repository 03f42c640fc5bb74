"""The names that scores go by."""

from collections import Counter
from collections.abc import Iterable


def unique_names(names: Iterable[str]) -> list[str]:
    """The names in order, with a number after each repeat.

    >>> unique_names(["contains", "json", "contains"])
    ['contains', 'json', 'contains_2']
    """
    taken: dict[str, None] = {}
    repeats = Counter[str]()
    for base in names:
        name = base
        while name in taken:
            repeats[base] += 1
            name = f"{base}_{repeats[base] + 1}"
        taken[name] = None
    return list(taken)
