"""Finds the numbers in prose, as people and LaTeX write them."""

import decimal
import re
import unicodedata
from decimal import Decimal

from llmeval.metrics.reading import plain_forms

UNKNOWN = Decimal("NaN")
"""Stands for an expression such as `2^n`, so that none of its digits is taken for the number."""

_Found = tuple[Decimal, int]
"""A value, and where its text ends."""

_PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494459")
_WORKING = decimal.Context(prec=60, traps=[])
_ROUNDED = decimal.Context(prec=50, traps=[])  # so that 5√3 equals √75

_SCALES = {
    "k": 3,
    "K": 3,
    "M": 6,
    "B": 9,
    "bn": 9,
    "hundred": 2,
    "thousand": 3,
    "lakh": 5,
    "million": 6,
    "crore": 7,
    "billion": 9,
    "trillion": 12,
    "万": 4,
    "萬": 4,
    "億": 8,
    "亿": 8,
}
_SUPERSCRIPTS = re.compile("[⁻⁺]?[⁰¹²³⁴-⁹]+")
_VULGAR = re.compile("[¼-¾⅐-⅞]")
_LATEX = {"{,}": ",", ",\\!": ",", "\\,": " ", "\\$": "$", "\\left": "", "\\right": ""}
_NO_POWER = re.compile(r"\^\{?(?:\\circ|(?:\\text\{)?(?:st|nd|rd|th)\b)\}*")

_BRACES = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,80}\}){0,80}\}){0,80}\}"
_GROUP = rf"(?:{_BRACES}|\([^()]{{0,80}}\))"
_SYMBOL = r"(?:\\[dtc]?frac|\\sqrt|[√∛π]|\\pi(?![a-z])|(?<![A-Za-z])sqrt(?=\()|(?<=[\d*])pi\b)"

# A dash after a word, a digit or a bracket is a hyphen or a subtraction, not a sign.
_START = re.compile(
    rf"""(?=[-\d.^_\\√∛πsp])(?:
    (?P<script>(?:\^|(?<=\b[A-Za-z])_(?=\d\b|\{{))(?:{_GROUP}|-?\d+)|(?:(?<=\bm)|(?<=\b[ckm]m))[23]\b)
    |(?P<function>\\(?:log|ln|sin|cos|tan|exp)(?:_\d+|_{_BRACES})?\ ?(?:{_GROUP}|[\d.]*\d))
    |(?P<minus>(?<![A-Za-z\d)\]%-])-[$€£¥₹]?)?(?=\d|(?<![\w.])\.\d|{_SYMBOL}))""",
    re.VERBOSE,
)
_DIGITS = re.compile(
    r"""(?:
    (?P<comma>(?<![,(\[])(?:[1-9]\d{0,2}(?:\.\d{3})+,\d+|[1-9]\d{0,2}(?:\ \d{3})+,\d+
        |0,\d+|\d{4,},\d+|\d+,(?!\d{3}(?!\d))\d+)(?![.,]?\d)|[1-9]\d{0,2}(?:\.\d{3}){2,}(?!\.?\d))
    |(?P<point>(?:[1-9]\d{0,2}(?:(?:,\d{2}){0,9}(?:,\d{3})+|(?:\ \d{3})+|(?:'\d{3})+)(?!\d)|\d+)
        (?:\.\d+)?|\.\d+)
    )(?P<exponent>[eE][-+]?\d{1,3}(?!\w))?""",
    re.VERBOSE,
)
_FRACTION = re.compile(rf"\\[dtc]?frac ?({_BRACES}|\d) ?({_BRACES}|\d)")
_ROOT = re.compile(rf"(\\?sqrt|√|∛)(?:\[(\w+)\])? ?({_GROUP}|\d+(?:\.\d+)?|[A-Za-z])")
_PI_SIGN = re.compile(r"π|\\?pi")
_POWER = re.compile(rf"(?:\^|\*\*(?=-?\d))({_GROUP}|[-+]?\d+(?:\.\d+)?|\\?[A-Za-z]+)")
_MIXED = re.compile(r"(?: | and )(\d+)/(\d+)(?![\d/]|\.\d)| ?\\[dtc]?frac\{(\d+)\}\{(\d+)\}")
_TIMES = re.compile(
    rf" ?(?:[×x*·⋅]|\\times|\\cdot) ?(?=10(?:\^|\*\*-?\d)|{_SYMBOL})| ?(?={_SYMBOL})"
)
_OVER = re.compile(rf"/(?=\d+(?![\d/])|{_SYMBOL})")
_SCALE = re.compile(
    r"(k|K|M|B|bn)\b|([万萬億亿])"
    r"|(?:[ -]| ?\\text\{ ?)(?i:(hundred|thousand|lakh|million|crore|billion|trillion))\b"
)
_ENDED = re.compile(r"[.,;:)<>=+\n]|$")


def numbers_in(text: str) -> list[Decimal]:
    r"""Each number in order. The exponent of a unit, as in `cm^2`, is not one.

    >>> [str(number) for number in numbers_in(r"-7, 1,234.5, 4,5 or 3 1/2 cm^2")]
    ['-7', '1234.5', '4.5', '3.5']
    """
    text, found, position = _prepared(text), [], 0
    with decimal.localcontext(_WORKING) as context:
        while start := _START.search(text, position):
            position = max(start.end(), start.start() + 1)
            if start["function"] or (start["script"] and text.endswith(")", 0, start.start())):
                found.append(UNKNOWN)
            elif not start["script"]:
                context.clear_flags()
                value, position = _quantity(text, start.end()) or (UNKNOWN, position)
                if context.flags[decimal.Inexact]:
                    value = _ROUNDED.normalize(value)
                value = value.copy_negate() if start["minus"] else value
                found.append(value if value.is_finite() else UNKNOWN)
    return found


def _prepared(text: str) -> str:
    """The text with one spelling for each sign, space, power and fraction."""
    if not text.isascii():
        text = _SUPERSCRIPTS.sub(lambda m: f"^{{{unicodedata.normalize('NFKC', m[0])}}}", text)
        text = _VULGAR.sub(lambda m: " " + unicodedata.normalize("NFKC", m[0]), text)
        # An em dash is never a sign, and a full-width comma is never part of a number.
        text = plain_forms(text.replace("—", ";").replace("，", "; "))
        text = text.replace("⁄", "/").replace("  ", " ")
    if "\\" in text or "{" in text:
        for written, meant in _LATEX.items():
            text = text.replace(written, meant)
        text = _NO_POWER.sub("°", text)
    return text


def _quantity(text: str, position: int) -> _Found | None:
    """A product, with any divisor and any word such as "million"."""
    if not (first := _factor(text, position)):
        return None
    value, position = first
    if _ENDED.match(text, position):
        return first
    if value == value.to_integral_value() and (mixed := _MIXED.match(text, position)):
        above, below = (Decimal(part) for part in mixed.groups() if part)
        if above < below:
            value, position = value + above / below, mixed.end()
    value, position = _multiplied(text, value, position)
    if (over := _OVER.match(text, position)) and (divisor := _factor(text, over.end())):
        below, end = _multiplied(text, *divisor)
        if below:
            value, position = value / below, end
    total = Decimal(0)
    while scale := _SCALE.match(text, position):
        word = scale[1] or scale[2] or scale[3].lower()
        value, position = value.scaleb(_SCALES[word]), scale.end()
        if scale[2] and (rest := _digits(text, position)):  # 3万5000 is 35,000
            total += value
            value, position = rest
    return (total + value if total else value), position


def _multiplied(text: str, value: Decimal, position: int) -> _Found:
    """`value` times the roots, π and powers of ten that follow it."""
    while (times := _TIMES.match(text, position)) and (factor := _factor(text, times.end())):
        value, position = value * factor[0], factor[1]
    return value, position


def _factor(text: str, position: int) -> _Found | None:
    """Digits, a fraction, a root or π, with any power."""
    if digits := _digits(text, position):
        value, position = digits
    elif match := _FRACTION.match(text, position):
        value, position = _inner(match[1]) / _inner(match[2]), match.end()
    elif match := _ROOT.match(text, position):
        degree = _inner(match[2] or ("3" if match[1] == "∛" else "2"))
        value, position = _power(_inner(match[3]), 1 / degree), match.end()
    elif match := _PI_SIGN.match(text, position):
        value, position = +_PI, match.end()
    else:
        return None
    if power := _POWER.match(text, position):
        value, position = _power(value, _inner(power[1])), power.end()
        while power := _POWER.match(text, position):
            value, position = UNKNOWN, power.end()
    return value, position


def _power(base: Decimal, exponent: Decimal) -> Decimal:
    """Both are rounded first, as a power of thousands of digits would take minutes."""
    return (+base) ** (+exponent)


def _digits(text: str, position: int) -> _Found | None:
    if not (match := _DIGITS.match(text, position)):
        return None
    if match["comma"]:
        digits = match["comma"].replace(".", "").replace(" ", "").replace(",", ".")
    else:
        digits = match["point"].replace(",", "").replace(" ", "").replace("'", "")
    return Decimal(digits + (match["exponent"] or "")), match.end()


def _inner(group: str) -> Decimal:
    """The value of an argument that is one signed number, with or without its brackets."""
    text = (group[1:-1] if group[0] in "{(" else group).strip()
    found = _quantity(text, 1 if text.startswith(("-", "+")) else 0)
    if not found or found[1] < len(text):
        return UNKNOWN
    return found[0].copy_negate() if text[0] == "-" else found[0]
