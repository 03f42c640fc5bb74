"""YAML in which a scalar stays as it was typed, and a repeated key is an error."""

import re
from typing import Any

import yaml

from llmeval.core.errors import ConfigError

MAX_DEPTH = 100
MAX_ALIASED = 1_000_000  # values that aliases may add to a document

_INT = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None}
_PASTED = re.compile(r"\xa0|([\w.]+:|-)\xa0")  # as in YAML copied from a web page
_MERGE = object()


class RawScalar(str):
    """An unquoted scalar such as `1.10` or `True`: text in a case, its `value` in a setting."""

    value: Any


def scalar(text: str) -> Any:
    """An unquoted scalar: a number, boolean or null only if that prints back as typed."""
    value: Any
    if text in _WORDS or not text:
        return _WORDS.get(text)
    if text == "~" or text.lower() in _WORDS:
        value = _WORDS.get(text.lower())
    elif _INT.fullmatch(text):
        value = int(text)
    elif _FLOAT.fullmatch(text):
        value = float(text)
    else:
        return text
    if type(value) in (int, float) and str(value) == text:
        return value
    raw = RawScalar(text)
    raw.value = value
    return raw


def as_typed(data: Any) -> Any:
    """Loaded data with each `RawScalar` as the text that was typed, as cases need it."""
    if isinstance(data, dict):
        return {key: item if type(item) is str else as_typed(item) for key, item in data.items()}
    if isinstance(data, list):
        return [as_typed(item) for item in data]
    return str(data) if isinstance(data, RawScalar) else data


def as_values(data: Any) -> Any:
    """Loaded data with each `RawScalar` as its number, boolean or None, as settings need it."""
    if isinstance(data, dict):
        return {key: as_values(value) for key, value in data.items()}
    if isinstance(data, list):
        return [as_values(item) for item in data]
    return data.value if isinstance(data, RawScalar) else data


class Reader:
    """Builds values from the parser's events, so that limits hold before anything is expanded.

    `source` is text, bytes or a binary file, and `name` is what errors call it. Walking
    `parser` and calling `value` for each item reads a long list without holding it.
    """

    def __init__(self, source: Any, name: str) -> None:
        self.parser = yaml.CSafeLoader(source)
        self.name = name
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = self._aliased = 0

    def value(self, depth: int = 0, *, is_key: bool = False) -> Any:
        """The next value. Raises `yaml.YAMLError` for bad syntax: see `syntax_error`."""
        event: Any = self.parser.get_event()
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if depth > MAX_DEPTH:
            raise self._error(event, f"nested more than {MAX_DEPTH} levels deep.")
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self._error(event, f"the tag {event.tag} is not supported. Put text in quotes.")
        before, self._size = self._size, self._size + 1
        result: Any
        if isinstance(event, yaml.MappingStartEvent):
            result = self._mapping(depth + 1)
        elif isinstance(event, yaml.SequenceStartEvent):
            result = []
            while not self.parser.check_event(yaml.SequenceEndEvent):
                result.append(self.value(depth + 1))
            self.parser.get_event()
        elif event.style or event.tag:
            result = event.value
        elif "\xa0" in event.value and _PASTED.match(event.value):
            raise self._error(
                event, "has a no-break space where YAML needs a plain one. Retype it."
            )
        elif is_key:
            result = _MERGE if event.value == "<<" else event.value
        else:
            result = scalar(event.value)
        if event.anchor:
            self._anchors[event.anchor] = result, self._size - before
        return result

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, f"*{event.anchor} names no anchor. Put text in quotes.")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED:
            raise self._error(event, f"aliases expand to more than {MAX_ALIASED:,} values.")
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not self.parser.check_event(yaml.MappingEndEvent):
            event = self.parser.peek_event()
            key, value = self.value(depth, is_key=True), self.value(depth)
            if key is _MERGE:
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        raise self._error(event, '"<<:" takes a mapping or a list of mappings.')
                    merged = base | merged
            elif not isinstance(key, str):
                raise self._error(event, "a key must be text. Put text with braces in quotes.")
            elif key in own:
                raise self._error(event, f'the key "{key}" appears twice. Remove one.')
            else:
                own[key] = value
        self.parser.get_event()
        return merged | own if merged else own

    def _error(self, event: Any, problem: str) -> ConfigError:
        return ConfigError(f"{self.name}: line {event.start_mark.line + 1}: {problem}")

    def syntax_error(self, error: yaml.YAMLError) -> ConfigError:
        """The parser's complaint in plain words. It quotes no source, which may hold a key."""
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            return ConfigError(
                f"{self.name}: line {error.problem_mark.line + 1}: not valid YAML: "
                f"{error.problem}. Use plain spaces, not tabs or no-break ones, and put text "
                'that holds ": " or starts with a symbol in quotes.'
            )
        problem = getattr(error, "reason", error)
        return ConfigError(f"{self.name}: not readable as text ({problem}). Save it as UTF-8.")


def load(source: Any, name: str) -> Any:
    """The one document in `source`, or None. Pass its parts through `as_typed` or `as_values`."""
    reader = Reader(source, name)
    documents = []
    try:
        while not isinstance(event := reader.parser.get_event(), yaml.StreamEndEvent):
            if isinstance(event, yaml.DocumentStartEvent) and (found := reader.value()) is not None:
                documents.append(found)
    except yaml.YAMLError as error:
        raise reader.syntax_error(error) from None
    if len(documents) > 1:
        raise ConfigError(f'{name}: holds several YAML documents. Remove the "---" between them.')
    return documents[0] if documents else None


def dump(value: Any) -> str:
    """Block-style YAML with keys in their own order."""
    text = yaml.safe_dump(value, allow_unicode=True, sort_keys=False, width=2**31 - 1)
    return text.removesuffix("\n...\n").removesuffix("\n")
