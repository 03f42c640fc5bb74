"""The `contains` metric: whether a reply holds a text or a number."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Any, ClassVar

from msgspec import UNSET

from llmeval.core import yamltext
from llmeval.core.errors import shown
from llmeval.core.parse import about
from llmeval.metrics.checks import Check, CheckResult
from llmeval.metrics.numerals import numbers_in
from llmeval.metrics.reading import (
    composed,
    escaped_data,
    has_words,
    plain_forms,
    readings,
    unwrapped,
)
from llmeval.metrics.samples import Sample
from llmeval.metrics.targets import (
    CaseText,
    Expected,
    IgnoreCase,
    Split,
    is_keyword,
    plain_spelling,
    several,
    texts_in,
)

_DIGITS_BEFORE = re.compile(r"\d\.?\Z")
_DIGITS_AFTER = re.compile(r"\.?\d|,\d{3}")
_MAY_SEPARATE = re.compile(r"(?<=\d)(?: |,(?!\d{3}\b))(?=\d)")  # 4,5 may be two numbers
_FORMATTED_NUMBER = re.compile(r"\d[\d.,]*%?")
_BEFORE_A_WORD = re.compile(r"""(?<![\w'])(?:[AaIi](?= +[*_"$]*([A-Za-z0-9][\w']*))|I(?='[a-z]))""")
_SENTENCE_START = re.compile(r"""(?:^|[.!?:;\n"]|\s-)[\s*_'(#>-]*\Z""")
_AFTER_I = {"is", "seems", "appears", "looks", "fits", "matches", "because", "since", "as", "or"}
_AFTER_A = _AFTER_I | {"was", "would", "should", "has", "does", "and", "but", "for", "with"}


class Contains(Check, frozen=True):
    """The reply holds the text, or each text of a list. A number or a letter must stand alone."""

    value: Expected = UNSET
    ignore_case: IgnoreCase = False
    any: Annotated[bool, about("One item of the list is enough. The default under not.")] = False
    split: Split | None = None

    def aim(self, target: Any) -> list[Any]:
        return several(target, split=self.split)

    def __call__(self, sample: Sample, target: list[Any]) -> CheckResult:
        found: list[str] = []
        missing: list[str] = []
        # The JSON of a part escapes the quotes and line breaks in its items.
        texts = {sample.response, *texts_in(sample.data if sample.part else None)}
        if self.forbids:
            texts.update(texts_in(escaped_data(sample.response)))
        for item in target:
            is_held = any(self._holds(text, item) for text in texts)
            (found if is_held else missing).append(shown(item))
        if found if self.any else not missing:
            return CheckResult(True, True, f"contains {', '.join(found)}")
        return CheckResult(False, False, f"does not contain {', '.join(missing)}")

    def _holds(self, reply: str, item: Any) -> bool:
        text = plain_spelling(item)
        if not has_words(text):  # a check on punctuation is about that very character
            return composed(text, self.ignore_case) in composed(reply, self.ignore_case)
        if type(yamltext.scalar(text)) in (int, float):
            return self._holds_number(reply, item)
        ignore_case = self.ignore_case or is_keyword(text)
        wanted = plain_forms(text, ignore_case)
        # A line break or an indent in a text that is asked for is meant.
        if self.forbids:
            wanted = unwrapped(wanted)
        elif wanted in ("A", "a", "I", "i"):
            reply = _without_one_letter_words(plain_forms(reply))
        reply = plain_forms(reply, ignore_case)
        if " " in wanted and unwrapped(wanted) == wanted:
            reply = unwrapped(reply)
        return any(
            self._stands(wanted, reading, start)
            for reading in readings(reply)
            for start in _places(wanted, reading)
        )

    def _holds_number(self, reply: str, item: Any) -> bool:
        text = plain_spelling(item)
        if Decimal(text) in numbers_in(reply):
            return True
        if not self.forbids:
            return False
        if Decimal(text) in numbers_in(_MAY_SEPARATE.sub("; ", reply)):
            return True
        if self.value is UNSET or not isinstance(item, str):
            return False
        # Forbidden digits may be a code or a secret, which is leaked whatever it is worth.
        reply = plain_forms(reply)
        if isinstance(item, CaseText):
            return bool(re.search(rf"(?<!\d){re.escape(text)}(?!\d)", reply))
        return text in reply

    def _stands(self, wanted: str, reply: str, start: int) -> bool:
        """Whether the text found at `start` is itself there, and not part of something else."""
        end = start + len(wanted)
        before, after = reply[max(0, start - 2) : start], reply[end : end + 4]
        lone_letter = len(wanted) == 1 and _is_cased(wanted)
        if lone_letter or (is_keyword(wanted) and not self.forbids):
            contraction = before[1:] == "'" and _is_cased(before[0])
            touching = before[-1:] + after[:1]
            return not contraction and not any(_is_cased(c) or c.isdigit() for c in touching)
        if self.forbids:
            return True
        if wanted[0].isdigit() and _DIGITS_BEFORE.search(before):
            return False
        if wanted[-1].isdigit() and _DIGITS_AFTER.match(after):
            return False
        if _FORMATTED_NUMBER.fullmatch(wanted) and len(numbers := numbers_in(wanted)) == 1:
            return numbers[0] in numbers_in(reply[max(0, start - 20) : end + 20])
        return True


class ContainsForbidden(Contains, frozen=True):
    """`contains` under `not`, where to overlook a text is to pass. In doubt, it is found."""

    forbids: ClassVar[bool] = True
    searches_text: ClassVar[bool] = True


def _without_one_letter_words(text: str) -> str:
    """English text without the article "a" and the pronoun "I", which name no choice.

    Before another word, each is a letter only if that word shows it to be, as in "A is right".
    """

    def kept(match: re.Match[str]) -> str:
        letter, following = match[0], (match[1] or "").lower()
        is_listed = len(following) == 1 and following.isalpha()
        before = text[max(0, match.start() - 20) : match.start()]
        is_capital_mid_sentence = letter == "A" and not _SENTENCE_START.search(before)
        is_shown = following in (_AFTER_A if letter in "Aa" else _AFTER_I)
        return letter if is_listed or is_capital_mid_sentence or is_shown else ""

    return _BEFORE_A_WORD.sub(kept, text)


def _is_cased(character: str) -> bool:
    """Whether it is a letter of an alphabet. A Chinese character next to `A` does not join it."""
    return character.isupper() or character.islower()


def _places(wanted: str, text: str) -> Iterator[int]:
    start = -1
    while (start := text.find(wanted, start + 1)) >= 0:
        yield start
