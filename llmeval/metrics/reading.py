"""Normalises text, so that differences in quotes, dashes, spaces and line wraps do not count."""

import math
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from llmeval.core import jsontext

APOSTROPHES = "'‘’‚‛ʼ′´＇"
QUOTES = '"“”„‟«»″＂'
DASHES = "-‐‑‒–—―−－"
SPACES = " \xa0\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))

_INVISIBLE = "\xad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff"
_PLAIN = {
    ord(form): forms[0] for forms in (APOSTROPHES, QUOTES, DASHES, SPACES) for form in forms[1:]
}
_HIDDEN = re.compile(f"[{_INVISIBLE}]")
_VISIBLE = re.compile(rf"[^\s\0{_INVISIBLE}]")
# Ellipses, ligatures, full-width, half-width and bold forms. All of NFKC would make 10² into 102.
_STYLED = re.compile("[…\ufb00-\ufb06\uff01-\uffee\U0001d400-\U0001d7ff]+")
_WHITESPACE = re.compile(r"\s+")
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3})(?=\S)([^*\n]+)(?<=\S)\1(?![\w*])")

_IDEOGRAPHS = (
    "\u3040-\u30fa\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\uff66-\uff9d\U00020000-\U0003ffff"
)
_UNSPACED_LETTERS = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese, Khmer
_UNSPACED = re.compile(f"([{_IDEOGRAPHS}])|([{_UNSPACED_LETTERS}]+)")
_UNSPACED_CHARACTER = re.compile(f"[{_IDEOGRAPHS}{_UNSPACED_LETTERS}]")
_LETTERS_PER_WORD = 4


def is_blank(text: str) -> bool:
    """Whether a reader would see nothing."""
    return not _VISIBLE.search(text)


def has_words(text: str) -> bool:
    """Whether it holds a letter or a digit, and not only punctuation or symbols."""
    return any(map(str.isalnum, text))


def composed(text: str, ignore_case: bool) -> str:
    """The text in Unicode's composed form (NFC), and with `ignore_case`, case-folded."""
    text = unicodedata.normalize("NFC", text)
    return text.casefold() if ignore_case else text


def plain_forms(text: str, ignore_case: bool = False) -> str:
    """The text with plain quotes, dashes, spaces and letters, and no invisible characters."""
    if not text.isascii():
        text = _HIDDEN.sub("", text).translate(_PLAIN)
        text = _STYLED.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return composed(text, ignore_case)


def unwrapped(text: str) -> str:
    """The text with one space for each line break or run of whitespace."""
    return _WHITESPACE.sub(" ", text)


def readings(text: str) -> Iterator[str]:
    """The text, and then the text without Markdown's asterisks, if it has any."""
    yield text
    if "*" in text:
        yield _EMPHASIS.sub(r"\2", text)


def escaped_data(text: str) -> Any:
    r"""The data in a JSON text whose escapes may hide a word, as in `"Z\u00fcrich"`; else None."""
    if "\\" not in text:
        return None
    try:
        return jsontext.loads(jsontext.unfenced(text))
    except ValueError:
        return None


def spaced_out(text: str) -> str:
    """The text with spaces around each character of a script that has none between its words."""
    return text if text.isascii() else _UNSPACED_CHARACTER.sub(r" \g<0> ", text)


def count_words(text: str) -> int:
    """The number of words. Each Chinese or Japanese character is one, as in word processors.

    Words in Thai and its like can be told apart only with a dictionary, so they are estimated.
    """
    if text.isascii() or not _UNSPACED.search(text):
        return len(text.split())
    unspaced = sum(math.ceil(len(run[0]) / _LETTERS_PER_WORD) for run in _UNSPACED.finditer(text))
    return unspaced + sum(map(has_words, _UNSPACED.sub(" ", text).split()))
