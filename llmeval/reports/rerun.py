"""The command that runs one case of one variant again."""

import re
import shlex

from llmeval.config.overrides import Override, normal_key
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Case
from llmeval.datasets.selection import pattern_for

# These would leave the case out, need other cases, or bring back the same reply.
_CLEARED = {"tags": "[]", "sample": "null", "failed_in": "null", "gates": "[]", "cache": "false"}


def variant_words(variant: VariantInfo) -> str | None:
    """`run` with the overrides that select a variant, quoted for a POSIX shell.

    None if no command can run it, as when it was made in Python.
    """
    keyed = [(normal_key(text.partition("=")[0].lstrip("+~")), text) for text in variant.overrides]
    if all(key != "prompts" for key, _ in keyed):
        return None
    words = [text for key, text in keyed if key != "cases" and key not in _CLEARED]
    words += [f"{key}={value}" for key, value in _CLEARED.items() if variant.settings.get(key)]
    # A terminal acts on control characters in what is pasted, whatever quotes are around them.
    if any(not (char.isprintable() or char == "\n") for word in words for char in word):
        return None
    return " ".join(["run", *map(_quoted, words)])


def case_word(case: Case) -> str:
    """The override that selects just this case, quoted for a POSIX shell."""
    return _quoted(str(Override("cases", [pattern_for(case.label)])))


def _quoted(word: str) -> str:
    """Double quotes read better around single ones, where a shell would expand nothing in them."""
    is_plain = re.fullmatch(r"(?:[\w =\[\]',.:/*?{}-]|\\u)*", word)
    return f'"{word}"' if is_plain and "'" in word else shlex.quote(word)
