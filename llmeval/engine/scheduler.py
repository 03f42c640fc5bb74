"""Pulls cases as each model has room for them, so that memory does not grow with the run."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from llmeval.core.events import Listener
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Case
from llmeval.engine.case_runner import CaseRunner
from llmeval.engine.client import Session
from llmeval.engine.context import RUN_CONTEXT, RunContext
from llmeval.engine.job import Job
from llmeval.engine.rate_limiter import RateLimiter

AHEAD = 32  # requests kept ready beyond an endpoint's limit
BACKLOG = 2048  # replies of one model that may wait for slow metrics before its requests do


class Work(NamedTuple):
    """A variant, as the engine and as the store know it, with the cases to run."""

    job: Job
    info: VariantInfo
    cases: Iterable[Case]


class Engine:
    """Tells `listener` of entries, replies and tries; if `verbose`, of every step between."""

    def __init__(self, session: Session, listener: Listener, *, verbose: bool = False) -> None:
        self.session, self.listener, self.verbose = session, listener, verbose

    async def run(self, work: Iterable[Work]) -> None:
        """Each model works through its variants in order, and none waits for another."""
        lanes: dict[object, tuple[RateLimiter | None, list[Work]]] = {}
        for item in work:
            for judge in item.job.judges:
                self.session.breaker(judge)
            breaker = self.session.breaker(item.job.subject) if item.job.subject else None
            lanes.setdefault(breaker, (breaker.limiter if breaker else None, []))[1].append(item)
        try:
            async with asyncio.TaskGroup() as tasks:
                for limiter, items in lanes.values():
                    tasks.create_task(_Lane(self, tasks, limiter).run(items))
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__


class _Lane:
    """One model's tasks. Each buys a group of tries and then scores them."""

    def __init__(
        self, engine: Engine, tasks: asyncio.TaskGroup, limiter: RateLimiter | None
    ) -> None:
        self._engine, self._tasks, self._limiter = engine, tasks, limiter
        self._buying = self._working = 0
        # Under a budget, replies must not run ahead and spend what their judges need.
        self._backlog = AHEAD if engine.session.budget else BACKLOG
        self._wake: asyncio.Future[None] | None = None

    async def run(self, items: list[Work]) -> None:
        engine, loop = self._engine, asyncio.get_running_loop()
        for job, info, cases in items:
            RUN_CONTEXT.set(RunContext(engine.session, job, loop))
            for case in cases:
                entry = CaseRunner(job, info, case, engine.session, engine.listener, engine.verbose)
                groups = entry.next_round()
                entry.open += len(groups)
                for numbers in groups:
                    while self._full():
                        self._wake = loop.create_future()
                        await self._wake
                    self._start(entry, numbers)

    def _full(self) -> bool:
        limit = min(self._limiter.limit, BACKLOG) if self._limiter else AHEAD
        return self._buying >= limit + AHEAD or self._working >= self._backlog + limit

    def _start(self, entry: CaseRunner, numbers: Sequence[int]) -> None:
        self._buying += 1
        self._working += 1
        self._tasks.create_task(self._work(entry, numbers))

    def _made_room(self) -> None:
        if self._wake and not self._wake.done():
            self._wake.set_result(None)

    async def _work(self, entry: CaseRunner, numbers: Sequence[int]) -> None:
        if left := await entry.buy(numbers):
            entry.open += len(left)
            for number in left:
                self._start(entry, (number,))
            numbers = numbers[: -len(left)]
        self._buying -= 1
        self._made_room()
        if len(numbers) == 1 or entry.instant:
            for number in numbers:
                await entry.score(number)
        else:
            await asyncio.gather(*map(entry.score, numbers))
        entry.open -= 1
        if not entry.open:
            groups = entry.next_round()
            entry.open += len(groups)
            for group in groups:
                self._start(entry, group)
            if not groups:
                await entry.finish()
        self._working -= 1
        self._made_room()
