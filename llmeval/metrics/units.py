"""Reads the unit of a mathematical answer, so that 5 kg is not taken for 5 km."""

import re

Unit = tuple[str, ...]
"""A unit's parts, such as ("km", "hour") for km/h. It is empty if no known unit is given."""

_SPELLINGS = {
    "km": "km|kilomet(?:er|re)s?",
    "m": "m|met(?:er|re)s?",
    "cm": "cm|centimet(?:er|re)s?",
    "mm": "mm|millimet(?:er|re)s?",
    "mile": "mi|miles?",
    "yard": "yd|yards?",
    "foot": "ft|foot|feet",
    "inch": "inch(?:es)?",
    "tonne": "ton(?:ne)?s?",
    "kg": "kg|kilo(?:gram)?s?",
    "g": "g|grams?",
    "mg": "mg|milligrams?",
    "pound": "£|lbs?|pounds?",
    "ounce": "oz|ounces?",
    "litre": "l|lit(?:er|re)s?",
    "ml": "ml|millilit(?:er|re)s?",
    "gallon": "gal|gallons?",
    "ms": "ms|milliseconds?",
    "second": "s|secs?|seconds?",
    "minute": "mins?|minutes?",
    "hour": "h|hrs?|hours?",
    "day": "days?",
    "week": "weeks?",
    "month": "months?",
    "year": "yrs?|years?",
    "am": r"am|a\.m",
    "pm": r"pm|p\.m",
    "dollar": r"\$|usd|dollars?",
    "cent": "¢|cents?",
    "euro": "€|eur|euros?",
    "yen": "¥|yen",
    "radian": "rad|radians?",
    "kelvin": "kelvins?",
    "degree celsius": "(?:°|degrees?) ?c(?:elsius)?|celsius",
    "degree fahrenheit": "(?:°|degrees?) ?f(?:ahrenheit)?|fahrenheit",
    "degree": "°|deg|degrees?",
    "mile hour": "mph",
    "km hour": "kph",
}
# In these symbols case matters: mW is not MW.
_SYMBOL = "[nµmkMGT]?(?:Wh?|J|V|A|N|Pa|Hz|B|mol|cal)"
_NAME = rf"(?:(?i:{'|'.join(_SPELLINGS.values())})|{_SYMBOL})(?![A-Za-z])"
_FACTOR = re.compile(rf"(?i:(square|sq|cubic) )?({_NAME})(?: ?\^?([23²³])(?!\d)| (squared|cubed))?")
_PER = re.compile(r" ?/ ?| (?:per|an?|each) ")
_POWERS = dict.fromkeys(("square", "sq", "squared", "²", "2"), "²")
_MAY_BE_SHORTENED = "dollar", "cent", "euro", "pound", "yen", "degree"  # $5 for $5 an hour

_WRITTEN_OUT = re.compile(r"(?<=[\d}i)])(?:\s|\\[, ])*(?:\\(?:text|mathrm|mbox)\{|°|\^\{?\\circ)")
_LATEX = re.compile(r"\\(?:text|mathrm|mbox|[, )\]])|[{}$]")
_CURRENCY = re.compile("[$€£¥¢]")
_BASE = re.compile(r"\d_\{?(\d+)\}?\Z")


def unit_of(expression: str, following: str) -> Unit:
    r"""The unit that an expression ends in, or that the text `following` it begins with.

    >>> unit_of("24", " square centimetres in all"), unit_of(r"24 \text{ cm}^2", "")
    (('cm²',), ('cm²',))
    """
    if base := _BASE.search(expression):
        return (f"base {base[1]}",)
    start = _WRITTEN_OUT.search(expression)
    text = (expression[start.start() :] if start else "") + following
    text = _LATEX.sub("", re.sub(r"\^\{?\\circ", "°", text))
    currency = _CURRENCY.search(expression)
    return _parts(" ".join(f"{currency[0] if currency else ''} {text}".split()))


def _parts(text: str) -> Unit:
    if not (factor := _FACTOR.match(text)):
        return ()
    names = (name for name, forms in _SPELLINGS.items() if re.fullmatch(forms, factor[2].lower()))
    name = next(names, factor[2])
    if power := factor[1] or factor[3] or factor[4]:
        name += _POWERS.get(power.lower(), "³")
    per = _PER.match(text, factor.end())
    return (*name.split(), *(_parts(text[per.end() :]) if per else ()))


def are_at_odds(one: Unit, other: Unit) -> bool:
    """Whether both are given, and differ. A unit that is left out is taken to be the question's."""
    shorter, longer = sorted((one, other), key=len)
    if not shorter or shorter == longer:
        return False
    return not (shorter[0] in _MAY_BE_SHORTENED and longer[: len(shorter)] == shorter)
