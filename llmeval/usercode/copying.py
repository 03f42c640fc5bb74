"""Copies what the user's code is given, so that its changes reach no other try or metric."""

import copy
from typing import Any

from msgspec import Struct, UnsetType
from msgspec.structs import astuple, replace

from llmeval.core.yamltext import as_typed

_IMMUTABLE = frozenset({str, int, float, bool, type(None), UnsetType})
_EMPTY = ()


def copied(value: Any) -> Any:
    """A deep copy, several times quicker than `copy.deepcopy` for cases, messages and replies."""
    if type(value) in _IMMUTABLE:
        return value
    # Most items are immutable, and testing for that in place saves a call for each.
    if isinstance(value, dict):
        return {k: v if type(v) in _IMMUTABLE else copied(v) for k, v in value.items()}
    if isinstance(value, list):
        return [item if type(item) in _IMMUTABLE else copied(item) for item in value]
    if type(value) is tuple:
        return tuple(map(copied, value))
    if isinstance(value, Struct):
        fields = {
            name: copied(item)
            for name, item in zip(value.__struct_fields__, astuple(value), strict=True)
            if type(item) not in _IMMUTABLE and item is not _EMPTY
        }
        return replace(value, **fields)
    if isinstance(value, str):
        return as_typed(value)
    return value if callable(value) else copy.deepcopy(value)  # a case's metric may be a function
