"""Copies what the user's code is given, so that its changes reach no other try or metric."""

import copy
from typing import Any

from msgspec import Struct, UnsetType
from msgspec.structs import replace

from llmeval.core.yamltext import as_typed

_IMMUTABLE = frozenset({str, int, float, bool, type(None), UnsetType})


def copied(value: Any) -> Any:
    """A deep copy, several times quicker than `copy.deepcopy` for cases, messages and replies."""
    if type(value) in _IMMUTABLE:
        return value
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    if isinstance(value, list):
        return [copied(item) for item in value]
    if type(value) is tuple:
        return tuple(map(copied, value))
    if isinstance(value, Struct):
        fields = {
            name: copied(item)
            for name in value.__struct_fields__
            if type(item := getattr(value, name)) not in _IMMUTABLE
        }
        return replace(value, **fields)
    if isinstance(value, str):
        return as_typed(value)
    return value if callable(value) else copy.deepcopy(value)  # a case's metric may be a function
