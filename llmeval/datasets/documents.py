"""Rows from JSON, JSON Lines and YAML, read one at a time."""

import json
from collections.abc import Iterator
from typing import Any, TextIO

from llmeval.core.errors import ConfigError, shown
from llmeval.core.yamltext import scalar
from llmeval.datasets.table import Row


def _object(pairs: list[tuple[str, Any]]) -> Row:
    if len(result := dict(pairs)) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {shown(key)} appears twice. Remove one.")
            seen.add(key)
    return result


def _constant(word: str) -> None:
    raise ValueError(f"{word} is not a JSON value. Write null, or put it in quotes.")


_decode = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=scalar, parse_constant=_constant
).decode


def json_rows(text: TextIO, name: str) -> Iterator[tuple[str, Row]]:
    for number, line in enumerate(text, 1):
        if line.strip():
            try:
                yield f"{name}: line {number}", _decode(line)
            except ValueError as error:
                raise ConfigError(f"{name}: line {number}: {error}") from None
