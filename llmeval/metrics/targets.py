"""What a check compares a reply with: its own value, filled in, or the case's expectation."""

import ast
import contextlib
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Annotated, Any

from msgspec import UNSET

from llmeval.core import jsontext
from llmeval.core.jsontext import as_text
from llmeval.core.parse import about
from llmeval.core.placeholders import Template, Variables
from llmeval.metrics.reading import is_blank, plain_forms

Expected = Annotated[Any, about("Default: the case's expected. May hold <<placeholders>>.")]
References = Annotated[Any, about("A text, or a list of good texts. Default: the case's expected.")]
IgnoreCase = Annotated[bool, about("Treat upper and lower case alike.")]
Split = Annotated[str, about("What separates the items of a list, such as ;", min_length=1)]

_LIST_OF_TEXTS = re.compile(r"""\[\s*["']""")
_RESPELLED_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)\.0+|-?\d(?:\.\d+)?[eE][-+]\d{1,2}")


class CaseText(str):
    """Text that came from a case. A table has no other type, so it may spell a list or a number."""


def from_case(value: Any) -> Any:
    """A case's value, marked as such if it is text."""
    return CaseText(value) if isinstance(value, str) else value


def texts_in(value: Any) -> Iterator[str]:
    """Each text in a value, at any depth, keys too."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from texts_in(item)


class OwnValue:
    """A check's own value, with placeholders at any depth.

    A text that is just one placeholder stands for the variable itself if that is a list or a
    mapping, and with `typed`, whatever it is. With `quote`, every variable becomes quoted text.
    """

    def __init__(
        self, value: Any, where: str, *, typed: bool, quote: Callable[[str], str] | None
    ) -> None:
        self._value, self._typed, self._quote = value, typed, quote
        self.templates = {t: Template(t, where) for t in texts_in(value) if "<<" in t or "{{" in t}
        self.variables = Variables(self.templates.values(), whole_values=quote is None)

    def fill(self, variables: Mapping[str, Any]) -> Any:
        """The value for one case. Check the case with `variables` first."""
        return self._filled(self._value, variables)

    def _filled(self, value: Any, variables: Mapping[str, Any]) -> Any:
        if isinstance(value, Mapping):
            return {
                as_text(self._filled(key, variables)): self._filled(item, variables)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._filled(item, variables) for item in value]
        if not (isinstance(value, str) and (template := self.templates.get(value))):
            return value
        if self._quote or not template.is_one_placeholder:
            return template.fill(variables, self._quote)
        [(name, style)] = template.slots
        if style == "string" and (self._typed or isinstance(variables[name], list | tuple | dict)):
            return variables[name]
        return CaseText(template.fill(variables))


def one_text(target: Any) -> str:
    """A target that must be text or a scalar, as text."""
    if target is UNSET or isinstance(target, list | tuple | dict):
        raise ValueError('text or a number; "json" compares data, and "one_of" takes a list')
    return as_text(target)


def several(target: Any, *, allow_empty: bool = False, split: str | None = None) -> list[Any]:
    """A target as a list of scalars. With `allow_empty`, a list may have empty text in it.

    With `split`, each text is cut at that separator.
    """
    outer = _as_list(target)
    items = [item for each in outer or [] for item in _as_list(each) or [_trimmed(each)]]
    if outer is None:
        items, allow_empty = [_trimmed(target)], False
    if split:
        items = [piece for item in items for piece in _pieces(item, split)]
    if not items or not all(one_text(item) or allow_empty for item in items):
        raise ValueError("some text, or a list of texts, and not empty")
    return items


def reference_texts(target: Any) -> list[str]:
    """A target as the texts that a reply should resemble."""
    items = _as_list(target)
    if items is None or (isinstance(target, str) and not all(isinstance(x, str) for x in items)):
        items = [target]  # "[1, 2]" is one text
    are_texts = (isinstance(x, str | int | float) and not is_blank(as_text(x)) for x in items)
    if not (items and all(are_texts)):
        raise ValueError("some text, or a list of texts, and not empty")
    return [str(as_text(item)) for item in items]


def plain_spelling(item: Any) -> str:
    """An item's text, with 7 for the 7.0 or 7.00E+00 that a program saved in a case."""
    text = as_text(item)
    if isinstance(item, CaseText | float) and _RESPELLED_NUMBER.fullmatch(text):
        return f"{Decimal(text).normalize():f}"
    return text


def is_keyword(text: str) -> bool:
    """Whether it is true, false or null, which JSON, Python and spreadsheets spell differently."""
    return text.lower() in ("true", "false", "null")


def _pieces(item: Any, separator: str) -> list[Any]:
    """Without the spaces around them, or the empty one that a final separator leaves."""
    if not isinstance(item, str):
        return [item]
    return [type(item)(piece.strip()) for piece in item.split(separator) if piece.strip()]


def _trimmed(item: Any) -> Any:
    """A case's text without the spaces around it, which cannot be seen in a spreadsheet."""
    return CaseText(item.strip() or item) if isinstance(item, CaseText) else item


def _as_list(target: Any) -> list[Any] | None:
    """A list, or the one that a cell spells in JSON, or in Python as pandas writes it."""
    if isinstance(target, list | tuple):
        return list(target)
    if not (isinstance(target, CaseText) and (text := target.strip()).startswith("[")):
        return None
    for spelling in text, plain_forms(text):
        for read in jsontext.loads, ast.literal_eval:
            with (
                contextlib.suppress(
                    ValueError, SyntaxError, TypeError, RecursionError, MemoryError
                ),
                warnings.catch_warnings(action="ignore"),
            ):
                items = read(spelling)
                if isinstance(items, list) and ... not in items:
                    nested = any(isinstance(item, list | dict) for item in items)
                    return None if nested else items
    if _LIST_OF_TEXTS.match(plain_forms(text)):
        raise ValueError('a valid list, such as ["one", "two"]')
    return None
