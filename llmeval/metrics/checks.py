"""The base classes of the built-in metrics.

A `Check` is a struct of options with the logic that grades a reply. Its target is what it compares
the reply with. `Builtin` makes a check a `Metric`, by finding each case's target.
"""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from llmeval.core.errors import ConfigError, shown
from llmeval.core.parse import about
from llmeval.core.settings import Options
from llmeval.core.types import Case, Score, Status
from llmeval.core.yamltext import as_typed
from llmeval.metrics.base import Evidence, Metric, variables
from llmeval.metrics.samples import Sample
from llmeval.metrics.targets import OwnValue, from_case
from llmeval.models import ModelClient


class CheckResult(NamedTuple):
    """What a check found. The reason states a fact, so that it is still true under `not`."""

    passed: bool | None
    """None for a value that is only shown."""
    value: Any
    reason: str


class Check(Options, frozen=True):
    """A built-in metric's options. `contains: x` is short for setting the `main` one."""

    main: ClassVar[str] = "value"
    targeted: ClassVar[bool] = True
    """Its option `value` defaults to the case's expectation, and may hold placeholders."""
    instant: ClassVar[bool] = True
    reads_latency: ClassVar[bool] = False
    reads_steps: ClassVar[bool] = False
    spans_turns: ClassVar[bool] = False
    searches_text: ClassVar[bool] = False
    needs: ClassVar[Evidence | None] = None
    """From `instant` to here, each means what it does in `Metric`."""
    takes_part: ClassVar[bool] = True
    """It can be applied to a part of the reply, with `of`."""
    reads_one_value: ClassVar[bool] = False
    """That part must not be a list or a mapping, whose JSON it would misread."""
    forbids: ClassVar[bool] = False
    """It is the subclass that is used under `not`, where a doubt counts against the reply."""
    scale: ClassVar[tuple[float, float] | None] = None
    """(0, 1) if its value is a share, which is then its normalised score too."""
    compares_data: ClassVar[bool] = False
    """A placeholder that stands alone in its value keeps the variable's type."""

    @classmethod
    def short_form(cls, value: Any, where: str) -> dict[str, Any]:
        """The options that `kind: value` stands for."""
        if isinstance(value, Mapping):
            return dict(value)
        if not cls.main and value is not True:
            raise ConfigError(f"{where} takes no value. Write just its name.")
        return {cls.main: value} if cls.main else {}

    @property
    def decides(self) -> bool:
        """False if it gives a value with no pass or fail."""
        return True

    @property
    def own_value(self) -> Any:
        """The target as written in the check; UNSET if it is the case's expectation."""
        return getattr(self, "value", UNSET)

    def quoting(self) -> Callable[[str], str] | None:
        """The function that escapes a variable in its value, as a regular expression needs."""
        return None

    def prepare(self, where: str) -> Any:
        """Check the options. What it returns is the target of a check that is not `targeted`."""

    def aim(self, target: Any) -> Any:
        """Convert a case's target for `__call__`. Raises ValueError saying what it must be."""
        return target

    def expects_empty(self, target: Any) -> bool:
        """Whether it asks for empty text, and does not merely let that through."""
        return False

    def about_part(self, sample: Sample) -> Sample:
        """See `Metric.about_part`."""
        if self.reads_one_value and isinstance(sample.data, list | dict):
            raise ValueError(
                f"{shown(sample.data)} is not one text or number. End the path in one, as with "
                '"| [0]", or check it with "contains" or "json"'
            )
        return sample

    def __call__(self, sample: Sample, target: Any) -> CheckResult:
        raise NotImplementedError


class Scaled(Check, frozen=True):
    """A check whose value runs from 0 to 1. It passes or fails only if it has `pass_at`."""

    scale: ClassVar[tuple[float, float] | None] = 0, 1

    pass_at: (
        Annotated[float, about("The lowest score that passes. Default: only show it.", ge=0, le=1)]
        | None
    ) = None

    @property
    def decides(self) -> bool:
        return self.pass_at is not None

    def result(self, value: float, reason: str) -> CheckResult:
        """A value held against `pass_at`, once the error of floating point is rounded away."""
        value = min(1.0, round(value, 12))
        return CheckResult(None if self.pass_at is None else value >= self.pass_at, value, reason)

    def titled(self, title: str, value: float) -> CheckResult:
        """A `result` whose reason just states the value."""
        bound = "" if self.pass_at is None else f", against a minimum of {self.pass_at:g}"
        return self.result(value, f"{title} is {value:.4g}{bound}")


class Builtin(Metric):
    """Runs a check against its own value, or else against each case's expectation."""

    def __init__(self, check: Check, kind: str, where: str) -> None:
        self._check, self._kind, self._where = check, kind, where
        self.instant, self.reads_steps = check.instant, check.reads_steps
        self.spans_turns, self.decides = check.spans_turns, check.decides
        self.reads_latency, self.searches_text = check.reads_latency, check.searches_text
        self._fixed = check.prepare(where)
        value = as_typed(check.own_value)
        self._own = OwnValue(value, where, typed=check.compares_data, quote=check.quoting())
        self.variables = self._own.variables.names
        self._varies = check.targeted and (value is UNSET or bool(self._own.templates))
        if check.targeted and not self._varies:
            self._fixed = self._aim(value, where)

    def _aim(self, target: Any, where: str) -> Any:
        try:
            return self._check.aim(target)
        except ValueError as error:
            if target is UNSET:
                raise ConfigError(
                    f'{where} has no "expected", which {self._kind} compares with. Add it, or '
                    f"give the metric a value of its own at {self._where}."
                ) from None
            raise ConfigError(
                f"{where} gives {self._kind} the value {shown(target)}, but it must be {error}."
            ) from None

    def target(self, case: Case) -> Any:
        """What a reply to this case is compared with. Raises ConfigError."""
        if not self._varies:
            return self._fixed
        if not self._own.templates:
            return self._aim(from_case(case.expected), case.where)
        values = variables(case)
        self._own.variables.check(values, case.where)
        try:
            filled = self._own.fill(values)
        except ValueError as error:
            raise ConfigError(f"{case.where}: {self._where} must be {error}.") from None
        return self._aim(filled, case.where)

    def validate(self, case: Case) -> None:
        self.target(case)

    def needs(self, case: Case) -> Evidence | None:
        return self._check.needs

    def expects_empty(self, case: Case) -> bool:
        return self._check.expects_empty(self.target(case))

    def unasked(self) -> Score:
        lowest = super().unasked()
        scale = self._check.scale
        return replace(lowest, value=scale[0], normalized=0, scale=scale) if scale else lowest

    def about_part(self, sample: Sample) -> Sample:
        return self._check.about_part(sample)

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        return self.scored(self._check(sample, self.target(sample.case)))

    def scored(self, result: CheckResult) -> Score:
        """A check's result as a score."""
        passed, value, reason = result
        status: Status = "ungraded" if passed is None else "pass" if passed else "fail"
        if scale := self._check.scale:
            return Score(self.name, status, value, reason, value, scale)
        return Score(self.name, status, value, reason, +value if type(value) is bool else None)
