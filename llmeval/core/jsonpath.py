"""JMESPath into data, which tells an empty value from a wrong path."""

from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.visitor import TreeInterpreter

from llmeval.core.errors import ConfigError, shown
from llmeval.core.near_misses import is_near_miss
from llmeval.core.secrets import redact

_PLAIN_NODES = ("field", "subexpression", "index_expression", "index", "identity", "current")


class JsonPath:
    """The expression `text`, which is at `where`. Raises ConfigError if it is not valid.

    That error offers `examples`. If `text` is in a dialect, `expression` is what it stands for.

    >>> JsonPath("items[*].name", "of", "answer").find({"items": []})
    []
    >>> JsonPath("items[*].nmae", "of", "answer").find({"items": [{"name": "tea"}]}) is None
    True
    """

    def __init__(self, text: str, where: str, examples: str, expression: str = "") -> None:
        self.text, self.where = text, where
        try:
            self._tree: Any = jmespath.compile(expression or text).parsed
        except (JMESPathError, RecursionError):
            raise ConfigError(
                f"{where} is {shown(text)}, but must be a JMESPath expression, such as "
                f"{examples}. Put a key with a hyphen in double quotes."
            ) from None
        self.is_plain = _is_plain(self._tree)
        """Whether it only follows keys and indexes, so that what it finds is really there."""
        is_choice = self._tree["type"] == "or_expression"
        self._has_default = is_choice and self._tree["children"][-1]["type"] == "literal"

    def find(self, data: Any) -> Any:
        """What it finds, or None. Raises ValueError if it cannot be applied to such data.

        `sources[*].txt` gives an empty list both if there is no source and if each has `text`
        instead. Only the first means "none", so the second finds nothing. So does any path with a
        key that looks misspelt, though `length(items[?nmae])` could be worked out as 0.
        """
        interpreter = _Interpreter()
        try:
            found = interpreter.visit(self._tree, data)
        except (JMESPathError, TypeError, RecursionError) as error:
            if getattr(error, "actual_type", None) == "null":  # a function was given nothing
                return None
            raise ValueError(redact(str(error), message=True)[:300]) from None
        is_wrong_path = bool(interpreter.missed - interpreter.met) and not self._has_default
        return None if is_wrong_path and (_is_empty(found) or interpreter.has_slip()) else found


class _Interpreter(TreeInterpreter):
    """Notes which keys were looked for, and whether they were there."""

    def __init__(self) -> None:
        super().__init__()
        self.met: set[str] = set()
        self.missed: set[str] = set()
        self._instead: dict[str, set[str]] = {}
        """For each key that was missed, the keys that were there."""

    def has_slip(self) -> bool:
        """Whether a key that was never found is a near miss of one that was never asked for."""
        return any(
            is_near_miss(key, other)
            for key in self._instead.keys() - self.met
            for other in self._instead[key] - self.met
        )

    def visit_field(self, node: Any, value: Any) -> Any:
        key = node["value"]
        is_there = isinstance(value, dict) and key in value
        (self.met if is_there else self.missed).add(key)
        if isinstance(value, dict) and not is_there:
            self._instead.setdefault(key, set()).update(map(str, value))
        return value[key] if is_there else None


def _is_plain(node: Any) -> bool:
    return node["type"] in _PLAIN_NODES and all(map(_is_plain, node["children"]))


def _is_empty(value: Any) -> bool:
    """Whether it holds nothing but nulls, empty text and empty containers."""
    if isinstance(value, dict | list):
        return all(map(_is_empty, value.values() if isinstance(value, dict) else value))
    return value is None or value == ""
