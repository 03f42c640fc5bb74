"""Metrics on data: JSON replies and structured output."""

from decimal import Decimal
from typing import Annotated, Any, ClassVar, Literal

from msgspec import UNSET
from msgspec.structs import replace

from llmeval.core import jsontext, yamltext
from llmeval.core.errors import ConfigError, plural, shown
from llmeval.core.parse import about
from llmeval.core.placeholders import Template
from llmeval.core.schemas import Schema
from llmeval.core.settings import StructuredOutput
from llmeval.core.steps import from_cell
from llmeval.core.types import Score
from llmeval.metrics.base import Ungradable
from llmeval.metrics.checks import Check, CheckResult
from llmeval.metrics.numbers import Tolerance, check_tolerance, leeway
from llmeval.metrics.samples import Sample
from llmeval.metrics.targets import texts_in
from llmeval.metrics.text import fence_hint


def difference(
    actual: Any, expected: Any, path: str = "$", *, subset: bool = False, tolerance: str | float = 0
) -> str | None:
    """The first place where two values differ. `1.0` is `1`, but `true` is not.

    With `subset`, a mapping at any depth may have keys that are not expected.
    """
    if isinstance(actual, dict) and isinstance(expected, dict):
        extra = set() if subset else actual.keys() - expected.keys()
        if odd := sorted(extra | (expected.keys() - actual.keys())):
            return f'{path} {"lacks" if odd[0] in expected else "should not have"} "{odd[0]}"'
        pairs = [(actual[key], expected[key], f"{path}.{key}") for key in expected]
    elif isinstance(actual, list) and isinstance(expected, list | tuple):
        if len(actual) != len(expected):
            return f"{path} has {plural(len(actual), 'item')}, not {len(expected)}"
        pairs = [(item, expected[index], f"{path}[{index}]") for index, item in enumerate(actual)]
    else:
        if isinstance(expected, str) and not isinstance(actual, str):
            # In a case, an unquoted 1.50 or True is text, yet was surely meant as a value here.
            expected = getattr(yamltext.scalar(expected), "value", expected)
        same = actual == expected and isinstance(actual, bool) == isinstance(expected, bool)
        if same or (tolerance and _is_close(actual, expected, tolerance)):
            return None
        return f"{path} is {shown(actual)}, not {shown(expected)}"
    found = (difference(*pair, subset=subset, tolerance=tolerance) for pair in pairs)
    return next(filter(None, found), None)


def _is_close(actual: Any, expected: Any, tolerance: str | float) -> bool:
    if not {type(actual), type(expected)} <= {int, float}:
        return False
    found, wanted = Decimal(str(actual)), Decimal(str(expected))
    are_finite = found.is_finite() and wanted.is_finite()
    return are_finite and abs(found - wanted) <= leeway(tolerance, wanted)


def decoded(target: Any) -> Any:
    """The data that a text spells in JSON, as a spreadsheet's cell must."""
    if isinstance(target, str) and target.lstrip().startswith(("{", "[")):
        try:
            return jsontext.loads(target)
        except ValueError as error:
            raise ValueError(f"valid JSON ({error})") from None
    return target


def items_in(part: Any) -> list[Any]:
    """What `of` found, as a list. It may be one item, or a list that is spelt in JSON."""
    data = from_cell(part)
    return data if isinstance(data, list) else [data]


class Json(Check, frozen=True, dict=True):
    """The reply is JSON, fits the schema, and equals the expectation if that is data."""

    main: ClassVar[str] = "check"
    compares_data: ClassVar[bool] = True

    check: Annotated[
        Literal["auto", "valid", "equal", "subset"],
        about(
            "valid ignores the expectation, equal insists on one, subset allows further keys, "
            "auto compares if it is data."
        ),
    ] = "auto"
    schema: Annotated[dict[str, Any], about("A JSON Schema.")] | None = None
    value: Annotated[Any, about("Default: the case's expected.")] = UNSET
    fenced: Annotated[bool, about("Accept one Markdown code block too.")] = False
    tolerance: Tolerance = 0

    def prepare(self, where: str) -> None:
        check_tolerance(self.tolerance, where)
        for text in texts_in(self.schema):
            if names := Template(text, where).names:
                raise ConfigError(
                    f"{where} has <<{min(names)}>> in its schema, which is the same for every "
                    'case. Put the placeholder in "value", or give each case its own metric.'
                )
        if self.schema is not None:
            self.__dict__["validator"] = Schema(yamltext.as_values(self.schema), where)

    @property
    def _insists(self) -> bool:
        """Whether its options ask for a comparison, whatever the case expects."""
        return self.check != "auto" or self.value is not UNSET or bool(self.tolerance)

    def aim(self, target: Any) -> Any:
        if self.check == "valid":
            return UNSET
        if self._insists and target is UNSET:
            raise ValueError("given")
        target = decoded(target)
        if self.check == "subset" and target == {}:
            raise ValueError("some data, as every mapping has an empty subset")
        return target if self._insists or isinstance(target, dict | list | tuple) else UNSET

    def __call__(self, sample: Sample, target: Any) -> CheckResult:
        data = sample.data
        if data is None or (sample.part and self._is_embedded(data, target)):
            # A code block must not hide data of a forbidden shape.
            may_be_fenced = self.fenced or (self.forbids and self.schema is not None)
            text = jsontext.unfenced(sample.response) if may_be_fenced else sample.response
            try:
                data = jsontext.loads(text)
            except ValueError as error:
                reason = f"is not JSON: {error}{fence_hint(text)}"
                if self.forbids and target is not UNSET and self._insists:
                    raise Ungradable(reason) from None  # the data may be in it all the same
                return CheckResult(False, False, reason)
        if self.schema is not None and (problem := self.__dict__["validator"].problem(data)):
            return CheckResult(False, False, f"does not fit the schema: {problem}")
        if target is UNSET:
            return CheckResult(True, True, "is JSON" if self.schema is None else "fits the schema")
        subset = self.check == "subset"
        if problem := difference(data, target, subset=subset, tolerance=self.tolerance):
            return CheckResult(False, False, problem)
        return CheckResult(True, True, f"{'holds' if subset else 'equals'} the expected data")

    def _is_embedded(self, part: Any, target: Any) -> bool:
        """Whether a text that `of` found is to be read as JSON, and not compared as it is."""
        if not isinstance(part, str):
            return False
        if target is UNSET and self.schema is not None:
            return self.schema.get("type") in ("object", "array")
        return target is UNSET or isinstance(target, dict | list | tuple)


class JsonForbidden(Json, frozen=True, dict=True):
    """`json` under `not`, where forbidden data does not escape in a reply that cannot be read."""

    forbids: ClassVar[bool] = True


class Structure:
    """Holds a reply to `structured_output`, which providers do not all enforce."""

    NAME = "structured_output"

    def __init__(self, output: StructuredOutput, where: str) -> None:
        self._schema = Schema(output.schema, where)
        self._write = yamltext.dump if output.format == "yaml" else jsontext.as_text

    def apply(self, sample: Sample) -> tuple[Sample, Score]:
        """The sample as metrics should see it, and whether it fits."""
        try:
            data = jsontext.loads(sample.response)
            if misfit := self._schema.problem(data):
                problem = f"does not fit the schema: {misfit}"
            else:
                fit = Score(self.NAME, "pass", True, "fits the schema", 1)
                return replace(sample, response=self._write(data), data=data), fit
        except ValueError as error:
            problem = f"a schema was asked for, but the reply is not JSON: {error}"
        except RecursionError:
            return sample, Score(self.NAME, "error", reason="the reply is nested too deeply")
        return sample, Score(self.NAME, "fail", False, problem, 0)
