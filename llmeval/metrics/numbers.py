"""The `number` metric."""

import functools
import math
import re
from decimal import Decimal
from typing import Annotated, Any, ClassVar

from msgspec import UNSET

from llmeval.core.errors import ConfigError, shown
from llmeval.core.jsontext import as_text
from llmeval.core.parse import about
from llmeval.metrics.checks import Check, CheckResult
from llmeval.metrics.numerals import numbers_in
from llmeval.metrics.samples import Sample
from llmeval.metrics.targets import Expected

_TOLERANCE = re.compile(r"[+$€£¥]?[\d.,/]*\d(?:[eE][-+]?\d+)?%?")
_MAY_BE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_FINAL_ANSWER = re.compile(r"####|\\boxed|\banswer(?: is|:)|^A:", re.IGNORECASE | re.MULTILINE)
# A bound, a list, or an accountant's negative such as (5) or 5-.
_NOT_ONE_VALUE = re.compile(r"[<>≤≥±]|\\(?:pm|[lg]eq?)\b|^[(\[]|\d-$")


def _only_number(text: str) -> Decimal | None:
    numbers = numbers_in(text)
    return numbers[0] if len(numbers) == 1 and numbers[0].is_finite() else None


@functools.cache
def _distance(tolerance: str | float) -> Decimal | None:
    text = as_text(tolerance).strip()
    return _only_number(text) if _TOLERANCE.fullmatch(text) else None


def _stored(number: Decimal) -> int | float | None:
    """The number as an int or a float, for the store; None if it is too large or not known."""
    if not math.isfinite(approximate := float(number)):
        return None
    return int(number) if abs(approximate) < 2**53 and number == int(number) else approximate


Tolerance = Annotated[str | float, about("A distance such as 0.01, or a share such as 1%.")]


def check_tolerance(tolerance: str | float, where: str) -> None:
    """Raise ConfigError unless it is a distance or a share."""
    if _distance(tolerance) is None:
        raise ConfigError(
            f"{where} has the tolerance {shown(tolerance)}, but it must be a distance "
            'such as 0.01, or a share such as "1%".'
        )


def leeway(tolerance: str | float, target: Decimal) -> Decimal:
    """How far a number may be from the target."""
    allowed = _distance(tolerance) or Decimal(0)
    return allowed * abs(target) / 100 if str(tolerance).strip().endswith("%") else allowed


class Number(Check, frozen=True):
    """The last number in the reply equals the expected one."""

    reads_one_value: ClassVar[bool] = True

    value: Expected = UNSET
    tolerance: Tolerance = 0

    def prepare(self, where: str) -> None:
        check_tolerance(self.tolerance, where)

    def aim(self, target: Any) -> Decimal:
        is_scalar = target is not UNSET and not isinstance(target, list | tuple | dict)
        answer = _FINAL_ANSWER.split(as_text(target) if is_scalar else "")[-1].strip()
        if _NOT_ONE_VALUE.search(answer) or (number := _only_number(answer)) is None:
            raise ValueError('one number, such as 7, -0.5 or 3/5, or text that ends like "#### 7"')
        return number

    def __call__(self, sample: Sample, target: Decimal) -> CheckResult:
        if not (numbers := numbers_in(sample.response)):
            return CheckResult(False, None, "has no number")
        last = numbers[-1]
        if (value := _stored(last)) is None and last != target:
            return CheckResult(False, None, "ends in an expression that has no plain value")
        allowed = leeway(self.tolerance, target)
        passed = last == target or (allowed > 0 and abs(last - target) <= allowed)
        relation = f"within {allowed} of " if allowed else ""
        verb = "is" if passed else "is not"
        reason = f"the last number, {value}, {verb} {relation}{_stored(target)}"
        for written, other in () if passed else ((last, target), (target, last)):
            if _MAY_BE_THOUSANDS.fullmatch(str(written)) and written * 1000 == other:
                reason += f". The point in {written} is read as a decimal point, not for thousands"
        return CheckResult(passed, value, reason)
