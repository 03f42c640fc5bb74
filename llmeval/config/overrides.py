"""Reads `key=value` overrides and the sweeps in them."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from hydra.core.override_parser import types as hydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from llmeval.config.settings import NAMES
from llmeval.core import secrets, yamltext
from llmeval.core.errors import ConfigError, shown
from llmeval.core.jsontext import as_text

MAX_VARIANTS = 10_000

_OVERRIDE = re.compile(r"(\+\+|\+|~)?([^\W\d][\w./@ -]*?)\s*(?:=(.*))?", re.DOTALL)
_FUNCTION = "glob|range|choice|interval|sort|shuffle|tag|int|float|str|bool"
_GRAMMAR = re.compile(rf"""\s*(({_FUNCTION})\(|[\[{{])|(.*,)?\s*['"]""", re.DOTALL)
_PART = re.compile(r"((?:\$\{[^}]*\}|\\,|[^,])*)(,|$)")


class Override(NamedTuple):
    """One value for one key. `prefix` is Hydra's `+`, `++` or `~`, or empty."""

    key: str
    value: Any
    prefix: str = ""
    where: str = "command line:"

    def __str__(self) -> str:
        bare = self.prefix == "~" and self.value is None
        return f"{self.prefix}{self.key}" + ("" if bare else f"={_written(self.value)}")


def normal_key(key: str) -> str:
    """A key in its short form, so that `prompts.model` and `model` count as one."""
    short = key.removeprefix("prompts.")
    return short if short.partition(".")[0] in (*NAMES, "params") else key


def read(text: str, where: str, options: Callable[[str], list[str]]) -> list[Override]:
    """Each value that an override sweeps over. `options` lists a config group's files."""
    match = _OVERRIDE.fullmatch(text)
    if not match or (match[3] is None and match[1] != "~"):
        raise ConfigError(
            f'{where} {shown(text.partition("=")[0])} is no option or override. Write "key=value" '
            'without dashes or spaces, as in "prompts=math" or "temperature=0,0.7".'
        )
    prefix, key, source = match[1] or "", normal_key(match[2]), match[3]
    if key.startswith("hydra."):
        raise ConfigError(f'{where} "{key}" plays no part here. Sweep as in "temperature=0,1".')
    if source == secrets.MASK:
        return [Override(key, source, prefix, where)]
    values = [None] if source is None else _values(key, source, f"{where} {key}", options)
    axis = [Override(key, value, prefix, where) for value in values]
    return list({str(override): override for override in axis}.values())  # without repeats


def _values(key: str, source: str, where: str, options: Callable[[str], list[str]]) -> list[Any]:
    if not _GRAMMAR.match(source):
        # Hydra's grammar would refuse `é` or `#` without quotes, and would read `1.10` as 1.1.
        parts = []
        for part, comma in _PART.findall(source):
            parts.append(part.strip().replace("\\,", ","))
            if not comma:
                break
        if len(parts) > 1 and not all(parts):
            raise ConfigError(
                f"{where} has an empty value. Remove the comma, or the space after it."
            )
        return [yamltext.scalar(part) if part else "" for part in parts]
    try:
        (parsed,) = OverridesParser.create().parse_overrides([f"key={source.strip()}"])
    except (HydraException, RecursionError) as error:
        problem = (
            "" if re.search("api_|extra|judge", key) else f" ({str(error).splitlines()[0][:150]})"
        )
        raise ConfigError(
            f"{where} cannot be read{problem}. Text with brackets or quotes needs quotes of its "
            f"own that the shell keeps, as in \"{key}='[a, b]'\"."
        ) from None
    match sweep := parsed.value():
        case hydra.Glob():
            known = options(key.partition("@")[0])
            if not (found := sweep.filter(known)):
                there = f"It has: {', '.join(known)}." if known else "Add a .yaml file to it."
                raise ConfigError(f"{where}={source} matches nothing in the folder {key}/. {there}")
            return list(found)
        case hydra.RangeSweep():
            return _range(sweep, f"{where}={source}")
        case hydra.ChoiceSweep():
            return [_unquoted(item) for item in sweep.list]
        case hydra.IntervalSweep():
            raise ConfigError(f"{where}: an interval has no steps. Use range(start,stop,step).")
    return [sweep]


def _range(sweep: hydra.RangeSweep, where: str) -> list[Any]:
    """A range's values, computed in decimal: with floats, `range(0,0.4,0.1)` includes its end."""
    given = sweep.start, sweep.stop, sweep.step
    start, stop, step = (Decimal(str(number)) for number in given)
    finite = all(number.is_finite() for number in (start, stop, step))
    count = math.ceil((stop - start) / step) if finite and step else 0
    if count < 1:
        raise ConfigError(f"{where} is empty. It runs from its start to just before its stop.")
    check_size(count, where)
    kind = int if all(isinstance(number, int) for number in given) else float
    return [kind(start + index * step) for index in range(count)]


def check_size(count: int, where: str) -> None:
    if count > MAX_VARIANTS:
        raise ConfigError(
            f"{where} makes {count:,} variants, and the limit is {MAX_VARIANTS:,}. Sweep less."
        )


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {key: _unquoted(item) for key, item in value.items()}
    return value.text if isinstance(value, hydra.QuotedString) else value


def _written(value: Any, *, nested: bool = False) -> str:
    """A value as an override that reads back the same."""
    if isinstance(value, list):
        return f"[{','.join(_written(item, nested=True) for item in value)}]"
    if isinstance(value, dict):
        pairs = (f"{key}:{_written(item, nested=True)}" for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    if type(value) is not str:
        return str(as_text(value))
    simple = re.fullmatch(r"[A-Za-z_][\w./-]*" if nested else r"[^\s,'\"\[{(\\]+", value, re.ASCII)
    is_padded = value != value.strip()  # reading strips all of Unicode's spaces, not only ASCII's
    is_hydra_number = nested and value.lower() in ("inf", "nan")
    if simple and not (is_padded or is_hydra_number) and type(yamltext.scalar(value)) is str:
        return value
    return hydra.QuotedString(value, hydra.Quote.single).with_quotes()


def without_secrets(text: str) -> str:
    """An override as it may be stored or shown."""
    written_key, _, source = text.partition("=")
    key = normal_key(written_key.lstrip("+~").strip())
    if key.partition(".")[0] in NAMES.difference(secrets.HOLDERS):
        return secrets.redact(text)
    try:
        values = [_unquoted(value) for value in _values(key, source, "", lambda group: [])]
    except ConfigError:  # a glob, which needs the project's files, or a mask
        return secrets.redact(text)
    hidden = [_masked(key.split("."), value) for value in values]
    if hidden == values:
        return secrets.redact(text)
    words = (value if isinstance(value, str) else _written(value) for value in hidden)
    return secrets.redact(f"{written_key}={','.join(dict.fromkeys(words))}")


def _masked(path: list[str], value: Any) -> Any:
    """An override's value, masked as it would be at that place in a file."""
    if path[0] not in (*NAMES, "prompts", "params") and secrets.stood_in_settings(str(value)):
        return secrets.MASK  # the user's own key, which a setting interpolates
    for key in reversed(path):
        value = {key: value}
    value = secrets.masked_settings(value)
    for key in path:
        value = value[key] if isinstance(value, dict) else value
    return value
