"""Applies a case's metrics to one reply."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from llmeval import usercode
from llmeval.core.errors import LlmevalError, StoreError
from llmeval.core.types import Score
from llmeval.metrics import Metric, Sample, Structure
from llmeval.models import Asker

Watcher = Callable[[str, Score | None], None]
"""Hears a metric's name before it runs, and again with its score."""


class Scorer:
    """Metrics under names that are unique: a second `contains` is `contains_2`."""

    def __init__(
        self, metrics: Iterable[Metric], structure: Structure | None = None, prefix: str = ""
    ) -> None:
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
        self, sample: Sample, asker: Asker, known: Mapping[str, Score], watch: Watcher | None
    ) -> list[Score]:
        """Every score, reusing the `known`. A reply that breaks the schema gets no other."""
        fit = []
        if self.structure:
            sample, score = self.structure.apply(sample)
            if score.status == "fail":
                return [score]
            fit = [score]
        if self._together:
            scores = await asyncio.gather(
                *(self._one(name, sample, asker, known, watch) for name in self.metrics)
            )
        else:
            scores = [await self._one(name, sample, asker, known, watch) for name in self.metrics]
        return scores + fit

    async def _one(
        self,
        name: str,
        sample: Sample,
        asker: Asker,
        known: Mapping[str, Score],
        watch: Watcher | None,
    ) -> Score:
        if name in known:
            return known[name]
        metric = self.metrics[name]
        if watch:
            watch(name, None)
        try:
            score = await metric.score(sample, asker)
        except StoreError:
            raise
        except LlmevalError as error:
            score = Score(name, "error", reason=str(error))
        except Exception as error:
            score = Score(name, "error", reason=str(LlmevalError(usercode.explain(error))))
        if score.name != name or score.skip != metric.skip:
            score = replace(score, name=name, skip=metric.skip)
        if watch:
            watch(name, score)
        return score
