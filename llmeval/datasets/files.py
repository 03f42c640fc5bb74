"""Opens a file of rows, in the format that its name gives."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from llmeval.core.errors import ConfigError, shown
from llmeval.core.yamltext import as_typed
from llmeval.datasets.delimited import delimited_rows
from llmeval.datasets.documents import json_rows, with_wanted_keys, yaml_rows
from llmeval.datasets.table import Row

_DOCUMENTS = {
    ".json": json_rows,
    ".jsonl": json_rows,
    ".ndjson": json_rows,
    ".yaml": yaml_rows,
    ".yml": yaml_rows,
}
_SUFFIXES = (".csv", ".tsv", ".xlsx", *_DOCUMENTS)
_SAMPLE = 20_000  # bytes
_FIX = "Save it as UTF-8, or name its encoding, as in encoding=cp1252 for Western Windows."


def read_rows(
    path: Path,
    name: str,
    *,
    wanted: Collection[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
) -> Iterator[tuple[str, Row]]:
    """Each row of a file, with its place as errors name it: `data/sums.csv: row 3`.

    `name` is what errors call the file. A header that equals one of `wanted` but for case or
    padding takes the wanted spelling, and shows where a table starts under a title. `sheet` applies
    to workbooks and `encoding` to the other formats. Any fault is a ConfigError.
    """
    for where, row in loaded_rows(path, name, wanted, sheet, encoding):
        yield where, as_typed(row)


def loaded_rows(
    path: Path, name: str, wanted: Collection[str], sheet: str | None, encoding: str | None
) -> Iterator[tuple[str, Row]]:
    """As `read_rows`, but with `1.10` still a `yamltext.RawScalar`."""
    if (suffix := path.suffix.lower()) not in _SUFFIXES:
        raise ConfigError(f"{name}: not a known format. Save it as one of {', '.join(_SUFFIXES)}.")
    try:
        if suffix == ".xlsx":
            from llmeval.datasets.workbook import workbook_rows

            yield from workbook_rows(path, name, wanted, sheet)
            return
        encoding = _known(encoding) if encoding else _encoding(path, name)
        with path.open(encoding=encoding) as text:
            if suffix in _DOCUMENTS:
                yield from with_wanted_keys(_DOCUMENTS[suffix](text, name), wanted)
            else:
                yield from delimited_rows(text, name, wanted)
    except OSError as error:
        raise ConfigError(f"{name}: cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError(
            f"{name}: {_bad_line(path, encoding)} is not {encoding} text. {_FIX}"
        ) from None


def _known(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise ConfigError(
            f"encoding is {shown(encoding)}, but must be a text encoding such as utf-8 or cp1252."
        ) from None
    return encoding


def _encoding(path: Path, name: str) -> str:
    """A file's encoding, guessed by chardet from lines that are not ASCII.

    chardet often mistakes one code page for another, so any guess but Unicode or Western is
    refused.
    """
    with path.open("rb") as file:
        lines = iter(lambda: file.readline(_SAMPLE), b"")
        sample = b"".join(islice((line for line in lines if not line.isascii()), 200))
    if sample.decode("utf-8", "ignore").encode() == sample:  # chardet costs 25 MB to load
        return "utf-8"
    import chardet

    found = chardet.detect(sample, max_bytes=_SAMPLE, encoding_era=chardet.EncodingEra.MODERN_WEB)
    encoding = (found["encoding"] or "utf-8").lower()
    western = sample.decode(encoding, "replace") == sample.decode("cp1252", "replace")
    partly_utf8 = not sample.decode("utf-8", "ignore").isascii()
    if not encoding.startswith("utf") and (partly_utf8 or not western):
        raise ConfigError(
            f"{name}: {_bad_line(path, 'utf-8')} is not UTF-8, and may be {encoding}. {_FIX}"
        )
    return encoding if encoding.startswith("utf") else "cp1252"


def _bad_line(path: Path, encoding: str | None) -> str:
    try:
        with path.open(encoding=encoding, errors="replace") as text:
            return next(f"line {n}" for n, line in enumerate(text, 1) if "\ufffd" in line)
    except (UnicodeError, StopIteration):
        return "its content"
