"""Finds the mathematical expression that a text gives as its answer.

Math-Verify's own search settles for any part that it can parse: it reads "2x + 3" as 3, and
"the answer is 3 or 4" as 3. So it is given the whole answer, and nothing else.
"""

import re
from typing import NamedTuple

from llmeval.metrics.reading import plain_forms
from llmeval.metrics.units import Unit, unit_of

_TAIL = 20_000  # characters at the end of a text in which its answer is looked for
_UNIT_LENGTH = 50  # characters after an answer that can be its unit

_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_MARKER = re.compile(r"(?im)####|\banswer(?: is:?|:)|^A:")
_FUNCTIONS = "sqrt|sinh?|cosh?|tanh?|cot|sec|csc|arcsin|arccos|arctan|log|ln|exp|pi"
_SHORT_WORDS = "am|an|as|at|be|by|cm|do|he|if|in|is|it|kg|km|me|mm|my|no|of|on|or|so|to|up|we"
_TOKEN = re.compile(
    r"\$\$(?P<a>[^$]+)\$\$|\\\[(?P<b>.{1,2000}?)\\\]|\\\((?P<c>.{1,2000}?)\\\)"
    r"|(?<!\\)\$(?!\d[\d,.]*,? [A-Za-z]{2})(?P<d>(?:\\\$|[^$\n]){1,2000})\$(?!\d)"
    rf"|\\(?:text|mathrm|begin|end)\{{[^{{}}]*\}}|\\[A-Za-z]+|(?:{_FUNCTIONS})(?![a-z])"
    r"|(?P<word>\b[cmk]m\^\d|[A-Za-z]+'[a-z]+|[A-Za-z]{3,}"
    rf"|\b(?i:{_SHORT_WORDS})\b|\b[AaI](?= [a-z]{{2}})"
    r"|[^\W\x00-\u03ff\u2070-\u218f]+|[.!?:](?=\s|\Z)(?<!\d!)|[。\n])|.",
    re.DOTALL,
)
_ALTERNATIVE = {"or", "maybe", "perhaps", "possibly", "actually", "wait", "rather"}
_NEGATIONS = {"not", "isn't", "never", "cannot", "can't", "except"}
_NOT_EXACTLY = {"than", "least", "most", "half", "twice", "root"}
_EQUALS = {"is", "are", "was", "equals"}
_BOUND_OR_OPERATOR = re.compile(
    r"\b(?:under|over|above|below|up to|plus|minus|divided by|mod|modulo|(?:log|factorial) of)$"
)
_CHANGED_OR_DENIED = re.compile(
    r"is (?:not|wrong|incorrect)\b|isn't|or (?:more|less|fewer)\b|\?|では(?:な|あり)"
    r"|(?:halves|(?:four|fif|six|seven|eigh|nin|ten|hundred|thousand)ths?|below zero)\b"
    r"|[百千万億亿]"
)
_SUPPOSED = re.compile(
    r"(?i)(?:(?:\bif|whether|doubt|(?:n't|not) (?:think|sure))(?: that)? the|wrong|incorrect) $"
)
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_IN_WORDS = (
    (r"(?i)\b(?:minus|negative) (?=\$?\d)", "-"),
    (r"(?<=\d) plus (?=\d)", "+"),
    (r"(?<=\d) times (?=\d)", "*"),
    (r"(?<=\d) (?:divided by|out of|over) (?=\d)", "/"),
    (r"(?<=\d) squared\b", "^2"),
    (r"(?<=\d) cubed\b", "^3"),
    (r"(?<=\d) thirds\b", "/3"),
    (r"(?<=\d) to the power of (?=\d)", "^"),
    (r"(?<=\d) factorial\b", "!"),
    (r"(?<=\d) dozen\b", "*12"),
    (r"(?<=\d) and a half\b", " 1/2"),
    (r"(?<=\d)(?: per ?cent\b| ?\\text\{ ?per ?cent ?\})", "%"),
    *((rf"\\text\{{ ?{word} ?\}}", rf"\\times 10^{{{power}}}") for word, power in _SCALES.items()),
    (r"(?<!\s)\s+or\s+", " or "),
)
_HAS_VALUE = re.compile(r"[\d\\π∞½¼¾]|\bpi\b|[A-Za-z] ?[-+*/^=<>] ?[A-Za-z]")
_EMPHASIS = re.compile(r"(?<![\w)])\*\*(?=\S)|(?<=\S)\*\*(?![\w(-])|`")


class Answer(NamedTuple):
    """An answer's expressions, as written. There are several in "2 or 3", and may be none."""

    parts: list[str]
    unit: Unit = ()

    @property
    def text(self) -> str:
        return ", ".join(self.parts)


class _Piece(NamedTuple):
    """An expression, with the words and sentence ends that stand between it and its neighbours."""

    words: list[str]
    text: str
    words_after: list[str]
    following: str
    """The text right after it, as written."""


def final_answer(text: str) -> Answer:
    r"""What is in the last \boxed{}, or after the last "answer is", or else the last expression.

    >>> final_answer("So the answer is 2x + 3, as 4 is even.").parts
    ['2x + 3']
    >>> final_answer(r"It is \boxed{3} or \boxed{4}.").parts
    ['3', '4']
    """
    text = _EMPHASIS.sub("", plain_forms(text[-_TAIL:])).strip()
    for words, symbol in _IN_WORDS:
        text = re.sub(words, symbol, text)
    *before, stated = _MARKER.split(text)
    if boxes := _last_boxes(stated):
        return _answer(boxes)
    pieces = _pieces(stated)
    lead = pieces[0].words if pieces else []
    # Only an answer that follows its marker at once takes the place of an earlier box.
    if (boxes := _last_boxes(text)) and (not pieces or sum(map(str.isalpha, lead)) > 1):
        return _answer(boxes)
    if not pieces or (before and "." in lead):
        return Answer(_one_symbol(stated))
    groups: list[list[_Piece]] = []
    for piece in pieces:
        if groups and _is_joined(groups[-1][-1], piece):
            groups[-1].append(piece)
        else:
            groups.append([piece])
    group = groups[0] if before else groups[-1]
    is_supposed = before and _SUPPOSED.search(before[-1][-40:])
    return Answer([]) if is_supposed or _is_qualified(group) else _answer(group)


def _answer(pieces: list[_Piece]) -> Answer:
    last = pieces[-1]
    parts = list(dict.fromkeys(piece.text for piece in pieces))
    return Answer(parts, unit_of(last.text, last.following))


def _is_qualified(group: list[_Piece]) -> bool:
    """Whether the words around it deny it, or make another value of it, as "at least" does."""
    before, after = group[0].words[-3:], group[-1].words_after
    is_stated = not _EQUALS.isdisjoint(before[-1:])  # as in "the least value is 5"
    return bool(
        _NEGATIONS.intersection(before)
        or (_NOT_EXACTLY.intersection(before) and not is_stated)
        or _BOUND_OR_OPERATOR.search(" ".join(before))
        or _CHANGED_OR_DENIED.match(" ".join(after))
    )


def _is_joined(previous: _Piece, piece: _Piece) -> bool:
    """Whether it continues a list, as 4 does in "3 cats or 4", "3 to 4" and "3. Or maybe 4"."""
    words = piece.words
    is_range = words == ["to"] and previous.words[-1:] != ["from"]
    if is_range or (len(words) <= 3 and words[-1:] == ["and"]):
        return True
    return len(words) <= 6 and not _ALTERNATIVE.isdisjoint(words)


def _one_symbol(text: str) -> list[str]:
    """An answer such as `x` or `ab`, which has no digit or operator to show that it is one."""
    symbol = re.fullmatch(r"\s*(-?[A-Za-z]{1,2})\.?", text)
    return [symbol[1]] if symbol else []


def _last_boxes(text: str) -> list[_Piece]:
    """The contents of each box in the last paragraph that has one."""
    starts = [box.end() for box in _BOX.finditer(text)]
    paragraph = text.rfind("\n\n", 0, starts[-1]) if starts else 0
    return [_up_to_closing_brace(text[start:]) for start in starts[-20:] if start > paragraph]


def _up_to_closing_brace(text: str) -> _Piece:
    depth = 1
    for brace in re.finditer(r"\\.|[{}]", text):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return _Piece([], text[: brace.start()].strip(), [], _rest_of_line(text, brace.end()))
    return _Piece([], "", [], "")  # it was cut off


def _rest_of_line(text: str, start: int) -> str:
    return text[start : start + _UNIT_LENGTH].partition("\n")[0]


def _pieces(text: str) -> list[_Piece]:
    """The expressions between the words of a text."""
    pieces: list[_Piece] = []
    words: list[str] = []
    run, delimited = "", False
    for token in _TOKEN.finditer(text + "\n"):
        word = (token["word"] or "").lower()
        if word in _SCALES and run.strip():
            run += rf"\times 10^{{{_SCALES[word]}}}"
        elif not word:
            delimited |= token.lastgroup is not None
            run += token[token.lastgroup or 0]
        else:
            if delimited or _HAS_VALUE.search(run):
                following = " " + _rest_of_line(text, token.start())
                pieces.append(_Piece(words, _trimmed(run), [], following))
                words = pieces[-1].words_after
            words.append(word)
            run, delimited = "", False
    return pieces


def _trimmed(run: str) -> str:
    """Without the punctuation of the sentence around it."""
    run = run.strip(' \n,;."#')
    unmatched = sum(map(run.count, "([")) - sum(map(run.count, ")]"))
    if unmatched:
        run = run.strip("( ") if unmatched > 0 else run.strip(") ")
    return run
