"""Turns what users wrote into typed structs, or into one message with file, key and fix."""

import functools
import math
import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as kinds

from llmeval.core.errors import ConfigError, shown, suggest
from llmeval.core.jsontext import as_text
from llmeval.core.secrets import masked

T = TypeVar("T")

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NOUNS: dict[type, str] = {
    kinds.BoolType: "true or false",
    kinds.StrType: "text",
    kinds.IntType: "a whole number",
    kinds.FloatType: "a number",
    kinds.ListType: "a list",
    kinds.DictType: "a mapping",
    kinds.StructType: "a mapping",
}


def about(description: str, **limits: Any) -> Any:
    """Annotates a field with the text that editors show, and with msgspec's limits."""
    return msgspec.Meta(description=description, **limits)


def inside(where: str, key: str | int) -> str:
    """The place of `key` within `where`, for an error message.

    >>> inside(inside(inside("math.yaml:", "tests"), "metrics"), 0)
    'math.yaml: tests.metrics[0]'
    """
    if isinstance(key, int):
        return f"{where}[{key}]"
    return f"{where} {key}" if where.endswith(":") else f"{where}.{key}"


def parse(data: Any, kind: type[T], where: str, places: Mapping[str, str] | None = None) -> T:
    """Check `data` against a struct or any other type, and build it.

    A scalar is read as its field needs it (`1.10` as text or as a number), one value stands for a
    list of one, and a field of type `Any` is left untouched. `places` overrides `where` for
    top-level keys that came from different files.
    """
    result: T = _convert(data, _inspected(kind), where, places or {})  # type: ignore[arg-type]
    return result


_inspected = functools.cache(kinds.type_info)


def _options(kind: kinds.Type) -> list[Any]:
    """The types that a value may have: the members of a union, or else the type itself."""
    if isinstance(kind, kinds.Metadata):
        return _options(kind.type)
    if isinstance(kind, kinds.UnionType):
        return [option for member in kind.types for option in _options(member)]
    return [kind]


def _convert(data: Any, kind: kinds.Type, where: str, places: Mapping[str, str]) -> Any:
    options = _options(kind)
    for option in options:
        match option:
            case kinds.AnyType():
                return data
            case kinds.NoneType() if data is None:
                return None
            case kinds.StructType() if isinstance(data, option.cls):
                return data
            case kinds.StructType() if isinstance(data, Mapping):
                return _struct(data, option, where, places)
            case kinds.DictType() if isinstance(data, Mapping):
                return {
                    str(key): _convert(value, option.value_type, inside(where, str(key)), {})
                    for key, value in data.items()
                }
            case kinds.ListType() if isinstance(data, list | tuple):
                if len(data) >= (option.min_length or 0):
                    return [
                        _convert(item, option.item_type, inside(where, index), {})
                        for index, item in enumerate(data)
                    ]
            case _ if (value := _scalar(data, option)) is not None:
                return value
    for option in options:
        if isinstance(option, kinds.ListType) and not isinstance(data, list | tuple | None):
            return [_convert(data, option.item_type, where, {})]
    wanted = " or ".join(_noun(o) for o in options if not isinstance(o, kinds.NoneType))
    found = "empty" if data is None else _quoted(data, where)
    raise ConfigError(f"{where} is {found}, but must be {wanted}.")


def _quoted(data: Any, where: str) -> str:
    """A bad value as a message shows it, without the credentials that it could hold."""
    if re.search(r"[\s.]applications\b", where) and isinstance(data, str | list | dict):
        return {list: "a list", dict: "a mapping"}.get(type(data), "text" if data else "empty")
    is_plain = isinstance(data, str) and not re.search(r"[\s.](api_\w+|extra)\b", where)
    return shown(data if is_plain else masked(data, where))


def _struct(
    data: Mapping[str, Any], kind: kinds.StructType, where: str, places: Mapping[str, str]
) -> Any:
    fields = {field.encode_name: field for field in kind.fields}
    values = {}
    for key, value in data.items():
        place = places.get(key, where)
        if key not in fields:
            raise ConfigError(f'{place} has an unknown key "{key}". {suggest(key, fields)}')
        values[fields[key].name] = _convert(value, fields[key].type, inside(place, key), {})
    for key, field in fields.items():
        if field.required and key not in data:
            raise ConfigError(f'{where} needs the key "{key}".')
    return kind.cls(**values)


def _scalar(data: Any, kind: Any) -> Any:
    """`data` as a scalar of this kind, or None if it is not one."""
    if not isinstance(data, str | int | float):
        return None
    value = getattr(data, "value", data)
    match kind:
        case kinds.StrType() if len(text := str(as_text(data))) >= (kind.min_length or 0):
            return text
        case kinds.LiteralType() if str(data).lower() in kind.values:
            return str(data).lower()
        case kinds.BoolType():
            return as_switch(value)
        case kinds.IntType() | kinds.FloatType():
            return _number(value, kind)
    return None


def as_switch(value: Any) -> bool | None:
    """A boolean, or a word such as `yes` or `off`, as a boolean; None for anything else."""
    return _SWITCHES.get(str(value).lower())


def _number(value: Any, kind: kinds.IntType | kinds.FloatType) -> float | None:
    try:  # text too: an interpolated environment variable is always text
        number: float = msgspec.convert(value, int | float, strict=False)
    except msgspec.ValidationError:
        return None
    if isinstance(number, float) and not math.isfinite(number):
        return None
    if isinstance(kind, kinds.IntType) and number % 1:
        return None
    within = (
        (kind.gt is None or number > kind.gt)
        and (kind.ge is None or number >= kind.ge)
        and (kind.le is None or number <= kind.le)
    )
    if not within:
        return None
    return int(number) if isinstance(kind, kinds.IntType) else number


def _noun(kind: Any) -> str:
    """A type in words, such as "a number (at least 0)"."""
    if isinstance(kind, kinds.LiteralType):
        return " or ".join(map(shown, kind.values))
    limits = [
        f"{words} {getattr(kind, name):,}"
        for name, words in (("gt", "above"), ("ge", "at least"), ("le", "at most"))
        if getattr(kind, name, None) is not None
    ]
    if getattr(kind, "min_length", None):
        limits.append("not empty")
    return _NOUNS[type(kind)] + (f" ({' and '.join(limits)})" if limits else "")
