"""Finds the encoding of a user's text file."""

import io
import re
from itertools import islice
from typing import IO

from llmeval.core.errors import Notify, shown

_LINE, _OPENING = 20_000, 24  # bytes
_SAMPLE_LINES = 200
_NOT_ASCII = re.compile(r"[A-Za-z]{0,12}[^\0-\x7f][^,;\t\r\n\"]{0,20}")


def encoding_of(file: IO[bytes], name: str, notify: Notify, *, is_dataset: bool = False) -> str:
    """What chardet makes of a file that is not mostly UTF-8.

    `notify` is told of an encoding that is not Unicode. Only a dataset is quoted, to show how it
    was read, since other files may hold secrets.
    """
    # The opening words hint at the language. More ASCII than that would drown the few accents.
    lines = (line for line in iter(lambda: file.readline(_LINE), b"") if not line.isascii())
    sample = b"".join([file.readline(_OPENING), *islice(lines, _SAMPLE_LINES)])
    accented = [line for line in sample.splitlines() if not line.isascii()]
    in_utf8 = [line for line in accented if line.decode("utf-8", "ignore").encode() == line]
    if len(in_utf8) >= len(accented) / 2:
        return "utf-8"
    import chardet  # which takes 0.1 s and 38 MB

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(sample, encoding_era=era, prefer_superset=True, compat_names=False)
    encoding = found["encoding"] or "utf-8"
    if not encoding.startswith("utf"):
        told = f"{name} is not Unicode, so it was read as {encoding}"
        if is_dataset and (example := _NOT_ASCII.search(sample.decode(encoding, "replace"))):
            notify(f'{told}, as in {shown(example[0])}. If that is wrong, set "encoding".')
        else:
            notify(f"{told}. If that is wrong, save it as UTF-8.")
    return encoding


def decoded(content: bytes, name: str, notify: Notify) -> str:
    """A small file's text, with plain line breaks and no byte-order mark. Raises UnicodeError."""
    encoding = encoding_of(io.BytesIO(content), name, notify)
    text = io.TextIOWrapper(io.BytesIO(content), encoding).read().lstrip("\ufeff")
    if "\0" in text:
        raise UnicodeError(f"{name} is not text")
    return text
