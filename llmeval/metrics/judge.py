"""A judge as a metric."""

from typing import Any

from llmeval.core.transcript import as_paragraphs, reply_text
from llmeval.core.types import Case, Message, Score
from llmeval.judges import Image, Judge, images_in
from llmeval.metrics.base import Metric, variables
from llmeval.metrics.samples import Sample
from llmeval.models import Model, ModelClient


class Judged(Metric):
    """A judge, given the case's variables and its expectation."""

    def __init__(self, judge: Judge) -> None:
        self._judge, self.models, self.variables = judge, judge.models, judge.variables.names
        self.identity = [model.info.identity for model in judge.models]
        self.decides = judge.scale is None or judge.spec.pass_at is not None

    def validate(self, case: Case) -> None:
        self._judge.variables.check(variables(case), case.where)

    def unasked(self) -> Score:
        return self._judge.lowest()

    def requests(self, sample: Sample) -> list[tuple[Model, list[Message]]]:
        messages = self._judge.messages(*self._material(sample))
        return [(model, messages) for model in self.models]

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        return await self._judge.grade(client, *self._material(sample))

    @staticmethod
    def _material(sample: Sample) -> tuple[str, str, dict[str, Any], list[Image]]:
        *leading, _ = sample.transcript()
        response = reply_text(sample.response, sample.reply.tool_calls)
        return as_paragraphs(leading), response, variables(sample.case), images_in(sample.messages)
