"""`not:`, which fails the replies that another metric would pass, and the reverse."""

from msgspec.structs import replace

from llmeval.core.steps import tool_calls_in
from llmeval.core.types import Score, total_usage
from llmeval.metrics.base import Metric, Ungradable, Wrapper
from llmeval.metrics.reading import is_blank
from llmeval.metrics.samples import Sample
from llmeval.models import ModelClient


class Negated(Wrapper):
    """Swaps pass and fail. An error stays an error.

    In a conversation, a test's or a case's `not` is applied to every reply, not just the last.
    A ban on text also covers what the subject writes beside its calls in a tool loop.
    """

    def __init__(self, inner: Metric) -> None:
        super().__init__(inner)
        self.name, self.every_reply = f"not_{inner.name}", not inner.spans_turns

    def unasked(self) -> Score:
        """On a scale, the worst score under `not` is the highest."""
        lowest = super().unasked()
        if not (self.decides and (scale := self.inner.unasked().scale)):
            return lowest
        return replace(lowest, value=scale[1], normalized=0, scale=scale)

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        scores = []
        for number, earlier in enumerate(sample.earlier_replies() if self.every_reply else (), 1):
            if self.reads_steps or not is_blank(earlier.response):
                try:
                    score = await self._swapped(earlier, client)
                except Ungradable as error:
                    raise Ungradable(f"reply {number}: {error}") from None
            elif _may_be_empty(earlier):
                continue
            else:
                score = Score(self.name, "fail", False, "it is empty", 0)
            scores.append(replace(score, reason=f"reply {number}: {score.reason}"))
            if score.status == "fail":
                return _worst(scores)
        for step in (sample.steps or ()) if self.inner.searches_text else ():
            if step.aside:
                score = await self._swapped(replace(sample, response=step.text, data=None), client)
                if score.status != "pass":
                    scores.append(replace(score, reason=f"beside a tool call: {score.reason}"))
        last = await self._swapped(sample, client)
        return _worst([last, *scores]) if scores else last

    async def _swapped(self, sample: Sample, client: ModelClient) -> Score:
        score = await self.inner.score(sample, client)
        if score.status not in ("pass", "fail"):
            return score
        return replace(
            score,
            status="fail" if score.status == "pass" else "pass",
            value=not score.value if type(score.value) is bool else score.value,
            normalized=None if score.normalized is None else 1 - score.normalized,
        )


def _may_be_empty(sample: Sample) -> bool:
    """Whether an earlier reply may be blank: it is recorded, called tools, or was expected to."""
    turns = sample.case.turns
    return bool(not turns or tool_calls_in(sample.steps or ()) or "" in (t.expected for t in turns))


def _worst(scores: list[Score]) -> Score:
    """The first score of the worst status, with what all of them cost."""
    order = "fail", "error", "ungraded", "pass"
    worst = min(scores, key=lambda score: order.index(score.status))
    usage, cost = total_usage([score for score in scores if score.usage] or [worst])
    return replace(worst, usage=usage, cost=cost)
