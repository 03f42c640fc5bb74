"""Reads a large baseline a line at a time, if it has kept the layout that llmeval gave it."""

import functools
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from llmeval.store.spilling import scratch

_TEXT = re.compile(rb'"(\w+)":"')


class BaselineLines:
    """Where a file's entries and long texts are. `outline` is its JSON without them."""

    def __init__(self, path: Path) -> None:
        self._path, self._stamp = path, _stamp(path)
        self._texts = scratch(self, "CREATE TABLE texts (key PRIMARY KEY, start) WITHOUT ROWID")
        self.variants: list[list[int]] = []
        """For each variant, where its first entry starts and how many it has."""
        self.text = functools.lru_cache(maxsize=256)(self._text)
        with self._open() as file:
            self.outline = b"".join(self._other_lines(file))

    def _other_lines(self, file: BinaryIO) -> Iterator[bytes]:
        end, section = 0, None
        for line in file:
            start, end = end, end + len(line)
            if section == "entries" and line.startswith(b'{"case":'):
                self.variants[-1][1] += 1
            elif section == "texts" and (key := _TEXT.match(line)):
                self._texts.execute("REPLACE INTO texts VALUES (?, ?)", (key[1].decode(), start))
            else:
                section = "texts" if line.rstrip().endswith(b'],"texts":{') else None
                if line.startswith(b'{"info":') and line.rstrip().endswith(b'"entries":['):
                    section = "entries"
                    self.variants.append([end, 0])
                yield line

    def _open(self) -> BinaryIO:
        if _stamp(self._path) != self._stamp:
            raise OSError(0, "It changed while it was in use")
        return self._path.open("rb")

    def entries(self, index: int) -> Iterator[Any]:
        """The entries of the variant with this index, as plain data."""
        start, count = self.variants[index]
        with self._open() as file:
            file.seek(start)
            for line in itertools.islice(file, count):
                yield json.loads(line.rstrip().removesuffix(b","))

    def _text(self, key: str) -> str:
        (start,) = self._texts.execute("SELECT start FROM texts WHERE key = ?", [key]).fetchone()
        with self._open() as file:
            file.seek(start)
            return str(json.loads(b"{%s}" % file.readline().rstrip().removesuffix(b","))[key])


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
