"""Applies a case's metrics to one reply."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from llmeval import usercode
from llmeval.core.errors import LlmevalError, StoreError, shown
from llmeval.core.types import Score
from llmeval.metrics import Metric, Sample, Structure
from llmeval.models import ModelClient

Watcher = Callable[[str, Score | None], None]
"""Hears a metric's name before it runs, and again with its score."""


class Scorer:
    """Metrics under names that are unique: a second `contains` is `contains_2`.

    Unless `lenient`, a bare value from a Python metric that gates is an error.
    """

    def __init__(
        self,
        metrics: Iterable[Metric],
        structure: Structure | None = None,
        prefix: str = "",
        *,
        lenient: bool,
    ) -> None:
        self._lenient = lenient
        self.structure = structure
        self.metrics: dict[str, Metric] = {}
        seen: Counter[str] = Counter()
        for metric in metrics:
            name = base = prefix + metric.name
            while name in self.metrics:
                seen[base] += 1
                name = f"{base}_{seen[base] + 1}"
            self.metrics[name] = metric
        waiting = sum(not metric.instant for metric in self.metrics.values())
        self.instant = not waiting and not structure
        self._together = waiting > 1

    async def score(
        self, sample: Sample, client: ModelClient, known: Mapping[str, Score], watch: Watcher | None
    ) -> list[Score]:
        """Every score, reusing the `known`. A reply that breaks the schema gets no other."""
        fit = []
        if self.structure:
            sample, score = self.structure.apply(sample)
            if score.status != "pass":
                return [score]
            fit = [score]
        if self._together:
            scores = await asyncio.gather(
                *(self._one(name, sample, client, known, watch) for name in self.metrics)
            )
        else:
            scores = [await self._one(name, sample, client, known, watch) for name in self.metrics]
        return scores + fit

    async def _one(
        self,
        name: str,
        sample: Sample,
        client: ModelClient,
        known: Mapping[str, Score],
        watch: Watcher | None,
    ) -> Score:
        if name in known:
            return known[name]
        metric = self.metrics[name]
        if watch:
            watch(name, None)
        try:
            score = await metric.score(sample, client)
        except StoreError:
            raise
        except LlmevalError as error:
            score = Score(name, "error", reason=str(error))
        except Exception as error:
            score = Score(name, "error", reason=str(LlmevalError(usercode.explain(error))))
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
