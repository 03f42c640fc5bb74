"""Applies a case's metrics to one reply."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from llmeval import usercode
from llmeval.core.errors import LlmevalError, StoreError, shown
from llmeval.core.names import unique_names
from llmeval.core.types import Case, Score
from llmeval.metrics import Metric, Sample, Structure
from llmeval.metrics.base import Ungradable
from llmeval.metrics.reading import is_blank
from llmeval.models import ModelClient

ScoreListener = Callable[[str, Score | None], None]
"""Hears a metric's name before it runs, and again with its score."""

EMPTY = "the reply is empty"


class Scorer:
    """Metrics under names that are unique: a second `contains` is `contains_2`.

    Unless `lenient`, a bare value from a Python metric that gates is an error.
    No metric passes an empty reply, unless the case or one of its checks expects that.
    """

    def __init__(
        self,
        metrics: Sequence[Metric],
        structure: Structure | None = None,
        prefix: str = "",
        *,
        lenient: bool,
    ) -> None:
        self._lenient = lenient
        self.structure = structure
        names = unique_names(prefix + metric.name for metric in metrics)
        self.metrics = dict(zip(names, metrics, strict=True))
        waiting = sum(not metric.instant for metric in self.metrics.values())
        self.instant = not waiting and not structure
        self._together = waiting > 1

    async def score(
        self,
        sample: Sample,
        client: ModelClient,
        known: Mapping[str, Score],
        watch: ScoreListener | None,
    ) -> list[Score]:
        """Every score, reusing the `known`. A reply that breaks the schema gets no other."""
        fit = []
        if self.structure:
            sample, score = self.structure.apply(sample)
            if score.status != "pass":
                return [score]
            fit = [score]
        empty = self._is_wrongly_empty(sample)
        pending = (self._one(name, sample, client, known, watch, empty) for name in self.metrics)
        if self._together:
            scores = await asyncio.gather(*pending)
        else:
            scores = [await score for score in pending]
        return scores + fit

    def _is_wrongly_empty(self, sample: Sample) -> bool:
        if not is_blank(sample.response) or sample.reply.tool_calls:
            return False
        return not self._expects_empty(sample.case)

    def _expects_empty(self, case: Case) -> bool:
        """A skipped check cannot excuse an empty reply from those that gate."""
        if isinstance(case.expected, str) and is_blank(case.expected):
            return True
        gating = [metric for metric in self.metrics.values() if not metric.skip]
        return any(metric.expects_empty(case) for metric in gating or self.metrics.values())

    def _for_empty(self, metric: Metric, score: Score) -> Score:
        """A metric's own failure stands, and so does a value that is only shown."""
        # A function that could not read empty text may be one that only ever gives a value.
        may_not_decide = self._lenient and metric.runs_user_code
        if score.status in ("fail", "ungraded") or (score.status == "error" and may_not_decide):
            return score
        if type(score.value) is bool:
            score = replace(score, value=False, normalized=0)
        elif score.scale and (worst := metric.unasked()).scale:
            score = replace(score, value=worst.value, normalized=worst.normalized)
        return replace(score, status="fail", reason=EMPTY)

    async def _one(
        self,
        name: str,
        sample: Sample,
        client: ModelClient,
        known: Mapping[str, Score],
        watch: ScoreListener | None,
        empty: bool,
    ) -> Score:
        metric = self.metrics[name]
        if empty and metric.reads_steps and _only_acted(sample):
            empty = False  # an application may act, and report that, without saying anything
        if name in known:
            return self._for_empty(metric, known[name]) if empty else known[name]
        if watch:
            watch(name, None)
        try:
            if empty and metric.models:
                asked = "embedding model" if metric.models[0].info.embeds else "judge"
                score = replace(metric.unasked(), reason=f"{EMPTY}, so no {asked} was asked")
            else:
                score = await metric.score(sample, client)
        except StoreError:
            raise
        except Ungradable as error:
            score = _ungradable(name, metric, str(error))
        except LlmevalError as error:
            score = Score(name, "error", reason=str(error))
        except Exception as error:
            score = Score(name, "error", reason=str(LlmevalError(usercode.explain(error))))
        if empty:
            score = self._for_empty(metric, score)
        bare = score.status == "ungraded" and metric.runs_user_code and score.scale is None
        if bare and not (metric.skip or sample.case.skip or self._lenient):  # 0 may mean "fail"
            advice = 'Return a bool, or give the metric "pass_at" or "skip: true".'
            score = Score(
                name, "error", reason=f"{shown(score.value)} is no pass or fail. {advice}"
            )
        if score.name != name or score.skip != metric.skip:
            score = replace(score, name=name, skip=metric.skip)
        if watch:
            watch(name, score)
        return score


def _only_acted(sample: Sample) -> bool:
    """Whether an application that said nothing has reported what it did instead."""
    reported = sample.steps, sample.context, sample.state
    return sample.reply.finish_reason is None and any(part is not None for part in reported)


def _ungradable(name: str, metric: Metric, reason: str) -> Score:
    """A failure, with the lowest score where there is a scale, so that the mean feels it."""
    return replace(metric.unasked(), name=name, status="fail", reason=reason)
