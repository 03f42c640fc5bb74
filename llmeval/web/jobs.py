"""Does slow work in the background, so that every request is answered at once."""

import asyncio
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")

PATIENCE = 0.15  # seconds that a request waits for work before the page is told to ask again
_AT_ONCE = 2


class NotReady(Exception):
    """The answer is still being worked out. The message says what is going on."""


class Outcome(NamedTuple, Generic[T]):
    value: T
    is_current: bool


class _Job(Generic[T]):
    def __init__(self) -> None:
        self.done: tuple[object, T] | None = None
        self.running: tuple[object, Future[T]] | None = None
        self.rest_until = 0.0


class Jobs(Generic[T]):
    """The latest result of one kind of work, for each of the `keep` keys that were last used."""

    def __init__(self, doing: str, keep: int) -> None:
        self._doing, self._keep = doing, keep
        self._jobs: dict[Hashable, _Job[T]] = {}
        self._turns = threading.Semaphore(_AT_ONCE)

    async def get(self, key: Hashable, stamp: object, work: Callable[[], T]) -> Outcome[T]:
        """What `work` gives, called in a thread, and again whenever `stamp` has changed.

        While it is slow, the earlier result stands in. With none, this raises NotReady.
        """
        job = self._jobs[key] = self._jobs.pop(key, _Job())
        if len(self._jobs) > self._keep:
            del self._jobs[next(iter(self._jobs))]
        is_due = not job.done or (job.done[0] != stamp and time.monotonic() >= job.rest_until)
        if is_due and not job.running:
            job.running = stamp, self._start(job, work)
        if running := job.running:
            started_at, future = running
            deadline = time.monotonic() + PATIENCE
            while not future.done() and time.monotonic() < deadline:
                await asyncio.sleep(0.005)
            if future.done():
                if job.running is running:
                    job.running = None
                job.done = started_at, future.result()
        if not job.done:
            raise NotReady(self._doing)
        return Outcome(job.done[1], job.done[0] == stamp)

    def _start(self, job: _Job[T], work: Callable[[], T]) -> Future[T]:
        future = Future[T]()

        def run() -> None:
            with self._turns:
                began = time.monotonic()
                try:
                    result = work()
                except Exception as error:
                    future.set_exception(error)
                    return
                # Watching a large run must leave most of the machine to the run itself.
                job.rest_until = time.monotonic() + 2 * (time.monotonic() - began)
                future.set_result(result)

        # A pool's threads would keep Ctrl-C waiting until their work was done.
        threading.Thread(target=run, daemon=True).start()
        return future
