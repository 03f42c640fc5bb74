"""Tells a misspelt name from another name."""

import functools
import re

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[-\s]+")
_NAMESPACE = re.compile(r"__|[./:]")
_WORD_OR_SIGN = re.compile(r"[^\W_]+|.")
_LONG_WORD = 7  # letters, from which two slips are likelier than another word


@functools.lru_cache(maxsize=4096)
def is_near_miss(written: str, name: str) -> bool:
    """Whether a name or a pattern looks like a slip for this name.

    A slip is a letter or two, another case, another order, or a namespace that was left out.
    Another first letter, another number or another short word makes another name.

    >>> is_near_miss("delet_*", "delete_user"), is_near_miss("refund", "mcp__shop__refund")
    (True, True)
    >>> is_near_miss("set_user", "get_user"), is_near_miss("search_v1", "search_v2")
    (False, False)
    >>> is_near_miss("git_push", "git_pull"), is_near_miss("*cancel*", "get_balance")
    (False, False)
    """
    wanted = _snake_case(written).removesuffix("()")
    spellings = {_snake_case(name), _snake_case(_NAMESPACE.split(name)[-1])}
    return any(_is_slip(wanted, spelling) for spelling in spellings)


def _snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name.strip()).lower()


def _is_slip(pattern: str, name: str) -> bool:
    if _has_same_words(pattern, name):
        return True
    if pattern[:1] not in ("*", name[:1]):
        return False
    if "*" not in pattern:
        joined = pattern.replace("_", ""), name.replace("_", "")
        has_other_breaks = pattern.count("_") != name.count("_")
        if joined[0] == joined[1] or (has_other_breaks and _is_typo(*joined)):
            return True
    words = _WORD_OR_SIGN.findall(name)

    def readings(written: str) -> str:
        meant = [word for word in words if written.isalnum() and _is_typo(written, word)]
        return ".*" if written == "*" else f"(?:{'|'.join(map(re.escape, {written, *meant}))})"

    return bool(re.fullmatch("".join(map(readings, _WORD_OR_SIGN.findall(pattern))), name))


def _has_same_words(first: str, second: str) -> bool:
    """Whether only their order differs, and that means nothing, as it does in `usd_to_eur`."""
    words = first.split("_")
    return sorted(words) == sorted(second.split("_")) and "to" not in words


def _is_typo(written: str, word: str) -> bool:
    """Whether one word is a slip for another. The shorter they are, the less may differ."""
    from rapidfuzz.distance import OSA  # which would slow every start

    numbers = re.findall(r"\d+", written)
    if numbers and numbers != re.findall(r"\d+", word):
        return False
    edits, length = OSA.distance(written, word), max(len(written), len(word))
    if written[:1] == word[:1]:
        return edits <= (2 if length >= _LONG_WORD else 1 if length > 2 else 0)
    return edits == 1 and (length > 3 or sorted(written) == sorted(word))
