"""The `regex` metric."""

import functools
import re
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, NamedTuple

from llmeval.core.errors import ConfigError, LlmevalError, shown
from llmeval.core.parse import about
from llmeval.core.placeholders import Template
from llmeval.metrics import reading
from llmeval.metrics.checks import Check, CheckResult
from llmeval.metrics.samples import Sample
from llmeval.metrics.targets import IgnoreCase, texts_in

REGEX_SECONDS = 2

_TOKEN = re.compile(
    r"""\\[pPN]\{[^}]*\}|\\[gL]<[^>]*>|\\x\w\w|\\u\w{4}|\\U\w{8}|\\.  # an escape
    |\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]                          # a class
    |\(\?\#[^)]*\)|\(\?P?<\w+>|\(\?(?:P[=>]|[&(])?[\w+-]+[:)]|\(\*\w+\)  # a name or flags
    |\{[\w,<=+ ]*\}|.""",
    re.VERBOSE | re.DOTALL,
)
_ALIKE = {
    forms[0]: f"[{forms}]"
    for forms in (reading.APOSTROPHES, reading.QUOTES, reading.DASHES, reading.SPACES)
}
_ONLY_EMPTY = re.compile(r"(\^|\\A)(\\s\*| \*)?(\$|\\[Zz])")


class Pattern(NamedTuple):
    """A compiled pattern. If it `spells_words`, it matches typographic quotes and dashes too."""

    text: str
    compiled: Any
    spells_words: bool


class Regex(Check, frozen=True):
    """The pattern is found somewhere in the reply."""

    main: ClassVar[str] = "pattern"
    instant: ClassVar[bool] = False

    pattern: Annotated[
        str, about("A Python regular expression. May hold <<placeholders>>.", min_length=1)
    ]
    ignore_case: IgnoreCase = False

    @property
    def own_value(self) -> str:
        # A template would halve the two backslashes, and the one left would escape the value.
        return self.pattern.replace("\\\\<<", "\\x5c<<")

    def quoting(self) -> Callable[[str], str]:
        return _escaped

    def prepare(self, where: str) -> None:
        if re.search(r"[\0-\x08]", self.pattern):
            raise ConfigError(
                f"{where} holds a control character, as \\b gives within double quotes. "
                "Write the pattern in single quotes."
            )
        template = Template(self.own_value, where)
        try:
            compiled(template.fill(dict.fromkeys(template.names, 1)), self.ignore_case)
        except ValueError as error:
            raise ConfigError(
                f"{where}: {shown(self.pattern)} is not a pattern: {error}."
            ) from None

    def aim(self, target: str) -> Pattern:
        try:
            return compiled(target, self.ignore_case)
        except ValueError as error:
            raise ValueError(f"a pattern ({error})") from None

    def expects_empty(self, target: Pattern) -> bool:
        """Whether it spells out an empty reply, as `^$` does. Many match one by accident."""
        return any(_ONLY_EMPTY.fullmatch(choice) for choice in target.text.split("|"))

    def __call__(self, sample: Sample, target: Pattern) -> CheckResult:
        texts = [sample.response]
        if self.forbids and sample.part:  # JSON's quotes and escapes must not hide an item either
            texts += texts_in(sample.data)
        if self.forbids and target.spells_words:
            texts += texts_in(reading.escaped_data(sample.response))
            for plain in [*map(reading.plain_forms, texts)]:
                texts += reading.readings(plain)
        for text in dict.fromkeys(texts):
            if match := search(target, text):
                return CheckResult(True, True, f"{shown(match[0])} matches /{target.text}/")
        return CheckResult(False, False, f"nothing matches /{target.text}/")


class RegexForbidden(Regex, frozen=True):
    """`regex` under `not`, where an invisible or full-width character must not hide a match."""

    forbids: ClassVar[bool] = True
    searches_text: ClassVar[bool] = True


def _escaped(variable: str) -> str:
    if not variable:
        raise ValueError("filled with some text, as an empty variable matches anything")
    return re.escape(variable)


def search(pattern: Pattern, text: str) -> Any:
    """The first match, or None. Raises LlmevalError if that takes too long."""
    try:
        return pattern.compiled.search(text, timeout=REGEX_SECONDS)
    except TimeoutError:
        raise LlmevalError(f"the pattern took over {REGEX_SECONDS} s. Simplify it.") from None


@functools.lru_cache(maxsize=512)
def compiled(text: str, ignore_case: bool) -> Pattern:
    """A pattern, ready for `search`. Raises ValueError."""
    import regex  # unlike re, it can give up on a pattern that backtracks without end

    flags = regex.IGNORECASE if ignore_case else 0
    tokens = _TOKEN.findall(text)
    spells_words = any(token.isalpha() for token in tokens)
    try:
        program = regex.compile(text, flags)
        if spells_words:
            verbose = bool(re.search(r"\(\?[a-zA-Z]*x", text))
            program = regex.compile(_widened(tokens, verbose=verbose), flags)
    except regex.error as error:
        raise ValueError(str(error)) from None
    return Pattern(text, program, spells_words)


def _widened(tokens: list[str], *, verbose: bool) -> str:
    """A pattern whose literal quotes, hyphens and spaces match their typographic forms too.

    Classes stay as written, so that `[ -~]` still means ASCII.
    """
    pieces = []
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        literal = token.removeprefix("\\")
        between_words = before.isalnum() and after.isalnum()
        if verbose and token == " ":
            pieces.append(token)
        elif between_words and literal == " ":
            pieces.append(r"\s+")
        elif between_words and literal == "’":
            pieces.append(_ALIKE["'"])
        else:
            pieces.append(_ALIKE.get(literal, token))
    return "".join(pieces)
