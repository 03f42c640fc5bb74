"""Pulls cases as each model has room for them, so that memory does not grow with the run."""

import asyncio
from collections.abc import Iterable, Sequence

from llmeval.engine.admission import Admission, likely_cost
from llmeval.engine.case_runner import CaseRunner, Services
from llmeval.engine.context import RUN_CONTEXT, RunContext
from llmeval.engine.job import Job
from llmeval.engine.ordering import Work, in_order
from llmeval.engine.rate_limiter import RateLimiter

AHEAD = 32  # requests kept ready beyond an endpoint's limit
BACKLOG = 2048  # replies of one model that may wait for slow metrics before its requests do


class Scheduler:
    """Gives each model a lane. A lane takes its cases `in_order`, and waits for no other."""

    def __init__(self, services: Services) -> None:
        self._services = services
        budget, batches = services.client.budget, services.client.sender.batches
        # In batch jobs, the budget pays for all of one step before any of the next in any case.
        self._admission = Admission(budget) if budget and not batches else None

    async def run(self, work: Iterable[Work]) -> None:
        """Make and score every try. It may be called again, with other work."""
        endpoints = self._services.client.sender.endpoints
        lanes: dict[object, tuple[RateLimiter | None, list[Work]]] = {}
        for item in work:
            for judge in item.job.grader.judges:
                endpoints.breaker(judge)
            breaker = endpoints.breaker(item.job.subject) if item.job.subject else None
            lanes.setdefault(breaker, (breaker.limiter if breaker else None, []))[1].append(item)
        try:
            async with asyncio.TaskGroup() as tasks:
                for limiter, items in lanes.values():
                    lane = _Lane(self._services, tasks, limiter, self._admission)
                    tasks.create_task(lane.run(items))
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__


class _Lane:
    """One model's tasks. Each makes a group of tries and then scores them."""

    def __init__(
        self,
        services: Services,
        tasks: asyncio.TaskGroup,
        limiter: RateLimiter | None,
        admission: Admission | None,
    ) -> None:
        self._services, self._tasks, self._limiter = services, tasks, limiter
        self._admission = admission
        self._generating = self._working = 0
        # Under a budget, replies must not run ahead and spend what their judges need.
        self._backlog = AHEAD if services.client.budget else BACKLOG
        self._wake: asyncio.Future[None] | None = None

    async def run(self, items: list[Work]) -> None:
        client, loop = self._services.client, asyncio.get_running_loop()
        current, guesses = None, dict[Job, float | None]()
        for (job, info, _), case in in_order(items):
            if client.sender.endpoints.stopped:
                return
            if job is not current:
                current = job
                RUN_CONTEXT.set(RunContext(client, job, loop))
            if self._admission and job not in guesses:
                guesses[job] = likely_cost(job, case)
            runner, guess = CaseRunner(job, info, case, self._services), guesses.get(job)
            groups = runner.next_round()
            runner.open += len(groups)
            for index, numbers in enumerate(groups):
                # The second starts with the first, which then knows to cache their prompt.
                while (index != 1 and self._full()) or self._cannot_afford(len(numbers), guess):
                    self._wake = loop.create_future()
                    await self._wake
                self._start(runner, numbers)

    def _full(self) -> bool:
        limit = min(self._limiter.limit, BACKLOG) if self._limiter else AHEAD
        return self._generating >= limit + AHEAD or self._working >= self._backlog + limit

    def _cannot_afford(self, tries: int, guess: float | None) -> bool:
        """With nothing at work there is nothing to wait for, and the budget itself decides."""
        if not (self._admission and self._working) or guess is None:
            return False
        return not self._admission.has_room(tries, guess)

    def _start(self, runner: CaseRunner, numbers: Sequence[int]) -> None:
        self._generating += 1
        self._working += 1
        is_new = numbers[0] not in runner.progress.tries
        admitted = len(numbers) if is_new else 0
        if self._admission:
            self._admission.begin(admitted)
        self._tasks.create_task(self._work(runner, numbers, admitted))

    def _made_room(self) -> None:
        if self._wake and not self._wake.done():
            self._wake.set_result(None)

    async def _work(self, runner: CaseRunner, numbers: Sequence[int], admitted: int) -> None:
        if left := await runner.generate(numbers):
            runner.open += len(left)
            for number in left:
                self._start(runner, (number,))
            numbers = numbers[: -len(left)]
        self._generating -= 1
        self._made_room()
        if len(numbers) == 1 or runner.instant:
            for number in numbers:
                await runner.score(number)
        else:
            await asyncio.gather(*map(runner.score, numbers))
        if self._admission:
            self._admission.end(admitted)
        runner.open -= 1
        if not runner.open:
            groups = runner.next_round()
            runner.open += len(groups)
            for group in groups:
                self._start(runner, group)
            if not groups:
                await runner.finish()
        self._working -= 1
        self._made_room()
