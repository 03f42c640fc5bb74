"""Text with `<<name>>` placeholders, filled in one pass so that a value is never a template."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from llmeval.core import other_tools, yamltext
from llmeval.core.errors import ConfigError, suggest
from llmeval.core.jsontext import as_text

FORMATS: dict[str, Callable[[Any], str]] = {
    "string": lambda value: "" if value is None else as_text(value),
    "json": lambda value: json.dumps(value, ensure_ascii=False),
    "json-pretty": lambda value: json.dumps(value, ensure_ascii=False, indent=2),
    "yaml": yamltext.dump,
    "yml": yamltext.dump,
}

_NAME = r"[^\W\d](?:[\w .-]{0,200}[\w])?"
_ANGLES = rf"(?P<escape>\\{{0,2}})<<(?P<name>{_NAME})(?:: ?(?P<format>[\w-]*))?>>"
_PLACEHOLDER = re.compile(_ANGLES)
_WITH_BRACES = re.compile(_ANGLES + r"|(?P<doubled>\{\{|\}\})|\{(?P<braced>[^\W\d]\w*)\}")
# A lookalike is a mistyped placeholder: {name}, {{name}} or << name >>. A pattern's \p{L} is none.
_LOOKALIKE = re.compile(
    rf"(?<!\\[pP])\{{\{{?\s*({_NAME})\s*\}}\}}?|<<(?=\s|{_NAME}\s+>>)\s*({_NAME})\s*>>"
)
_NUMBERED = re.compile(r"<<(\d+)>>")


class Template:
    r"""`<<name>>` or `<<name:format>>` is a variable, and `\<<name>>` is that text itself.

    With `braces`, `{name}` is a variable too, and `{{` and `}}` are single braces.

    >>> Template("<<a>> + <<b:json>>", "prompt").fill({"a": 4, "b": "<<a>>"})
    '4 + "<<a>>"'
    """

    def __init__(self, text: str, where: str, *, braces: bool = False) -> None:
        self.text, self.where, self._braces = text, where, braces
        self.slots: list[tuple[str, str]] = []
        self._between = [""]
        end = 0
        for match in (_WITH_BRACES if braces else _PLACEHOLDER).finditer(text):
            found = match.groupdict()
            self._between[-1] += text[end : match.start()]
            end = match.end()
            if found.get("doubled"):
                self._between[-1] += match[0][0]
            elif found["escape"] == "\\":
                self._between[-1] += match[0][1:]
            else:
                self._between[-1] += "\\" if found["escape"] else ""
                self._add(found["name"] or found["braced"], found["format"])
        self._between[-1] += text[end:]
        self.names = {name for name, _ in self.slots}

    def _add(self, name: str, style: str | None) -> None:
        if style is not None and style not in FORMATS:
            raise ConfigError(
                f'{self.where} has <<{name}:{style}>>, but "{style}" is not a format. '
                + suggest(style, FORMATS)
            )
        self.slots.append((name, style or "string"))
        self._between.append("")

    @property
    def is_one_placeholder(self) -> bool:
        """Whether it is a placeholder with no text around it."""
        return self._between == ["", ""]

    def fill(self, variables: Mapping[str, Any], quote: Callable[[str], str] | None = None) -> str:
        """The text with its values, each passed through `quote`.

        Call `Variables.check` first for a clear error.
        """
        pieces = [self._between[0]]
        for (name, style), after in zip(self.slots, self._between[1:], strict=True):
            value = FORMATS[style](variables[name])
            pieces += quote(value) if quote else value, after
        return "".join(pieces)

    def partly_filled(self, variables: Mapping[str, Any]) -> "Template | None":
        r"""A template in which these variables are text, and the others still placeholders.

        None if a template cannot spell that text, as with a backslash before `<<name>>`.

        >>> print(Template("<<a>> <<b:json>>", "prompt").partly_filled({"a": "<<b>>"}).text)
        \<<b>> <<b:json>>
        """
        between, slots = [self._between[0]], []
        for (name, style), after in zip(self.slots, self._between[1:], strict=True):
            if name in variables:
                between[-1] += FORMATS[style](variables[name]) + after
            else:
                slots.append((name, style))
                between.append(after)
        text = self._escaped(between[0])
        for (name, style), after in zip(slots, between[1:], strict=True):
            text += f"<<{name}>>" if style == "string" else f"<<{name}:{style}>>"
            text += self._escaped(after)
        try:
            filled = Template(text, self.where, braces=self._braces)
        except ConfigError:
            return None
        return filled if (filled._between, filled.slots) == (between, slots) else None

    def _escaped(self, text: str) -> str:
        text = _PLACEHOLDER.sub(r"\\\g<0>", text)
        return text.replace("{", "{{").replace("}", "}}") if self._braces else text


def _unfillable(text: str) -> Iterator[tuple[str, str]]:
    """What is a mistake if a case has a variable of this name, with how to mend it."""
    yield from other_tools.template_uses(text)
    for match in _NUMBERED.finditer(text):
        fix = f'Name the column, as in "columns: {{question: {match[1]}}}", and write <<question>>.'
        yield match[1], f"{match[0]}, but a placeholder cannot be a number. {fix}"


class Variables:
    """The variables that some templates need from each case, to check cases before a run.

    Names in `given` are supplied by llmeval, and not by the case. With `whole_values`, a template
    that is one placeholder may stand for a list or a mapping.
    """

    def __init__(
        self,
        templates: Iterable[Template],
        given: Iterable[str] = (),
        *,
        whole_values: bool = False,
    ) -> None:
        self._templates = list(templates)
        used = {name for template in self._templates for name in template.names}
        self.names = used.difference(given)
        self._as_string = {
            name: template
            for template in self._templates
            if not (whole_values and template.is_one_placeholder)
            for name, style in template.slots
            if style == "string" and name in self.names
        }
        folded = {name.casefold() for name in used}
        self._lookalikes = {
            name: (template, match[0])
            for template in self._templates
            for match in _LOOKALIKE.finditer(template.text)
            if (name := (match[1] or match[2]).casefold()) not in folded
        }
        self._unfillable = {
            name: f"{template.where} has {problem}"
            for template in self._templates
            for name, problem in _unfillable(template.text)
        }

    def check(self, variables: Mapping[str, Any], where: str) -> None:
        """Raise ConfigError if the case at `where` cannot fill the placeholders.

        Also if it has a variable that a template only seems to use, as with `{name}`.
        """
        if not variables.keys() >= self.names:
            missing = sorted(self.names - variables.keys())
            user = next(t.where for t in self._templates if missing[0] in t.names)
            has = f"It has: {', '.join(variables)}." if variables else "It has no input."
            if ": row " in where:  # of a table, whose first case may have been taken for its header
                has += ' If the table has no header, name its columns in "header".'
            raise ConfigError(
                f"{where} lacks {', '.join(f'<<{name}>>' for name in missing)}, which {user} "
                f"uses. {has} Add what is missing, or write \\<<{missing[0]}>> for literal text."
            )
        for name, template in self._as_string.items():
            if isinstance(variables[name], list | tuple | dict):
                raise ConfigError(
                    f'{where} has a list or mapping for "{name}", which {template.where} uses '
                    f"as text. Write <<{name}:json>> or <<{name}:yaml>> there."
                )
        for name in self._unfillable:
            if name in variables:
                raise ConfigError(self._unfillable[name])
        for name in variables if self._lookalikes else ():
            if found := self._lookalikes.get(str(name).casefold()):
                raise ConfigError(
                    f"{found[0].where} has {found[1]}, which would be sent as it stands, while the "
                    f'variable "{name}" is never used. Write <<{name}>>.'
                )
