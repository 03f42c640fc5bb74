"""Built-in metrics on a reply's text."""

import ast
import re
import warnings
from typing import Annotated, Any, ClassVar

from msgspec import UNSET

from llmeval.core.errors import shown
from llmeval.core.jsontext import as_text, unfenced
from llmeval.core.parse import about
from llmeval.metrics.checks import Check, CheckResult
from llmeval.metrics.reading import composed, has_words, is_blank, plain_forms, unwrapped
from llmeval.metrics.samples import Sample
from llmeval.metrics.targets import (
    CaseText,
    Expected,
    IgnoreCase,
    Split,
    is_keyword,
    one_text,
    plain_spelling,
    several,
)


class ExactMatch(Check, frozen=True):
    """The reply is the expected text. Only leading whitespace is forgiven."""

    reads_one_value: ClassVar[bool] = True

    value: Expected = UNSET
    trim: Annotated[bool, about("Forgive trailing whitespace too.")] = False
    ignore_case: IgnoreCase = False

    def aim(self, target: Any) -> str:
        return one_text(target)

    def expects_empty(self, target: str) -> bool:
        return is_blank(target)

    def __call__(self, sample: Sample, target: str) -> CheckResult:
        strip = str.strip if self.trim else str.lstrip
        actual = composed(strip(sample.response), self.ignore_case)
        wanted = composed(strip(target), self.ignore_case)
        # A spreadsheet turns a typed true into TRUE.
        from_sheet = isinstance(target, CaseText) and target in ("TRUE", "FALSE")
        if actual == wanted or (from_sheet and actual == wanted.lower()):
            return CheckResult(True, True, "is the expected text")
        reason = f"is not {shown(target)}"
        if actual.strip() == wanted.strip():
            reason += ': only trailing whitespace differs, which "trim: true" forgives'
        elif "".join(actual.split()) == "".join(wanted.split()):
            reason += ": only whitespace differs"
        elif actual.casefold() == wanted.casefold():
            reason += ': only case differs, which "ignore_case: true" forgives'
        elif plain_forms(actual) == plain_forms(wanted):
            reason += ': only the form of some characters differs, which "one_of" forgives'
        return CheckResult(False, False, reason)


class OneOf(Check, frozen=True):
    """The reply, without the whitespace around it, is one of the texts."""

    reads_one_value: ClassVar[bool] = True

    value: Expected = UNSET
    ignore_case: IgnoreCase = False
    split: Split | None = None

    def aim(self, target: Any) -> list[str]:
        items = several(target, allow_empty=True, split=self.split)
        return list(dict.fromkeys([*map(as_text, items), *map(plain_spelling, items)]))

    def expects_empty(self, target: list[str]) -> bool:
        return any(map(is_blank, target))

    def _as_read(self, text: str) -> str:
        if not has_words(text):
            return composed(text, self.ignore_case).strip()
        text = unwrapped(plain_forms(text, self.ignore_case)).strip()
        return text.lower() if is_keyword(text) else text

    def __call__(self, sample: Sample, target: list[str]) -> CheckResult:
        passed = self._as_read(sample.response) in map(self._as_read, target)
        return CheckResult(
            passed, passed, f"is {'one' if passed else 'none'} of {shown(target, 200)}"
        )


class Similarity(Check, frozen=True):
    """One minus the edit distance over the longer length is at least `min`."""

    main: ClassVar[str] = "min"

    min: Annotated[float, about("From 0 to 1.", gt=0, le=1)] = 0.8
    value: Expected = UNSET
    ignore_case: IgnoreCase = False

    def aim(self, target: Any) -> str:
        return one_text(target)

    def expects_empty(self, target: str) -> bool:
        return is_blank(target)

    def __call__(self, sample: Sample, target: str) -> CheckResult:
        from rapidfuzz.distance import Levenshtein

        texts = (composed(text.strip(), self.ignore_case) for text in (sample.response, target))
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
