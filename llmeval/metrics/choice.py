"""The `choice` metric: which letter a reply gives as its answer to a multiple-choice question."""

import re
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

from msgspec import UNSET

from llmeval.core.errors import listed
from llmeval.metrics.base import Ungradable
from llmeval.metrics.checks import Check, CheckResult
from llmeval.metrics.reading import plain_forms
from llmeval.metrics.samples import Sample
from llmeval.metrics.targets import Expected, texts_in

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

# The ways to give an answer. In each, group 1 is the letter.
_ALONE = re.compile(r"\W*([A-Za-z])[^\w+#?]*")
_ANSWER_IS = re.compile(
    r"(?i:\b(?:answer(?: to (?:the|this) question)?"
    r"|(?:correct|right|best|my|selected|most (?:appropriate|accurate|likely|suitable)) "
    r"(?:option|choice|statement))"
    r"(?: is| would be| must be| ?[:=]| -)(?: therefore| clearly)?|\bI(?: would|'d|'ll)? "
    rf"(?:choose|pick|select|go with)|####|\bcorrection:"
    rf"|(?:答え|正解|回答|答案)[はが是为:]){_OPENING}{_LETTER}"
)
_IS_CORRECT = re.compile(
    rf"({_CAPITAL})\)? is (?:also )?(?:the one(?=[.!]|\Z)|(?:the )?(?:correct|right|best|answer)\b)"
)
_LABEL = re.compile(
    rf"(?m)^[ #>-]*[(\[]?({_CAPITAL}|[a-z](?=\)))(?:[.):\],]|です| - | because| ?$)"
)
_MENTION = re.compile(
    r"(?:(?i:\b(?:option:?|choice:?|it is|it's) )\(?|(?<!\w)\((?=[A-Z]\))"
    rf"|\bis (?=[A-Z]\) [A-Z0-9]))({_CAPITAL})"
)

# The ways to offer a further letter beside it.
_ALTERNATIVE = re.compile(
    r"(?:(?i:\b(?:or|maybe|perhaps|possibly|alternatively|actually|wait|sorry|I mean|rather"
    rf"|it's|it is|(?:could|might|may) (?:also )?be),?)|または|か|或者?){_OPENING}{_LETTER}"
    rf"|({_CAPITAL})\)? (?:is also|(?:could|might|may) (?:also )?be|too\b)"
)
_LISTED = re.compile(
    rf"[)\]]? ?(?:[,/&;+、と和-]|and\b|\n(?=\W?\w\W?(?:\n|\Z)))? ?(?:and )?[(\[]?{_LETTER}"
)
_INLINE_LABEL = re.compile(rf"(?<!not )(?<!not \()({_CAPITAL})\) ")
_OTHER = re.compile(rf"(?<!not )(?<!not \()(?<!than )({_CAPITAL})")
_END_OF_CLAIM = re.compile(r"[.!?:)。](?:\s|\Z)|\n| - |\b(?:because|since|as|which)\b")

# The ways to take an answer back.
_END_OF_CLAUSE = re.compile(r"[.!?;,\n。]|\b(?:so|therefore|thus|hence)\b")
_DOUBT = re.compile(
    r"(?i)\b(?:not|never|neither|nor|cannot|wrong|incorrect|false|if|whether|unless|doubt|except"
    r"|eliminate|rules? out)\b|n't\b"
    r"|\b(?:rul(?:ed|ing) out|(?:exclud|eliminat|reject|discard|dismiss)\w*) \Z"
)
_DENIED = re.compile(
    r"\)?(?:\?| (?:is|was|seems) (?:not|wrong|incorrect|false)| isn't| can(?:not|'t)"
    r"|,? but [^.\n]{0,20}\b(?:wrong|incorrect)|では(?:な|あり))"
)
_REJECTION = re.compile(
    r"(?i)[^.\n]{0,80}?(?:(?: is| -|:) (?:wrong|incorrect|not (?:correct|right)|a distractor)"
    r"|\b(?:tempting|plausible),? but)\b"
)
_DISMISSAL = re.compile(
    r"\)? (?:does(?: not|n't)|(?:is|was|seems) tempting|(?:is|was|(?:can|should|must) be) "
    r"(?:ruled out|eliminated|excluded|rejected|discarded|dismissed))\b"
)
_ABOUT_ANOTHER = re.compile(r"[,;] (?!but)|\b(?:[A-Z]|because|since|as|other)\b")

# A letter is surely a choice only in these surroundings: not in "D minor" or "vitamin C is right".
_AFTER_A_CHOICE = (
    "is|was|seems|fits|matches|because|since|as|or|and|but|which|so|for|given|due|based|here|then"
    "|too|only|with|in|not|best|the|an?|it|this|that|answer|option|choice|one|[a-z]+ly"
)
_BEFORE_A_CHOICE = (
    "option|choice|answer|letter|so|thus|therefore|hence|then|that|think|believe|say|means|only"
    "|and|or|but|because|since|clearly|why"
)
_WORD_AFTER = re.compile(rf"\.? (?!(?:{_AFTER_A_CHOICE})\b)(?=[a-z]|[=<>^])")
_WORD_BEFORE = re.compile(rf"(?i)(?:\b(?!(?:{_BEFORE_A_CHOICE}) )\w+ |°)\Z")
_NAMED_AS_CHOICE = re.compile(r"(?i)\b(?:option|choice|letter) \(?\Z")
_INITIALS = re.compile(r"\. [A-Z]\. ")
_NAME_IN_OPTION = re.compile(r"\b[A-Z][.):\]] +((?:[A-Z]\. )+\w\w+)")


class Choice(Check, frozen=True):
    """The reply answers a multiple-choice question with the expected letter, and with no other."""

    reads_one_value: ClassVar[bool] = True

    value: Expected = UNSET

    def aim(self, target: Any) -> str:
        if not (isinstance(target, str) and (letter := _ALONE.fullmatch(plain_forms(target)))):
            raise ValueError("one letter, such as B or (B)")
        return letter[1].upper()

    def __call__(self, sample: Sample, target: str) -> CheckResult:
        letters = chosen_letters(sample.response, sample.prompt, texts_in(sample.input))
        if not letters:
            raise Ungradable('names no choice, as "B" or "Answer: B" would')
        if len(letters) > 1:
            raise Ungradable(f"names several choices: {listed(letters, 5)}")
        [letter] = letters
        reason = f"chose {letter}" if letter == target else f"chose {letter}, not {target}"
        return CheckResult(letter == target, letter, reason)


def chosen_letters(reply: str, question: str = "", values: Iterable[str] = ()) -> list[str]:
    """The letters that a reply gives as its answer, in capitals.

    A statement such as "the answer is B" counts first, so that the options can be discussed
    before it. Without one, labels such as "B)" count, and then mentions such as "option B".
    The `question` and the case's `values` tell an option such as "E. mice" from "E. coli".

    >>> chosen_letters("A is too small, so the answer is (C)."), chosen_letters("B or C")
    (['C'], ['B', 'C'])
    """
    text = _MARKUP.sub("", _BOX.sub(" Answer: ", plain_forms(reply)))
    text = _SPACES.sub(" ", text).strip()
    if alone := _ALONE.fullmatch(text):
        return [alone[1].upper()]
    for name in _NAME_IN_OPTION.findall(question):
        text = re.sub(rf"\b{re.escape(name)}", "Name", text)
    answers = _answers(text, _Options(question, [*values]))
    letters = [letter for answer in answers for letter in (answer[1], *_beside(answer))]
    return sorted({letter.upper() for letter in letters})


class _Options(NamedTuple):
    """Where the texts of the options are: in the question, or among the case's values."""

    question: str
    values: list[str]

    def is_chosen(self, answer: re.Match[str]) -> bool:
        """Whether a letter surely stands for an option."""
        return _stands_alone(answer) or self._is_quoted(answer)

    def is_rejected(self, answer: re.Match[str]) -> bool:
        """Whether an option is quoted only to be turned down, as in "B) Paris is wrong"."""
        if answer.re is _MENTION and _DISMISSAL.match(_after(answer)):
            return True
        verdict = _REJECTION.match(_after(answer).removeprefix("."))
        if not verdict or _ABOUT_ANOTHER.search(verdict[0]):
            return False
        words = verdict[0].lstrip("): ")  # which may be the option's own
        return not any(words in text for text in (self.question, *self.values))

    def _is_quoted(self, answer: re.Match[str]) -> bool:
        """Whether a letter is followed by the start of its option's text."""
        if not (start := re.match(r"[.:]? (\w+)\b", _after(answer))):
            return False
        letter, word = answer[1].upper(), rf"(?i:{start[1]})\b"
        previous = "[?:]" if letter == "A" else rf"\b{chr(ord(letter) - 1)}[.):\]] +\S.{{0,300}}"
        label = rf"(?m)(?:^|{previous} )\W{{0,9}}{letter}[.):\]]+ +{word}"
        return bool(re.search(label, self.question) or any(re.match(word, v) for v in self.values))


def _answers(text: str, options: _Options) -> list[re.Match[str]]:
    """The statements, or else the labels, or else the mentions: the first kind with a sure one.

    A letter that is in doubt cannot be the answer, but it still competes with one that is sure.
    """
    stated = _stated(text)
    if any(map(options.is_chosen, stated)):
        return stated
    for pattern in _LABEL, _MENTION:
        found = [match for match in _asserted(pattern, text) if not options.is_rejected(match)]
        if any(map(options.is_chosen, found)):
            return stated + found
    first = re.match(_LETTER, text)
    return [first] if first and _beside(first) else []


def _before(answer: re.Match[str]) -> str:
    return answer.string[max(0, answer.start(1) - _NEARBY) : answer.start(1)]


def _after(answer: re.Match[str]) -> str:
    return answer.string[answer.end(1) : answer.end(1) + _NEARBY]


def _stands_alone(answer: re.Match[str]) -> bool:
    """Whether the words around a letter show it to be no part of a name or a formula."""
    before, after = _before(answer), _after(answer)
    if _NAMED_AS_CHOICE.search(before):
        return True
    if answer.re is _IS_CORRECT:
        rest = answer.string[answer.end() : answer.end() + 30]
        goes_on = rest.startswith("-") or (rest.startswith(" ") and _WORD_AFTER.match(rest))
        return not (_WORD_BEFORE.search(before) or goes_on)
    is_speaker = answer.re is _LABEL and (answer[1] + after).startswith(("A: ", "Q: ", "I, "))
    return not (is_speaker or _WORD_AFTER.match(after) or _INITIALS.match(after))


def _stated(text: str) -> list[re.Match[str]]:
    """The statements of an answer. A "final answer" replaces those before it."""
    found = _asserted(_ANSWER_IS, text) + _asserted(_IS_CORRECT, text)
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


def _beside(answer: re.Match[str]) -> list[str]:
    """The further letters that a reply offers along with an answer, as in "B, or maybe C"."""
    before, after = _before(answer), _after(answer)
    letters: list[str] = re.findall(rf"({_CAPITAL})\)?(?: or | and |/)\(?\Z", before)
    letters += _OTHER.findall(_END_OF_CLAIM.split(after)[0])
    letters += (match[1] or match[2] for match in _ALTERNATIVE.finditer(after))
    if answer.re is _LABEL:
        letters += _INLINE_LABEL.findall(after.partition("\n")[0])
    if next_in_list := _LISTED.match(after):
        letters.append(next_in_list[1])
    return letters
