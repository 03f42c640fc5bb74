"""Built-in metrics on a reply's text."""

import ast
import re
import unicodedata
import warnings
from decimal import Decimal
from typing import Annotated, Any, ClassVar

from msgspec import UNSET

from llmeval.core.errors import ConfigError, LlmevalError, shown
from llmeval.core.jsontext import as_text, unfenced
from llmeval.core.parse import about
from llmeval.metrics.base import Sample
from llmeval.metrics.checks import Check, CheckResult
from llmeval.metrics.numbers import numbers_in

REGEX_SECONDS = 2

Expected = Annotated[Any, about("Default: the case's expected. May hold <<placeholders>>.")]
IgnoreCase = Annotated[bool, about("Treat upper and lower case alike.")]


def _text(target: Any) -> str:
    if target is UNSET or isinstance(target, list | tuple | dict):
        raise ValueError('text or a number; "json" compares data, and "one_of" takes a list')
    return as_text(target)


def _several(target: Any) -> list[Any]:
    """Without an empty one, which every reply contains."""
    items = list(target) if isinstance(target, list | tuple) else [target]
    if not items or not all(_text(item) for item in items):
        raise ValueError("some text, or a list of texts, and not empty")
    return items


def _folded(text: str, ignore_case: bool) -> str:
    """An accent typed as two code points is the same letter as one typed as one."""
    text = unicodedata.normalize("NFC", text)
    return text.casefold() if ignore_case else text


class ExactMatch(Check, frozen=True):
    """The reply is the expected text. Only leading whitespace is forgiven."""

    value: Expected = UNSET
    trim: Annotated[bool, about("Forgive trailing whitespace too.")] = False
    ignore_case: IgnoreCase = False

    def aim(self, target: Any) -> str:
        return _text(target)

    def __call__(self, sample: Sample, target: str) -> CheckResult:
        strip = str.strip if self.trim else str.lstrip
        actual = _folded(strip(sample.response), self.ignore_case)
        wanted = _folded(strip(target), self.ignore_case)
        if actual == wanted:
            return CheckResult(True, True, "is the expected text")
        reason = f"is not {shown(target)}"
        if actual.strip() == wanted.strip():
            reason += ': only trailing whitespace differs, which "trim: true" forgives'
        elif "".join(actual.split()) == "".join(wanted.split()):
            reason += ": only whitespace differs"
        elif actual.casefold() == wanted.casefold():
            reason += ': only case differs, which "ignore_case: true" forgives'
        return CheckResult(False, False, reason)


class Contains(Check, frozen=True):
    """The reply holds the text, or each text of a list. A number must stand as that number."""

    value: Expected = UNSET
    ignore_case: IgnoreCase = False
    any: Annotated[bool, about("One item of the list is enough. The default under not.")] = False

    def aim(self, target: Any) -> list[Any]:
        return _several(target)

    def __call__(self, sample: Sample, target: list[Any]) -> CheckResult:
        text = _folded(sample.response, self.ignore_case)
        found: list[str] = []
        missing: list[str] = []
        for item in target:
            if type(item) in (int, float):
                there = Decimal(str(item)) in numbers_in(text)
            else:
                there = _folded(as_text(item), self.ignore_case) in text
            (found if there else missing).append(shown(item))
        if found if self.any else not missing:
            return CheckResult(True, True, f"contains {', '.join(found)}")
        return CheckResult(False, False, f"does not contain {', '.join(missing)}")


class OneOf(Check, frozen=True):
    """The reply, without the whitespace around it, is one of the texts."""

    value: Expected = UNSET
    ignore_case: IgnoreCase = False

    def aim(self, target: Any) -> list[str]:
        return [as_text(item) for item in _several(target)]

    def __call__(self, sample: Sample, target: list[str]) -> CheckResult:
        allowed = {_folded(item.strip(), self.ignore_case) for item in target}
        passed = _folded(sample.response.strip(), self.ignore_case) in allowed
        return CheckResult(
            passed, passed, f"is {'one' if passed else 'none'} of {shown(target, 200)}"
        )


class Regex(Check, frozen=True):
    """The pattern is found somewhere in the reply."""

    main: ClassVar[str] = "pattern"
    targeted: ClassVar[bool] = False
    instant: ClassVar[bool] = False

    pattern: Annotated[str, about("A Python regular expression.", min_length=1)]
    ignore_case: IgnoreCase = False

    def prepare(self, where: str) -> Any:
        import regex  # unlike re, it can give up on a pattern that backtracks without end

        if re.search(r"[\0-\x08]", self.pattern):
            raise ConfigError(
                f"{where} holds a control character, as \\b gives within double quotes. "
                "Write the pattern in single quotes."
            )
        try:
            return regex.compile(self.pattern, regex.IGNORECASE if self.ignore_case else 0)
        except regex.error as error:
            raise ConfigError(
                f"{where}: {shown(self.pattern)} is not a pattern: {error}."
            ) from None

    def __call__(self, sample: Sample, target: Any) -> CheckResult:
        try:
            match = target.search(sample.response, timeout=REGEX_SECONDS)
        except TimeoutError:
            raise LlmevalError(f"the pattern took over {REGEX_SECONDS} s. Simplify it.") from None
        if match:
            return CheckResult(True, True, f"{shown(match[0])} matches /{self.pattern}/")
        return CheckResult(False, False, f"nothing matches /{self.pattern}/")


class Similarity(Check, frozen=True):
    """One minus the edit distance over the longer length is at least `min`."""

    main: ClassVar[str] = "min"

    min: Annotated[float, about("From 0 to 1.", gt=0, le=1)] = 0.8
    value: Expected = UNSET
    ignore_case: IgnoreCase = False

    def aim(self, target: Any) -> str:
        return _text(target)

    def __call__(self, sample: Sample, target: str) -> CheckResult:
        from rapidfuzz.distance import Levenshtein

        texts = (_folded(text.strip(), self.ignore_case) for text in (sample.response, target))
        value = round(Levenshtein.normalized_similarity(*texts), 9)
        return CheckResult(
            value >= self.min, value, f"similarity is {value:.3g}, against {self.min:g}"
        )


class ParsesAsPython(Check, frozen=True):
    """The reply compiles, and has at least one statement. It is never run."""

    targeted: ClassVar[bool] = False
    main: ClassVar[str] = ""

    fenced: Annotated[bool, about("Accept one Markdown code block too.")] = False

    def __call__(self, sample: Sample, target: None) -> CheckResult:
        source = (unfenced(sample.response) if self.fenced else sample.response).lstrip()
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source)
                compile(tree, "reply", "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            reason = f"is not Python: {re.sub(r'<unknown>, |reply, ', '', str(error))}"
            return CheckResult(False, False, reason + fence_hint(source))
        return CheckResult(
            bool(tree.body), bool(tree.body), "is Python" if tree.body else "has no code"
        )


def fence_hint(text: str) -> str:
    """Advice for a reply that failed only, perhaps, for being in a code block."""
    return '. It is in a code block, which "fenced: true" accepts' if unfenced(text) != text else ""
