"""Metrics on data: JSON replies and structured output."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import UNSET
from msgspec.structs import replace

from llmeval.core import jsontext, yamltext
from llmeval.core.errors import ConfigError, shown
from llmeval.core.parse import about
from llmeval.core.placeholders import Template
from llmeval.core.schemas import Schema
from llmeval.core.settings import StructuredOutput
from llmeval.core.types import Score
from llmeval.metrics.checks import Check, CheckResult
from llmeval.metrics.samples import Sample
from llmeval.metrics.targets import texts_in
from llmeval.metrics.text import fence_hint


def difference(actual: Any, expected: Any, path: str = "$") -> str | None:
    """The first place where two values differ. `1.0` is `1`, but `true` is not."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        if odd := sorted(actual.keys() ^ expected.keys()):
            return f'{path} {"lacks" if odd[0] in expected else "should not have"} "{odd[0]}"'
        pairs = [(actual[key], expected[key], f"{path}.{key}") for key in expected]
    elif isinstance(actual, list) and isinstance(expected, list | tuple):
        if len(actual) != len(expected):
            return f"{path} has {len(actual)} items, not {len(expected)}"
        pairs = [(item, expected[index], f"{path}[{index}]") for index, item in enumerate(actual)]
    else:
        if isinstance(expected, str) and not isinstance(actual, str):
            # In a case, an unquoted 1.50 or True is text, yet was surely meant as a value here.
            expected = getattr(yamltext.scalar(expected), "value", expected)
        same = actual == expected and isinstance(actual, bool) == isinstance(expected, bool)
        return None if same else f"{path} is {shown(actual)}, not {shown(expected)}"
    return next(filter(None, (difference(*pair) for pair in pairs)), None)


def decoded(target: Any) -> Any:
    """The data that a text spells in JSON, as a spreadsheet's cell must."""
    if isinstance(target, str) and target.lstrip().startswith(("{", "[")):
        try:
            return jsontext.loads(target)
        except ValueError as error:
            raise ValueError(f"valid JSON ({error})") from None
    return target


class Json(Check, frozen=True, dict=True):
    """The reply is JSON, fits the schema, and equals the expectation if that is data."""

    main: ClassVar[str] = "check"
    compares_data: ClassVar[bool] = True

    check: Annotated[
        Literal["auto", "valid", "equal"],
        about("valid ignores the expectation, equal insists on one, auto compares if it is data."),
    ] = "auto"
    schema: Annotated[dict[str, Any], about("A JSON Schema.")] | None = None
    value: Annotated[Any, about("Default: the case's expected.")] = UNSET
    fenced: Annotated[bool, about("Accept one Markdown code block too.")] = False

    def prepare(self, where: str) -> None:
        for text in texts_in(self.schema):
            if names := Template(text, where).names:
                raise ConfigError(
                    f"{where} has <<{min(names)}>> in its schema, which is the same for every "
                    'case. Put the placeholder in "value", or give each case its own metric.'
                )
        if self.schema is not None:
            self.__dict__["validator"] = Schema(yamltext.as_values(self.schema), where)

    def aim(self, target: Any) -> Any:
        if self.check == "valid":
            return UNSET
        if self.check == "equal" and target is UNSET:
            raise ValueError("given")
        target = decoded(target)
        insists = self.check == "equal" or self.value is not UNSET
        return target if insists or isinstance(target, dict | list | tuple) else UNSET

    def __call__(self, sample: Sample, target: Any) -> CheckResult:
        data = sample.data
        if data is None:
            text = jsontext.unfenced(sample.response) if self.fenced else sample.response
            try:
                data = jsontext.loads(text)
            except ValueError as error:
                return CheckResult(False, False, f"is not JSON: {error}{fence_hint(text)}")
        if self.schema is not None and (problem := self.__dict__["validator"].problem(data)):
            return CheckResult(False, False, f"does not fit the schema: {problem}")
        if target is UNSET:
            return CheckResult(True, True, "is JSON" if self.schema is None else "fits the schema")
        problem = difference(data, target)
        return CheckResult(not problem, not problem, problem or "equals the expected data")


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
