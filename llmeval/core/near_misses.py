"""Tells a misspelt name from another name."""

import functools
import re

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[-\s]+")
_NAMESPACE = re.compile(r"__|[./:]")
_LONG_NAME = 6  # letters, from which two slips are likelier than another word


@functools.lru_cache(maxsize=4096)
def is_near_miss(written: str, name: str) -> bool:
    """Whether a name or a pattern looks like a slip for this name.

    A slip is a letter or two, another case, another order, or a namespace that was left out.
    Another first letter or another number makes another name.

    >>> is_near_miss("delet_*", "delete_user"), is_near_miss("refund", "mcp__shop__refund")
    (True, True)
    >>> is_near_miss("set_user", "get_user"), is_near_miss("search_v1", "search_v2")
    (False, False)
    """
    wanted = _snake_case(written).removesuffix("()")
    spellings = {_snake_case(name), _snake_case(_NAMESPACE.split(name)[-1])}
    return any(_is_slip(wanted, spelling) for spelling in spellings)


def _snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name.strip()).lower()


def _is_slip(pattern: str, name: str) -> bool:
    import regex  # which would slow every start

    if sorted(pattern.split("_")) == sorted(name.split("_")):
        return True
    numbers = re.findall(r"\d+", pattern)
    if pattern[:1] not in ("*", name[:1]) or (numbers and numbers != re.findall(r"\d+", name)):
        return False
    letters = sum(map(str.isalnum, pattern))
    slips = 2 if letters >= _LONG_NAME else 1 if letters > 2 else 0
    literal = ".*".join(map(regex.escape, pattern.split("*")))
    is_shuffled = sorted(pattern) == sorted(name)
    return is_shuffled or bool(regex.fullmatch(f"(?:{literal}){{e<={slips}}}", name))
