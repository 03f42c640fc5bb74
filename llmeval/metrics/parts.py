"""`of:`, which applies a metric to one part of a JSON reply, or of the application's state."""

import re
from typing import Any

from msgspec.structs import replace

from llmeval.core import jsontext
from llmeval.core.errors import LlmevalError, shown
from llmeval.core.types import Case, Score
from llmeval.metrics.base import Evidence, Metric, Ungradable, Wrapper
from llmeval.metrics.reading import is_blank
from llmeval.metrics.samples import Sample
from llmeval.models import ModelClient

NO_STATE = (
    "the subject reported no state. Return it in llmeval.Reply(text, state=...), or check the "
    'path "state" of an endpoint or a command.'
)

_STATE_OR_QUOTED = re.compile(r"""(\$state\b)|(["'`])(?:\\.|(?!\2).)*\2""")


class OfPart(Wrapper):
    """Gives another metric what a JMESPath expression finds, in place of the whole reply."""

    def __init__(self, inner: Metric, path: str, where: str) -> None:
        from llmeval.core.jsonpath import JsonPath  # which would slow every start

        super().__init__(inner)
        self._path = path
        expression = _STATE_OR_QUOTED.sub(lambda m: "state" if m[1] else m[0], path)
        self._of_state = expression != path
        self.reads_steps = self.spans_turns = self._of_state
        self._expression = JsonPath(path, where, "answer, items[0].name or $state.cart", expression)

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        value = self._find(sample)
        part = replace(sample, response=jsontext.as_text(value), data=value, part=self._path)
        if is_blank(part.response) and not self._may_be_empty(sample):
            raise Ungradable(f"{self._path} is empty")
        try:
            part = self.inner.about_part(part)
        except ValueError as error:
            raise Ungradable(f"{self._path}: {error}") from None
        try:
            score = await self.inner.score(part, client)
        except Ungradable as error:
            raise Ungradable(f"{self._path}: {error}") from None
        return replace(score, reason=f"{self._path}: {score.reason}")

    def needs(self, case: Case) -> Evidence | None:
        if self._of_state:
            return "state"
        # A check on steps or documents finds them in the part.
        return None if self.inner.reads_steps else self.inner.needs(case)

    def unasked(self) -> Score:
        return self.inner.unasked()

    def _may_be_empty(self, sample: Sample) -> bool:
        expected = sample.expected
        is_expected = isinstance(expected, str) and is_blank(expected)
        return is_expected or self.inner.expects_empty(sample.case)

    def _find(self, sample: Sample) -> Any:
        data = self._whole(sample)
        try:
            value = self._expression.find(data)
        except ValueError as error:
            raise LlmevalError(f'"of" is {shown(self._path)}: {error}.') from None
        # A filter with no match may hold a misspelt value, which no key gives away.
        if value is None or (value == [] and "[?" in self._path):
            raise Ungradable(f"{self._path} finds nothing in {self._source(data)}")
        return value

    def _source(self, data: Any) -> str:
        return f"the state {shown(data['state'])}" if self._of_state else "the reply"

    def _whole(self, sample: Sample) -> Any:
        if self._of_state:
            if sample.state is None:
                raise LlmevalError(NO_STATE)
            return {"state": sample.state}
        if sample.data is not None:
            return sample.data
        try:
            return jsontext.loads(jsontext.unfenced(sample.response))
        except ValueError as error:
            raise Ungradable(f"the reply has no {self._path}, as it is not JSON: {error}") from None
