"""The `semantic_similarity` metric: how close two texts are in meaning, by their embeddings."""

import asyncio
import math
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from msgspec import UNSET
from msgspec.structs import replace

from llmeval.core.errors import LlmevalError
from llmeval.core.parse import about, inside
from llmeval.core.types import Message, Reply, Score, total_usage
from llmeval.judges import JudgeModels
from llmeval.metrics.base import Ungradable
from llmeval.metrics.checks import Builtin, Scaled
from llmeval.metrics.reading import is_blank
from llmeval.metrics.samples import Sample
from llmeval.metrics.targets import References, reference_texts
from llmeval.models import Model, ModelClient
from llmeval.models.embeddings import vector_of


class SemanticSimilarity(Scaled, frozen=True):
    """The cosine between the embeddings of the reply and the expected text, from 0 to 1."""

    main: ClassVar[str] = "model"
    instant: ClassVar[bool] = False

    model: Annotated[
        Any, about("An embedding model's name, python/<file>:<function>, or a mapping of settings.")
    ] = None
    value: References = UNSET

    def aim(self, target: Any) -> list[str]:
        return reference_texts(target)


class SemanticMetric(Builtin):
    """Embeds each text in a call of its own, so that the run's client can reuse it."""

    def __init__(
        self, check: SemanticSimilarity, kind: str, where: str, judges: JudgeModels
    ) -> None:
        super().__init__(check, kind, where)
        self._options = check
        self._model = judges.embedder(check.model, inside(where, "model"))
        self.models, self.identity = [self._model], self._model.info.identity

    def requests(self, sample: Sample) -> list[tuple[Model, list[Message]]]:
        texts = sample.response, *self.target(sample.case)
        return [(self._model, [{"role": "user", "content": text}]) for text in texts]

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        if is_blank(sample.response):
            raise Ungradable("the reply has no text")
        asked = (client.ask(model, messages) for model, messages in self.requests(sample))
        # One failure must not leave the other calls running, unseen by the run.
        replies: list[Reply] = []
        for outcome in await asyncio.gather(*asked, return_exceptions=True):
            if isinstance(outcome, BaseException):
                raise outcome
            replies.append(outcome)
        own, *references = map(vector_of, replies)
        nearest = max(_cosine(own, reference) for reference in references)
        usage, cost = total_usage(replies)
        result = self._options.titled("cosine similarity", round(max(0.0, nearest), 6))
        return replace(self.scored(result), usage=usage, cost=cost)


def _cosine(one: Sequence[float], other: Sequence[float]) -> float:
    if len(one) != len(other):
        raise LlmevalError(f"the embeddings differ in length: {len(one):,} and {len(other):,}.")
    product = sum(a * b for a, b in zip(one, other, strict=True))
    return product / (math.hypot(*one) * math.hypot(*other))
