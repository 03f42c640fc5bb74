"""Finds the encoding of a user's text file."""

import io
import re
from collections.abc import Callable
from itertools import chain, islice
from typing import IO

from llmeval.core.errors import shown

Notify = Callable[[str], object]
"""Takes a sentence that the user should see."""

_LINE, _OPENING = 20_000, 24  # bytes
_SAMPLE_LINES = 200
_NOT_ASCII = re.compile(r"[A-Za-z]{0,12}[^\0-\x7f][^,;\t\r\n\"]{0,20}")


def encoding_of(file: IO[bytes], name: str, notify: Notify, *, is_dataset: bool = False) -> str:
    """UTF-8, or else what chardet makes of it. `notify` is told of one that is not Unicode.

    Only a dataset is quoted, to show how it was read, since other files may hold secrets.
    """
    # The opening words hint at the language. More ASCII than that would drown the few accents.
    lines = (line for line in iter(lambda: file.readline(_LINE), b"") if not line.isascii())
    first = [file.readline(_OPENING), *islice(lines, _SAMPLE_LINES)]
    sample = b"".join(first)
    if _is_utf8(sample):  # which spares chardet's 0.1 s and 38 MB
        return "utf-8"
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(sample, encoding_era=era, prefer_superset=True, compat_names=False)
    encoding = found["encoding"] or "utf-8"
    text = sample.decode(encoding, "replace")
    # A code page of one byte a character would read any UTF-8 lines as nonsense, without an error.
    accented = (line for line in chain(first, lines) if not line.isascii())
    if len(text) == len(sample) and any(map(_is_utf8, accented)):
        return "utf-8"
    if not encoding.startswith("utf"):
        told = f"{name} is not Unicode, so it was read as {encoding}"
        if is_dataset and (example := _NOT_ASCII.search(text)):
            notify(f'{told}, as in {shown(example[0])}. If that is wrong, set "encoding".')
        else:
            notify(f"{told}. If that is wrong, save it as UTF-8.")
    return encoding


def _is_utf8(data: bytes) -> bool:
    return data.decode("utf-8", "ignore").encode() == data


def decoded(content: bytes, name: str, notify: Notify) -> str:
    """A small file's text, with plain line breaks and no byte-order mark. Raises UnicodeError."""
    encoding = encoding_of(io.BytesIO(content), name, notify)
    text = io.TextIOWrapper(io.BytesIO(content), encoding).read().lstrip("\ufeff")
    if "\0" in text:
        raise UnicodeError(f"{name} is not text")
    return text
