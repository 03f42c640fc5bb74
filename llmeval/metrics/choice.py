"""The `choice` metric: which letter a reply gives as its answer to a multiple-choice question."""

import re
from typing import Any

from msgspec import UNSET

from llmeval.core.errors import listed
from llmeval.metrics.base import Ungradable
from llmeval.metrics.checks import Check, CheckResult
from llmeval.metrics.reading import plain_forms
from llmeval.metrics.samples import Sample
from llmeval.metrics.targets import Expected

_NEARBY = 200  # characters around an answer that can qualify it

_BOX = re.compile(r"\\boxed\b|<answer>")
_MARKUP = re.compile(r"\\(?:text|math)[a-z]*|\\[()\[\]]|</\w+>|[*_`${}\"]")
_SPACES = re.compile(r"[^\S\n]+")

# Not a letter of B12, C++, B-cell or D.C., and not the English words "A" and "I".
_CAPITAL = (
    r"(?<![A-Za-z0-9])(?<![A-Za-z][.'])"
    r"(?![AI] (?!(?:is|because|since|as|or|and|but|seems)\b)[a-z])"
    r"[A-Z](?![A-Za-z0-9+#À-ɏ]|[-.'][A-Za-z0-9][a-z0-9.]|'[a-z])"
)
_SMALL = r"(?<![A-Za-z0-9'.])[a-z](?=[)\]]|\.?(?:\n|\Z)|\. | or |/)"
_LETTER = rf"({_CAPITAL}|{_SMALL})"
_OPENING = r"[\s:(\['-]{0,9}(?i:(?:option|choice|letter) )?[(\[]?"

_ALONE = re.compile(r"\W*([A-Za-z])[^\w+#?]*")
_STATEMENTS = (
    re.compile(
        r"(?i:\b(?:answer(?: to (?:the|this) question)?|(?:correct|right|best) (?:option|choice))"
        r"(?: is| would be| must be| ?[:=])(?: therefore| clearly)?|\bI(?: would|'d|'ll)? "
        rf"(?:choose|pick|select|go with)|####"
        rf"|(?:答え|正解|回答|答案)[はが是为:]){_OPENING}{_LETTER}"
    ),
    re.compile(rf"({_CAPITAL})\)? is (?:also )?(?:the )?(?:correct|right|best|answer)\b"),
)
_LABEL = re.compile(
    rf"(?m)^[ #>-]*[(\[]?({_CAPITAL}|[a-z](?=\)))(?:[.):\],]|です| - | because| ?$)"
)
_MENTION = re.compile(
    rf"(?:(?i:\b(?:option|choice|it is|it's) )\(?|(?<!\w)\((?=[A-Z]\)))({_CAPITAL})"
)
_ALTERNATIVE = re.compile(
    r"(?:(?i:\b(?:or|maybe|perhaps|possibly|alternatively|actually|wait|rather|it's|it is"
    rf"|(?:could|might|may) (?:also )?be),?)|または|か|或者?){_OPENING}{_LETTER}"
    rf"|({_CAPITAL})\)? (?:is also|(?:could|might|may) (?:also )?be|too\b)"
)
_LISTED = re.compile(
    rf"[)\]]? ?(?:[,/&;+、と和-]|and\b|\n(?=\W?\w\W?(?:\n|\Z)))? ?(?:and )?[(\[]?{_LETTER}"
)
_INLINE_LABEL = re.compile(rf"(?<!not )(?<!not \()({_CAPITAL})\) ")
_OTHER = re.compile(rf"(?<!not )(?<!not \()(?<!than )({_CAPITAL})")
_END_OF_CLAIM = re.compile(r"[.!?:)。](?:\s|\Z)|\n| - |\b(?:because|since|as|which)\b")
_END_OF_CLAUSE = re.compile(r"[.!?;,\n。]|\b(?:so|therefore|thus|hence)\b")
_DOUBT = re.compile(
    r"(?i)\b(?:not|never|neither|nor|cannot|wrong|incorrect|false|if|whether|unless|doubt|except"
    r"|eliminate|rules? out)\b|n't\b"
)
_DENIED = re.compile(
    r"\)?(?:\?| (?:is|was|seems) (?:not|wrong|incorrect|false)| isn't| can(?:not|'t)"
    r"|,? but [^.\n]{0,20}\b(?:wrong|incorrect)|では(?:な|あり))"
)


class Choice(Check, frozen=True):
    """The reply answers a multiple-choice question with the expected letter, and with no other."""

    value: Expected = UNSET

    def aim(self, target: Any) -> str:
        if not (isinstance(target, str) and (letter := _ALONE.fullmatch(plain_forms(target)))):
            raise ValueError("one letter, such as B or (B)")
        return letter[1].upper()

    def __call__(self, sample: Sample, target: str) -> CheckResult:
        letters = chosen_letters(sample.response)
        if not letters:
            raise Ungradable('names no choice, as "B" or "Answer: B" would')
        if len(letters) > 1:
            raise Ungradable(f"names several choices: {listed(letters, 5)}")
        [letter] = letters
        reason = f"chose {letter}" if letter == target else f"chose {letter}, not {target}"
        return CheckResult(letter == target, letter, reason)


def chosen_letters(reply: str) -> list[str]:
    """The letters that a reply gives as its answer, in capitals.

    A statement such as "the answer is B" counts first, so that the options can be discussed
    before it. Without one, labels such as "B)" count, and then mentions such as "option B".

    >>> chosen_letters("A is too small, so the answer is (C)."), chosen_letters("B or C")
    (['C'], ['B', 'C'])
    """
    text = _MARKUP.sub("", _BOX.sub(" Answer: ", plain_forms(reply)))
    text = _SPACES.sub(" ", text).strip()
    if alone := _ALONE.fullmatch(text):
        return [alone[1].upper()]
    answers = _stated(text) or _asserted(_LABEL, text) or _asserted(_MENTION, text)
    if not answers:
        answers = [m for m in [re.match(_LETTER, text)] if m and _beside(m, text)]
    letters = [letter for answer in answers for letter in (answer[1], *_beside(answer, text))]
    return sorted({letter.upper() for letter in letters})


def _stated(text: str) -> list[re.Match[str]]:
    """The statements of an answer. A "final answer" replaces those before it."""
    found = [match for pattern in _STATEMENTS for match in _asserted(pattern, text)]
    finals = (
        m.start() for m in found if text[max(0, m.start() - 6) : m.start()].lower() == "final "
    )
    start = min(finals, default=0)
    return [match for match in found if match.start() >= start]


def _asserted(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """A pattern's matches, without those that the reply denies or only supposes."""
    kept = []
    for match in pattern.finditer(text):
        clause = _END_OF_CLAUSE.split(text[max(0, match.start() - _NEARBY) : match.start()])[-1]
        if not (_DOUBT.search(clause) or _DENIED.match(text, match.end(1))):
            kept.append(match)
    return kept


def _beside(answer: re.Match[str], text: str) -> list[str]:
    """The further letters that a reply offers along with an answer, as in "B, or maybe C"."""
    before = text[max(0, answer.start(1) - 9) : answer.start(1)]
    after = text[answer.end(1) : answer.end(1) + _NEARBY]
    letters: list[str] = re.findall(rf"({_CAPITAL})\)?(?: or | and |/)\(?\Z", before)
    letters += _OTHER.findall(_END_OF_CLAIM.split(after)[0])
    letters += (match[1] or match[2] for match in _ALTERNATIVE.finditer(after))
    if answer.re is _LABEL:
        letters += _INLINE_LABEL.findall(after.partition("\n")[0])
    if next_in_list := _LISTED.match(after):
        letters.append(next_in_list[1])
    return letters
