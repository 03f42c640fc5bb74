"""The text that a spreadsheet shows for a value under a number format."""

import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format
from openpyxl.utils.datetime import from_excel, to_excel

_CONTROL = re.compile(r"_x(00[01][0-9A-F])_")
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|General|AM/PM|([ymdhs])\1*|.', re.IGNORECASE)
_DIGITS = ("0", "#", "?")
_EXACT = Context(prec=700, rounding=ROUND_HALF_UP)
# The computer's region decides how these look, so the file does not say.
_REGIONAL = {BUILTIN_FORMATS[14]: "yyyy-mm-dd", BUILTIN_FORMATS[22]: "yyyy-mm-dd hh:mm"}


def cell_text(value: Any, number_format: str, epoch: datetime) -> str:
    """A cell as the sheet shows it: `42` under the format `0000` is `0042`.

    Under a format that is not understood here, a number keeps all its digits. A date is a number of
    days from `epoch`.
    """
    if isinstance(value, str):
        return _CONTROL.sub(lambda match: chr(int(match[1], 16)), value).replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        value = to_excel(value, epoch)  # type: ignore[no-untyped-call]
    number = Decimal(f"{value:.15g}" if isinstance(value, float) else value)  # Excel's precision
    in_full = f"{number:f}"
    if number_format == "General":
        return in_full
    sections: list[list[str]] = [[]]
    for match in _TOKEN.finditer(_REGIONAL.get(number_format, number_format)):
        if match[0] == ";":
            sections.append([])
        else:
            sections[-1].append(match[0])
    if is_date_format(number_format):
        return _date(value, sections[0], epoch) if 0 <= value < 2_958_466 else in_full
    if number < 0 and len(sections) > 1:
        return _number(-number, sections[1]) or in_full
    tokens = sections[2] if not number and len(sections) > 2 else sections[0]
    text = _number(abs(number), tokens)
    if not text:
        return in_full
    return f"-{text}" if number < 0 else text


def _literal(token: str) -> str:
    """The text that a format's token shows, if it is no digit or part of a date."""
    if token[0] == "[":  # a colour or a region, or a currency as in [$€-407]
        return token[2:-1].partition("-")[0] if token[1:2] == "$" else ""
    if token[0] in "_*":  # padding
        return ""
    return token.strip('"') if token[0] == '"' else token[-1]


def _number(number: Decimal, tokens: list[str]) -> str:
    """A number under a format of digits, separators, percent signs and text; else empty."""
    shape = "".join(token if len(token) == 1 else "'" for token in tokens)
    places = [index for index, token in enumerate(tokens) if token in _DIGITS]
    conditional = any(token[:2] in ("[<", "[>", "[=") for token in tokens)
    if not places or conditional or re.search(r"[Ee/]|,(?![0#?])", shape):
        return ""
    point = tokens.index(".") if "." in tokens else len(tokens)
    before = [index for index in places if index < point]
    after = [index for index in places if index > point]
    number = _EXACT.quantize(number * 100 ** shape.count("%"), Decimal(1).scaleb(-len(after)))
    whole, _, decimals = f"{number:f}".partition(".")
    whole = whole.lstrip("0").zfill(shape[:point].count("0"))
    decimals = decimals.rstrip("0").ljust(shape[point:].count("0"), "0")
    if "," in shape and whole:
        whole = f"{int(whole):,}"
    pieces = ["" if token in (*_DIGITS, ",") else _literal(token) for token in tokens]
    for index in reversed(before[1:]):
        whole, pieces[index] = whole[:-1], whole[-1:]
    first = before[0] if before else point
    pieces[first] = whole + pieces[first]
    for index, digit in zip(after, decimals, strict=False):
        pieces[index] = digit
    return "".join(pieces).strip()


def _date(days: float, tokens: list[str], epoch: datetime) -> str:
    """A date or a time under a format, with the names of months and days in English."""
    midnight: Any = from_excel(max(days // 1, 1), epoch)
    when: datetime = midnight + timedelta(milliseconds=round(days % 1 * 864e5))
    if "0" not in tokens:
        when += timedelta(seconds=0.5)
    codes = [token.lower() for token in tokens]
    units = [(index, code.strip("[]")[:1]) for index, code in enumerate(codes)]
    units = [(index, unit) for index, unit in units if unit and unit in "ymdhs"]
    # "m" is the month, unless it follows an hour or precedes seconds.
    minutes = {
        index
        for at, (index, unit) in enumerate(units)
        if unit == "m"
        and ((at and units[at - 1][1] == "h") or [u for _, u in units[at + 1 : at + 2]] == ["s"])
    }
    hour = (when.hour % 12 or 12) if "am/pm" in codes else when.hour
    numbers = {"m": when.month, "d": when.day, "h": hour, "s": when.second}
    names = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A"}
    fraction = iter(f"{when.microsecond:06}")
    pieces = []
    for index, code in enumerate(codes):
        if code in names or code == "am/pm":
            pieces.append(when.strftime(names.get(code, "%p")))
        elif elapsed := re.fullmatch(r"\[(h+|m+|s+)\]", code):
            seconds = {"h": 3600, "m": 60, "s": 1}[code[1]]
            pieces.append(f"{round(days * 86400) // seconds:0{len(elapsed[1])}}")
        elif code[0] in numbers:
            pieces.append(f"{when.minute if index in minutes else numbers[code[0]]:0{len(code)}}")
        else:
            pieces.append(next(fraction, "0") if code == "0" else _literal(tokens[index]))
    return "".join(pieces).strip()
