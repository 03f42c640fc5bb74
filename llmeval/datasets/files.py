"""Opens a file of rows, in the format that its name gives."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TextIO

from llmeval.core.decoding import encoding_of
from llmeval.core.errors import ConfigError, Notify, shown
from llmeval.core.yamltext import as_typed
from llmeval.datasets import nested
from llmeval.datasets.delimited import delimited_rows
from llmeval.datasets.documents import json_rows, with_wanted_keys, yaml_rows
from llmeval.datasets.layout import Layout
from llmeval.datasets.packed import check_gzip
from llmeval.datasets.table import Row

_DELIMITED = (".csv", ".tsv")
_JSON = (".json", ".jsonl", ".ndjson")
_YAML = (".yaml", ".yml")
_TEXT = (*_DELIMITED, *_JSON, *_YAML)


def read_rows(
    path: Path,
    name: str,
    *,
    notify: Notify = lambda text: None,
    **layout: Any,
) -> Iterator[tuple[str, Row]]:
    """Each row of a file, with its place as errors name it: `data/sums.csv: row 3`.

    `name` is what errors call the file, and `notify` hears of an encoding that was guessed and
    of rows that were left out. The rest are the fields of a `Layout`. Any fault is a ConfigError.
    """
    for where, row in loaded_rows(path, name, Layout(**layout), notify):
        yield where, as_typed(row)


def loaded_rows(path: Path, name: str, layout: Layout, notify: Notify) -> Iterator[tuple[str, Row]]:
    """As `read_rows`, but with `1.10` still a `yamltext.RawScalar`."""
    suffix = path.suffix.lower()
    if suffix == ".gz" and (inner := Path(path.stem).suffix.lower()) in _TEXT:
        suffix = inner
    if suffix not in (*_TEXT, ".xlsx", ".parquet"):
        raise ConfigError(
            f"{name}: not a known format. Save it as .xlsx or .parquet, or as one of "
            f"{', '.join(_TEXT)}, which may be followed by .gz."
        )
    try:
        _refuse_wrong_start(path, name)
        if suffix == ".xlsx":
            from llmeval.datasets.workbook import workbook_rows

            yield from workbook_rows(path, name, layout, notify)
        elif suffix == ".parquet":
            from llmeval.datasets.parquet import parquet_rows

            yield from with_wanted_keys(parquet_rows(path, name), layout.wanted)
        else:
            yield from _text_rows(path, name, suffix, layout, notify)
    except OSError as error:
        raise ConfigError(f"{name}: cannot be read: {error.strerror}.") from None


def _refuse_wrong_start(path: Path, name: str) -> None:
    with path.open("rb") as file:
        start = file.read(30)
    if start.startswith(b"version https://git-lfs"):
        raise ConfigError(f'{name}: is only a Git LFS pointer. Get it with "git lfs pull".')
    if re.match(rb"```\w*\r?\n", start):
        raise ConfigError(f"{name}: is in a Markdown code block. Remove the lines with ```.")


def _text_rows(
    path: Path, name: str, suffix: str, layout: Layout, notify: Notify
) -> Iterator[tuple[str, Row]]:
    if path.suffix.lower() == ".gz":
        check_gzip(path, name)
    if layout.encoding:
        encoding = _known(layout.encoding)
    else:
        with _opened(path) as file:
            encoding = encoding_of(file, name, notify, is_dataset=True)
    try:
        # A table's line breaks are left to the csv module, which keeps those inside a cell.
        newline = "" if suffix in _DELIMITED else None
        with io.TextIOWrapper(_opened(path), encoding, newline=newline) as text:
            if suffix in _DELIMITED:
                yield from delimited_rows(text, name, layout, notify)
            else:
                yield from with_wanted_keys(_documents(text, name, suffix, layout), layout.wanted)
    except UnicodeError:
        raise ConfigError(
            f"{name}: {_bad_line(path, encoding)} is not {encoding} text. Save it as UTF-8, or "
            "name its encoding, as in encoding=cp1252 for Western Windows."
        ) from None


def _documents(text: TextIO, name: str, suffix: str, layout: Layout) -> Iterator[tuple[str, Row]]:
    if suffix in _YAML:
        return nested.in_yaml(text, name, layout) or yaml_rows(text, name)
    may_be_nested = suffix == ".json" or layout.rows
    return (nested.in_json(text, name, layout) if may_be_nested else None) or json_rows(text, name)


def _opened(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ".gz":
        return path.open("rb")
    import gzip

    file: Any = gzip.open(path)  # noqa: SIM115
    return io.BufferedReader(file)


def _known(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise ConfigError(
            f"encoding is {shown(encoding)}, but must be a text encoding such as utf-8 or cp1252."
        ) from None
    return encoding


def _bad_line(path: Path, encoding: str) -> str:
    try:
        with io.TextIOWrapper(_opened(path), encoding, errors="replace") as text:
            return next(f"line {n}" for n, line in enumerate(text, 1) if "\ufffd" in line)
    except (UnicodeError, StopIteration):
        return "its content"
