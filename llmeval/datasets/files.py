"""Opens a file of rows, in the format that its name gives."""

from collections.abc import Collection, Iterator
from pathlib import Path

from llmeval.core.errors import ConfigError
from llmeval.core.yamltext import as_typed
from llmeval.datasets.documents import json_rows
from llmeval.datasets.table import Row


def read_rows(
    path: Path,
    name: str,
    *,
    wanted: Collection[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
) -> Iterator[tuple[str, Row]]:
    """Each row of a file, with its place as errors name it: `data/sums.csv: row 3`."""
    for where, row in loaded_rows(path, name, wanted, sheet, encoding):
        yield where, as_typed(row)


def loaded_rows(
    path: Path, name: str, wanted: Collection[str], sheet: str | None, encoding: str | None
) -> Iterator[tuple[str, Row]]:
    """As `read_rows`, but `1.10` is still `yamltext.Spelled`."""
    try:
        with path.open(encoding=encoding or "utf-8-sig") as text:
            yield from json_rows(text, name)
    except OSError as error:
        raise ConfigError(f"{name}: cannot be read: {error.strerror}.") from None
