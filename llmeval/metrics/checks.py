"""The frame of the built-in metrics: a struct of options, and a target to hold the reply to."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from msgspec import UNSET

from llmeval.core.errors import ConfigError, shown
from llmeval.core.settings import Options
from llmeval.core.types import Case, Score
from llmeval.core.yamltext import as_typed
from llmeval.metrics.base import Metric, variables
from llmeval.metrics.samples import Sample
from llmeval.metrics.targets import OwnValue, from_case
from llmeval.models import ModelClient


class CheckResult(NamedTuple):
    """The reason states what was found, so that it holds under negation too."""

    passed: bool
    value: Any
    reason: str


class Check(Options, frozen=True):
    """A built-in metric's options. `contains: x` is short for setting the `main` one."""

    main: ClassVar[str] = "value"
    targeted: ClassVar[bool] = True
    """Its option `value` defaults to the case's expectation, and may hold placeholders."""
    instant: ClassVar[bool] = True
    reads_steps: ClassVar[bool] = False
    """See `Metric.reads_steps`."""
    compares_data: ClassVar[bool] = False
    """A placeholder that stands alone in its value keeps the variable's type."""

    @property
    def own_value(self) -> Any:
        """The target as written in the check; UNSET if it is the case's expectation."""
        return getattr(self, "value", UNSET)

    def quoting(self) -> Callable[[str], str] | None:
        """What escapes a variable's text, if its value is written in a language of its own."""
        return None

    def prepare(self, where: str) -> Any:
        """Check the options. What it returns is the target of a check that is not `targeted`."""

    def aim(self, target: Any) -> Any:
        """A case's target, ready for use. Raises ValueError saying what it must be."""
        return target

    def expects_empty(self, target: Any) -> bool:
        """Whether it asks for empty text, and does not merely let that through."""
        return False

    def __call__(self, sample: Sample, target: Any) -> CheckResult:
        raise NotImplementedError


class Builtin(Metric):
    """Runs a check against its own value, or else against each case's expectation."""

    def __init__(self, check: Check, kind: str, where: str) -> None:
        self._check, self._kind, self._where = check, kind, where
        self.instant, self.reads_steps = check.instant, check.reads_steps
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

    def _target(self, case: Case) -> Any:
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
        self._target(case)

    def expects_empty(self, case: Case) -> bool:
        return self._check.expects_empty(self._target(case))

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        target = self._target(sample.case)
        passed, value, reason = self._check(sample, target)
        normalized = +value if type(value) is bool else None
        return Score(self.name, "pass" if passed else "fail", value, reason, normalized)
