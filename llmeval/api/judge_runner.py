"""Calls judges outside a run, within the limits and the budget of some settings."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Protocol, TypeVar

from llmeval.core.calls import Ledger, NoLedger, Purpose
from llmeval.core.errors import Notify
from llmeval.core.settings import Settings
from llmeval.engine import Budget, Client
from llmeval.engine.budget import require_price
from llmeval.engine.notices import Notices
from llmeval.judges import JudgeModels
from llmeval.models import Model, Models


class _HasModel(Protocol):
    model: Model


J = TypeVar("J", bound=_HasModel)


class JudgeRunner:
    """Gives clients for calls outside a run, such as those of `compare --judge`.

    The clients share one budget, and record their calls in `ledger` under `purpose`.
    """

    def __init__(
        self,
        root: Path,
        settings: Settings,
        ledger: Ledger | None = None,
        purpose: Purpose = "judge",
        notify: Notify = lambda text: None,
    ) -> None:
        self._root, self.settings, self._notify = root, settings, notify
        self._ledger, self._purpose = ledger or NoLedger(), purpose
        self._budget = None if settings.budget is None else Budget(settings.budget)

    @contextlib.asynccontextmanager
    async def client(self, *, cache: bool = False) -> AsyncIterator[tuple[Client, JudgeModels]]:
        """A client and the models that it can call, whose connections are closed afterwards."""
        client = Client(
            self._ledger,
            Notices(self._notify),
            budget=self._budget,
            cache=cache,
            purpose=self._purpose,
        )
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback((models := Models(self._root)).close)
            stack.callback(self._ledger.flush)
            stack.push_async_callback(client.close)
            yield client, JudgeModels(models, self.settings)

    @contextlib.asynccontextmanager
    async def judge(
        self, build: Callable[[JudgeModels], J], *, cache: bool = False
    ) -> AsyncIterator[tuple[J, Client]]:
        """The judge that `build` makes, loaded, and a client to ask it through."""
        async with self.client(cache=cache) as (client, models):
            judge = build(models)
            if self._budget:
                require_price(judge.model, "judge_model")
            await asyncio.to_thread(judge.model.load)
            yield judge, client
