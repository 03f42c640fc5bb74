"""Puts a project's judge to work outside a run, within the project's limits and budget."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import TypeVar

from llmeval.core.settings import Settings
from llmeval.engine import Budget, Session
from llmeval.engine.budget import require_price
from llmeval.judges import JudgeModels, PairJudge
from llmeval.models import Models
from llmeval.review.drafting import DraftJudge
from llmeval.store import Calls

J = TypeVar("J", DraftJudge, PairJudge)


class JudgeRunner:
    """All of its sessions share one budget, and store their replies in `calls`."""

    def __init__(
        self, root: Path, settings: Settings, calls: Calls, notify: Callable[[str], None]
    ) -> None:
        self._root, self.settings, self._calls, self._notify = root, settings, calls, notify
        self._budget = None if settings.budget is None else Budget(settings.budget)

    @contextlib.asynccontextmanager
    async def session(
        self, build: Callable[[JudgeModels], J], *, cache: bool = False
    ) -> AsyncIterator[tuple[J, Session]]:
        """The judge that `build` makes, loaded, and a session to ask it in."""
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback((models := Models(self._root)).close)
            judge = build(JudgeModels(models, self.settings))
            if self._budget:
                require_price(judge.model, "judge_model")
            await asyncio.to_thread(judge.model.load)
            session = Session(self._calls, self._notify, budget=self._budget, cache=cache)
            stack.push_async_callback(session.close)
            yield judge, session
