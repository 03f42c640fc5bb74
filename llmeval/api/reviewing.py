"""The part of reviewing that needs a project's settings: drafts by its judge."""

import functools
from collections.abc import Iterable, Sequence

from llmeval.api.judge_runner import JudgeRunner
from llmeval.api.projects import judging_settings
from llmeval.config import settings as config
from llmeval.config.environment import load_environment
from llmeval.core.calls import PaidCall
from llmeval.core.errors import ConfigError, Notify
from llmeval.core.settings import Settings
from llmeval.judges import images_in, require_vision
from llmeval.review.drafting import DraftJudge
from llmeval.review.queue import Queue
from llmeval.store import Store
from llmeval.store.items import Item
from llmeval.store.ledger import StoredLedger


class _CountingLedger(StoredLedger):
    """A ledger that also remembers each answered call's cost, to say what was spent."""

    def __init__(self, store: Store, run: int) -> None:
        super().__init__(store, run)
        self.costs: list[float | None] = []

    def close(self, call: PaidCall) -> None:
        self.costs.append(call.cost)
        super().close(call)


class Drafting:
    """Has the project's `judge_model` draft reviews for a queue.

    All of its calls share one budget. `overrides` change the settings, as on the command line.
    """

    def __init__(self, queue: Queue, overrides: Sequence[str], notify: Notify):
        self._queue, self._overrides, self._notify = queue, overrides, notify
        store, run = queue.review_set.store, queue.review_set.run
        assert store.root and run
        self._root, self._run = store.root.resolve(), run
        self._ledger = _CountingLedger(store, run.id)

    def _settings(self) -> Settings:
        """The project's current settings for the run's first variant, with the overrides."""
        from llmeval.config.overrides import read

        axes = [read(text, "command line:", lambda group: []) for text in self._overrides]
        if any(len(axis) > 1 for axis in axes):
            raise ConfigError("Suggestions cannot sweep. Give each override one value.")
        if self._run.origin == "experiment" and axes:  # there may be no files to compose
            load_environment(self._root)
            given = {override.key: override.value for [override] in axes}
            return config.without_subject(given, "command line:")
        stored = self._queue.review_set.replies.variants[0].overrides
        return judging_settings(self._root, [*stored, *self._overrides])

    @functools.cached_property
    def _runner(self) -> JudgeRunner:
        return JudgeRunner(self._root, self._settings(), self._ledger, "review", self._notify)

    @property
    def paid(self) -> tuple[int, float | None]:
        """The number of calls so far, and their cost."""
        costs = self._ledger.costs
        return len(costs), None if None in costs else sum(filter(None, costs))

    async def draft(
        self, items: Iterable[Item], *, limit: int = 1, again: bool = False
    ) -> list[str]:
        """Run `Queue.draft` with a new client, so that a judge that was stopped is tried again."""
        if not self._runner.settings.judge_model:
            raise ConfigError(
                'Suggestions need a judge. Set "judge_model" in llmeval.yaml, add '
                '"judge_model=NAME" to the command, or calibrate a metric with "--metric NAME".'
            )
        build = functools.partial(DraftJudge, self._queue.scale, where="judge_model")
        async with self._runner.judge(build) as (draft_judge, client):
            if any(images_in(info.template) for info in self._queue.review_set.replies.variants):
                require_vision(draft_judge.model, "Suggestions")
            return await self._queue.draft(draft_judge, client, items, limit=limit, again=again)
