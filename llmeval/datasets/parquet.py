"""Rows from a Parquet file, with the values that the same rows would have in JSON."""

import datetime
import math
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from llmeval.core import extras
from llmeval.core.errors import ConfigError, shown
from llmeval.core.yamltext import scalar
from llmeval.datasets.packed import MAX_UNPACKED
from llmeval.datasets.table import Row

_BATCH = 128  # rows
_PANDAS_INDEX = "__index_level_"


def parquet_rows(path: Path, name: str) -> Iterator[tuple[str, Row]]:
    """The rows, of which a few at a time are in memory."""
    arrow = extras.require("pyarrow", "pyarrow", name)
    parquet = extras.require("pyarrow.parquet", "pyarrow", name)

    number = size = 0
    with path.open("rb") as source:
        try:
            file = parquet.ParquetFile(source, buffer_size=1 << 16, pre_buffer=False)
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            _check_size(sum(group.total_byte_size for group in groups), name)
            for batch in file.iter_batches(_BATCH, use_threads=False):
                size += batch.nbytes  # a value that repeats is stored once, and so declared once
                _check_size(size, name)
                for row in _rows(batch, name, arrow):
                    number += 1
                    where = f"{name}: row {number}"
                    yield where, _row(row, where)
        except (arrow.ArrowException, OSError, KeyError, ValueError, OverflowError):
            raise ConfigError(f"{name}: is damaged, or is not Parquet. Export it again.") from None


def _check_size(size: int, name: str) -> None:
    if size > MAX_UNPACKED:
        raise ConfigError(
            f"{name}: unpacks to more than the limit of {MAX_UNPACKED:,} bytes. Export fewer rows "
            "or columns."
        )


def _rows(batch: Any, name: str, arrow: Any) -> Iterator[Row]:
    columns = {}
    for key, column in zip(batch.schema.names, batch.columns, strict=True):
        if key in columns:
            raise ConfigError(f"{name} has several columns named {shown(key)}. Rename all but one.")
        if arrow.types.is_float32(column.type):  # or 0.1 would be 0.10000000149011612
            column = column.cast("string").cast("double")
        if not key.startswith(_PANDAS_INDEX):
            columns[key] = column.to_pylist(maps_as_pydicts="strict")
    return (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))


def _row(cells: Row, where: str) -> Row:
    """Every row has every column, so a null stands for an empty cell, or for a key left out."""
    row = {}
    for key, cell in cells.items():
        try:
            row[key] = _value(cell)
        except UnicodeError:
            raise ConfigError(
                f"{where} has binary data in the column {shown(key)}. Export it without that."
            ) from None
    if isinstance(turns := row.get("turns"), list):
        row["turns"] = [_without_nulls(turn) if isinstance(turn, dict) else turn for turn in turns]
    if isinstance(row.get("input"), dict):
        return _without_nulls(row)
    return {key: "" if cell is None and key != "output" else cell for key, cell in row.items()}


def _without_nulls(row: Row) -> Row:
    return {key: value for key, value in row.items() if value is not None}


def _value(value: Any) -> Any:
    match value:
        case None | str() | int():
            return value
        case float():
            if math.isfinite(value):
                return value
            return None if math.isnan(value) else str(value)
        case dict():
            return {str(key): _value(item) for key, item in value.items()}
        case list() | tuple():
            return [_value(item) for item in value]
        case bytes():
            return value.decode()
        case Decimal():
            return scalar(f"{value:f}")
        case datetime.date() | datetime.time():
            return value.isoformat()
    return str(value)
