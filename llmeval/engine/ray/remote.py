"""Models and metrics that look local to the engine, and do their work on a Ray worker."""

import functools
from collections.abc import Callable, Iterable, Sequence
from operator import methodcaller
from pathlib import Path
from typing import Any

from llmeval.core.errors import LlmevalError, ModelError
from llmeval.core.settings import ModelSettings, Settings
from llmeval.core.types import Reply, Score
from llmeval.engine.grader import Grader
from llmeval.engine.job import Job
from llmeval.engine.ray.pool import Pool
from llmeval.metrics import Metric, Sample
from llmeval.models import Model, ModelClient, Models, Request
from llmeval.models.applications.python import Application
from llmeval.usercode import FileChange


class Cluster(Models):
    """A run's models and jobs on Ray. Each is checked here, and made again where it runs."""

    def __init__(self, root: Path, settings: Settings) -> None:
        super().__init__(root)
        self.pool = Pool(root, settings)

    def _make(self, settings: ModelSettings, where: str, optional: tuple[str, ...]) -> Model:
        model = super()._make(settings, where, optional)
        if not (isinstance(model, Application) or model.info.name.startswith("local/")):
            return model
        remake = methodcaller("get", settings, where, optional)
        return _RemoteModel(model, remake, self.pool)

    def code(self, template: Any, settings: ModelSettings) -> Model:
        remake = methodcaller("code", template, settings)
        return _RemoteModel(super().code(template, settings), remake, self.pool)

    async def close(self) -> None:
        try:
            await self.pool.close()
        finally:
            await super().close()


class ClusterGrader(Grader):
    """A grader whose Python metrics run on the workers of its `Cluster`."""

    models: Cluster

    def build(self, specs: Iterable[Any], where: str, *, trusted: bool) -> list[Metric]:
        built = super().build(specs := list(specs), where, trusted=trusted)
        return [
            _RemoteMetric(metric, functools.partial(_metric, spec, where), self.models.pool)
            if metric.runs_user_code
            else metric
            for spec, metric in zip(specs, built, strict=True)
        ]


def _metric(spec: Any, where: str, job: Job) -> Metric:
    return job.grader.build([spec], where, trusted=True)[0]


class _RemoteMetric(Metric):
    runs_user_code = True

    def __init__(self, metric: Metric, remake: Callable[[Job], Metric], pool: Pool) -> None:
        self.name, self.skip, self.identity = metric.name, metric.skip, metric.identity
        self.reads_steps, self.every_reply = metric.reads_steps, metric.every_reply
        self._run = pool.define("score", remake)
        self._files = self.files = list(metric.files)

    async def score(self, sample: Sample, client: ModelClient) -> Score:
        score, files = await self._run(sample)
        self._files += files
        assert isinstance(score, Score)
        return score


class _RemoteModel:
    group = 1
    loaded = True

    def __init__(self, model: Model, remake: Callable[[Models], Model], pool: Pool) -> None:
        self.settings, self.info, self._pool = model.settings, model.info, pool
        # A local model uses all of a machine's cores, so a node holds one copy of it.
        self._per_node = not isinstance(model, Application)
        self._run = pool.define("generate", remake, per_node=self._per_node)
        self.slots: int | None = None
        self._files = list(model.files)
        self.files: Sequence[FileChange] = self._files

    def load(self) -> None:
        self._pool.start()
        self.slots = self._pool.capacity(per_node=self._per_node)

    async def generate(self, request: Request) -> list[Reply]:
        try:
            replies, files = await self._run(request)
        except ModelError:
            raise
        except LlmevalError as error:  # a worker that cannot load the model never will
            raise ModelError(str(error), "fatal") from None
        self._files += files
        return list(replies)
