"""Metrics written in Python: a function, or a few lines inside the YAML file."""

import asyncio
import math
import re
from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from llmeval import usercode
from llmeval.core.errors import ConfigError, UserCodeError, shown
from llmeval.core.jsontext import plain
from llmeval.core.parse import about, inside
from llmeval.core.settings import Options
from llmeval.core.types import Case, Score, Status
from llmeval.core.yamltext import as_values
from llmeval.metrics.base import Grade, Metric, variables
from llmeval.metrics.samples import Sample
from llmeval.metrics.targets import OwnValue
from llmeval.models import ModelClient

AT_ONCE = 32

_INLINE_NAMES = {"actual", "expected", "sample", "prompt", "input", "result", "metric", "reason"}


class PythonOptions(Options, frozen=True):
    """What may stand beside `python` or `code`."""

    pass_at: Annotated[float, about("The lowest value that passes.")] | None = None
    timeout: Annotated[float, about("Seconds. Default: the setting timeout.", gt=0)] | None = None
    keywords: Annotated[
        dict[str, Any], about("Keyword arguments. Values may hold <<placeholders>>.")
    ] = msgspec.field(name="with", default={})


def truth(value: Any) -> bool | None:
    """A result as a bool; None for one that is merely truthy, such as `"fail"` or `0.1`."""
    if value is None or isinstance(value, re.Match):
        return value is not None
    value = value.item() if getattr(value, "shape", None) == () else value  # NumPy's scalars
    return bool(value) if isinstance(value, int) and value in (0, 1) else None


def inline(snippet: usercode.Snippet, options: PythonOptions) -> Callable[..., Grade]:
    """Inline code as a function. It sets `result`, and may set `metric` and `reason`."""
    if taken := _INLINE_NAMES & options.keywords.keys():
        raise ConfigError(
            f'{snippet.where} has "{min(taken)}" under "with", but that name has a meaning in '
            "inline code already. Choose another."
        )

    def run(sample: Sample, /, **keywords: Any) -> Grade:
        names = {"actual": sample.response, "expected": sample.expected, "sample": sample}
        names = snippet(names | {"prompt": sample.prompt, "input": sample.input} | keywords)
        reason = "" if names.get("reason") is None else str(names["reason"])
        if "result" not in names:
            if options.pass_at is None or "metric" not in names:
                raise UserCodeError('the code must set "result" to True or False.')
            return Grade(names["metric"], reasoning=reason)
        if (passed := truth(names["result"])) is None:
            raise UserCodeError(f"result is {shown(names['result'])}, but must be True or False.")
        value = names.get("metric", passed)
        return Grade(value[0] if isinstance(value, re.Match) else value, passed, reason)

    return run


class PythonMetric(Metric):
    """Calls a function off the event loop, a bounded number at a time."""

    runs_user_code = True

    def __init__(
        self, function: usercode.UserFunction, options: PythonOptions, timeout: float, where: str
    ) -> None:
        self._function, self._pass_at = function, options.pass_at
        self._timeout = options.timeout or timeout
        self._slots = asyncio.Semaphore(AT_ONCE)
        self._hung = 0
        self.files = function.files
        place = inside(where, "with")
        try:  # a run must be able to store them, to tell later whether they have changed
            keywords = plain(as_values(options.keywords), strict=True)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"{place} must hold only text and data: {error}.") from None
        self._keywords = OwnValue(keywords, place, typed=True, quote=None)
        self.variables = self._keywords.variables.names

    def validate(self, case: Case) -> None:
        if self._keywords.templates:
            self._keywords.variables.check(variables(case), case.where)

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        keywords = self._keywords.fill(variables(sample.case))
        what = f'The metric "{self.name}"'
        async with self._slots:
            if self._hung >= AT_ONCE:
                raise UserCodeError(f"not run, after it hung {AT_ONCE} times in a row.")
            try:
                result = await self._function(sample, self._timeout, what, keywords)
            except usercode.Hung:
                self._hung += 1
                raise
            self._hung = 0
        return self._scored(result)

    def _scored(self, result: Any) -> Score:
        if isinstance(result, Score):  # from binary() or scalar()
            return result
        grade = _as_grade(result)
        value, passed = grade.value, grade.passed
        number = type(value) in (int, float)
        if number and not math.isfinite(value):
            raise UserCodeError(f"its value is {value}.")
        if self._pass_at is not None and passed is not False:
            if not number:
                raise UserCodeError(f'"pass_at" needs a number, but its value is {shown(value)}.')
            passed = value >= self._pass_at
        elif passed is None and type(value) is bool:
            passed = value
        status: Status = "ungraded" if passed is None else "pass" if passed else "fail"
        normalized, scale = +value if type(value) is bool else None, None
        if grade.min is not None and grade.max is not None:
            if not (number and grade.min <= value <= grade.max and grade.min < grade.max):
                raise UserCodeError(f"{shown(value)} is not within {grade.min:g} to {grade.max:g}.")
            normalized, scale = (
                (value - grade.min) / (grade.max - grade.min),
                (grade.min, grade.max),
            )
        reason = grade.reasoning or f"gave {shown(value)}"
        return Score(
            self.name, status, value, reason, normalized, scale, False, grade.usage, grade.cost
        )


def _as_grade(result: Any) -> Grade:
    result = True if isinstance(result, re.Match) else plain(result) if result is not None else None
    if isinstance(result, int | float):
        return Grade(result)
    try:
        if isinstance(result, dict) and result.keys() <= set(Grade.__struct_fields__):
            if result.get("reasoning") is None:
                result["reasoning"] = ""
            return msgspec.convert(result, Grade)
    except msgspec.ValidationError as error:
        raise UserCodeError(f"it returned a bad Grade: {error}.") from None
    raise UserCodeError(f"it returned {shown(result)}. Return a bool, a number or a Grade.")
