"""Does slow work in the background, so that every request is answered at once."""

import asyncio
import threading
import time
from collections.abc import Callable, Collection, Hashable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from llmeval.core.errors import plural
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Entry
from llmeval.store import Store

T = TypeVar("T")

PATIENCE = 0.06  # seconds that a request waits for work before the page is told to ask again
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
        self.tries_read = 0


class _CountingStore(Store):
    """A job's own connection. The tries that it has read say how far the job has come."""

    def __init__(self, root: Path, job: _Job[T]) -> None:
        super().__init__(root)
        self._job, job.tries_read = job, 0

    def entries(
        self,
        variant: VariantInfo,
        positions: Collection[int] | None = None,
        *,
        messages: bool = True,
    ) -> Iterator[Entry]:
        for entry in super().entries(variant, positions, messages=messages):
            self._job.tries_read += len(entry.tries)
            yield entry


class Jobs(Generic[T]):
    """The latest result of one kind of work, for each of the `keep` keys that were last used."""

    def __init__(self, root: Path, doing: str, keep: int) -> None:
        self._root, self._doing, self._keep = root, doing, keep
        self._jobs: dict[Hashable, _Job[T]] = {}
        self._turns = threading.Semaphore(_AT_ONCE)

    async def get(self, key: Hashable, stamp: object, work: Callable[[Store], T]) -> Outcome[T]:
        """What `work` gives, and again whenever `stamp` has changed.

        It is called in a thread, with a store of its own. While it is slow, the earlier result
        stands in. With none, this raises NotReady.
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
            progress = f" ({plural(job.tries_read, 'try')} read)" if job.tries_read else ""
            raise NotReady(self._doing + progress)
        return Outcome(job.done[1], job.done[0] == stamp)

    def _start(self, job: _Job[T], work: Callable[[Store], T]) -> Future[T]:
        future = Future[T]()

        def run() -> None:
            with self._turns:
                began = time.monotonic()
                try:
                    with _CountingStore(self._root, job) as store:
                        result = work(store)
                except Exception as error:
                    future.set_exception(error)
                    return
                # Watching a large run must leave most of the machine to the run itself.
                job.rest_until = time.monotonic() + 2 * (time.monotonic() - began)
                future.set_result(result)

        # A pool's threads would keep Ctrl-C waiting until their work was done.
        threading.Thread(target=run, name="llmeval-job", daemon=True).start()
        return future
