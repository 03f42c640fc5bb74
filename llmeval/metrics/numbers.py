"""The `number` metric, and how numbers are found in prose."""

import re
from decimal import Decimal
from typing import Annotated, Any

from msgspec import UNSET

from llmeval.core.errors import ConfigError, shown
from llmeval.core.jsontext import as_text
from llmeval.core.parse import about
from llmeval.metrics.base import Sample
from llmeval.metrics.checks import Check, CheckResult

# A dash after a word, a digit or a bracket is a hyphen or a subtraction, not a sign.
_NUMBER = re.compile(
    r"""(?P<minus>(?<![A-Za-z\d)\]%-])[-−–][$€£¥]?)?
    (?P<digits>(?:\d{1,3}(?:(?:,|\{,\}|[\u00a0\u202f\u2009])\d{3})+(?!\d)|\d+)(?:\.\d+)?
        |(?<![\w.])\.\d+)
    (?P<exponent>[eE][-+]?\d{1,3}(?!\w))?
    (?:/(?P<divisor>0*[1-9]\d*(?:\.\d+)?)(?![\d/]))?""",
    re.VERBOSE,
)
_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")


def numbers_in(text: str) -> list[Decimal]:
    """Each number in order: `-7`, `1,234.5`, `.5`, `2e3`, `3/4`."""
    found = []
    for match in _NUMBER.finditer(_FRACTION.sub(r"\1/\2", text)):
        digits = re.sub(r"[^\d.]", "", match["digits"])
        value = Decimal(("-" if match["minus"] else "") + digits + (match["exponent"] or ""))
        found.append(value / Decimal(match["divisor"]) if match["divisor"] else value)
    return found


def _only_number(value: Any) -> Decimal | None:
    text = "" if value is UNSET else as_text(value).strip().lstrip("+$€£¥").rstrip("%")
    return numbers_in(text)[0] if _NUMBER.fullmatch(text) else None


class Number(Check, frozen=True):
    """The last number in the reply equals the expected one."""

    value: Annotated[Any, about("Default: the case's expected.")] = UNSET
    tolerance: Annotated[str | float, about("A distance such as 0.01, or a share such as 1%.")] = 0

    def prepare(self, where: str) -> None:
        if (distance := _only_number(self.tolerance)) is None or distance < 0:
            raise ConfigError(
                f"{where} has the tolerance {shown(self.tolerance)}, but it must be a distance "
                'such as 0.01, or a share such as "1%".'
            )

    def aim(self, target: Any) -> Decimal:
        if (number := _only_number(target)) is None:
            raise ValueError("one number, such as 7, -0.5 or 1,200")
        return number

    def __call__(self, sample: Sample, target: Decimal) -> CheckResult:
        if not (numbers := numbers_in(sample.response)):
            return CheckResult(False, None, "has no number")
        allowed = (_only_number(self.tolerance) if self.tolerance else None) or Decimal(0)
        if str(self.tolerance).endswith("%"):
            allowed *= abs(target) / 100
        last = numbers[-1]
        passed = last == target or (allowed > 0 and abs(last - target) <= allowed)
        value = int(last) if abs(last) < 2**53 and last == int(last) else float(last)
        relation = f"within {allowed} of " if allowed else ""
        reason = f"the last number, {value}, is {'' if passed else 'not '}{relation}{target}"
        return CheckResult(passed, value, reason)
