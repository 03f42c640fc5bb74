"""The frame of the built-in metrics: a struct of options, and a target to hold the reply to."""

from typing import Any, ClassVar, NamedTuple

from msgspec import UNSET

from llmeval.core.errors import ConfigError, shown
from llmeval.core.placeholders import Template, Variables
from llmeval.core.settings import Options
from llmeval.core.types import Case, Score
from llmeval.core.yamltext import as_typed
from llmeval.metrics.base import Metric, Sample, variables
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

    def prepare(self, where: str) -> Any:
        """Check the options. What it returns is the target of a check that is not `targeted`."""

    def aim(self, target: Any) -> Any:
        """A case's target, ready for use. Raises ValueError saying what it must be."""
        return target

    def __call__(self, sample: Sample, target: Any) -> CheckResult:
        raise NotImplementedError


class Builtin(Metric):
    """Runs a check against its own value, or else against each case's expectation."""

    def __init__(self, check: Check, kind: str, where: str) -> None:
        self._check, self._kind, self._where = check, kind, where
        self.instant = check.instant
        self._fixed = check.prepare(where)
        self._value = as_typed(getattr(check, "value", UNSET))
        texts = self._value if isinstance(self._value, list) else [self._value]
        self._templates = {t: Template(t, where) for t in texts if isinstance(t, str) and "<<" in t}
        self._variables = Variables(self._templates.values())
        self.variables = self._variables.names
        self._varies = check.targeted and (self._value is UNSET or bool(self._templates))
        if check.targeted and not self._varies:
            self._fixed = self._aim(self._value, where)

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
        if not self._templates:
            return self._aim(case.expected, case.where)
        values = variables(case)
        self._variables.check(values, case.where)

        def filled(item: Any) -> Any:
            template = self._templates.get(item) if isinstance(item, str) else None
            return template.fill(values) if template else item

        many = isinstance(self._value, list)
        return self._aim([*map(filled, self._value)] if many else filled(self._value), case.where)

    def validate(self, case: Case) -> None:
        if self._varies:
            self._target(case)

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        target = self._target(sample.case) if self._varies else self._fixed
        passed, value, reason = self._check(sample, target)
        normalized = +value if type(value) is bool else None
        return Score(self.name, "pass" if passed else "fail", value, reason, normalized)
