"""`not:`, which bans whatever another metric would pass."""

from msgspec.structs import replace

from llmeval.core.steps import tool_calls_in
from llmeval.core.types import Case, Message, Score, total_usage
from llmeval.metrics.base import Metric
from llmeval.metrics.reading import is_blank
from llmeval.metrics.samples import Sample
from llmeval.models import Model, ModelClient


class Negated(Metric):
    """Swaps pass and fail. An error stays an error.

    In a conversation, the ban of a test or a case holds for every reply.
    """

    def __init__(self, inner: Metric) -> None:
        self._inner, self.name, self.skip = inner, f"not_{inner.name}", inner.skip
        self.instant, self.decides = inner.instant, inner.decides
        self.runs_user_code, self.files = inner.runs_user_code, inner.files
        self.identity, self.models, self.variables = inner.identity, inner.models, inner.variables
        self.reads_steps, self.every_reply = inner.reads_steps, not inner.reads_steps

    def validate(self, case: Case) -> None:
        self._inner.validate(case)

    def requests(self, sample: Sample) -> list[tuple[Model, list[Message]]]:
        return self._inner.requests(sample)

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        scores = []
        for number, earlier in enumerate(sample.earlier_replies() if self.every_reply else (), 1):
            if not is_blank(earlier.response):
                score = await self._swapped(earlier, client)
            elif _may_be_empty(earlier):
                continue
            else:
                score = Score(self.name, "fail", False, "it is empty", 0)
            scores.append(replace(score, reason=f"reply {number}: {score.reason}"))
            if score.status == "fail":
                return _worst(scores)
        last = await self._swapped(sample, client)
        return _worst([last, *scores]) if scores else last

    async def _swapped(self, sample: Sample, client: ModelClient) -> Score:
        score = await self._inner.score(sample, client)
        if score.status not in ("pass", "fail"):
            return score
        return replace(
            score,
            status="fail" if score.status == "pass" else "pass",
            value=not score.value if type(score.value) is bool else score.value,
            normalized=None if score.normalized is None else 1 - score.normalized,
        )


def _may_be_empty(sample: Sample) -> bool:
    """A turn may only call tools, or be expected to say nothing. A log is taken as it is."""
    turns = sample.case.turns
    return bool(not turns or tool_calls_in(sample.steps or ()) or "" in (t.expected for t in turns))


def _worst(scores: list[Score]) -> Score:
    """The first score of the worst status, with what all of them cost."""
    order = "fail", "error", "ungraded", "pass"
    worst = min(scores, key=lambda score: order.index(score.status))
    usage, cost = total_usage([score for score in scores if score.usage] or [worst])
    return replace(worst, usage=usage, cost=cost)
