"""A run that takes its cases in random order, in rounds, so that it can end before they do.

A sequential test is valid only if it sees the cases in an order that was fixed beforehand. Replies
arrive in another order, short ones first, so they are held back until it is their turn.
"""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Collection
from typing import NamedTuple, Protocol

from llmeval.api.execution import OpenRun, Prepared
from llmeval.api.results import Results
from llmeval.core.errors import ConfigError, Notify
from llmeval.core.events import Event, Listener, broadcast
from llmeval.core.types import Entry
from llmeval.engine import Work

MOST_ENTRIES = 5_000
"""A larger round is cut down to this, since its results may all have to wait in memory."""

NOT_NEEDED = "the remaining cases were not needed."

_MOSTLY_DONE = 0.8  # with this share of a round finished, the rest are stragglers
_PATIENCE = 0.25  # stragglers get this share of the round's time so far, before the next begins
_LEAST_PATIENCE = 0.1  # seconds

Row = dict[str, Entry]
"""The n-th case of each variant that was given one, by the variant's label.

Variants with the same cases have the same case in a row. An entry may have errors, and lack tries
that a budget or a stopped model did not allow.
"""


class Round(NamedTuple):
    """The variants that go on, by label, and how many more cases each takes.

    A variant that is left out of one round is out of all later ones.
    """

    labels: Collection[str]
    cases: int


class Strategy(Protocol):
    """Decides how far a shuffled run goes."""

    def next_round(self) -> Round:
        """What to start next. Rows of the round before may be still to come."""

    def take(self, row: Row) -> str | None:
        """Hear the next row in the shuffled order. Return a reason to stop, and no row follows."""


class _OpenRound:
    """Counts a round's entries as they finish."""

    def __init__(self, entries: int) -> None:
        self._wanted = entries * _MOSTLY_DONE
        self._began = time.monotonic()
        self.may_go_on = asyncio.Event()

    def finished_one(self) -> None:
        before, self._wanted = self._wanted, self._wanted - 1
        if self._wanted <= 0 < before:
            patience = max(_LEAST_PATIENCE, _PATIENCE * (time.monotonic() - self._began))
            asyncio.get_running_loop().call_later(patience, self.may_go_on.set)


class _OpenRow(NamedTuple):
    size: int
    entries: Row
    round: _OpenRound


class ShuffledRun(OpenRun):
    """An open run whose `strategy` says how many cases to take next, and when to stop.

    The setting `sample_seed` chooses the order. A resumed run meets its stored tries in the same
    order. A run that ends with work undone is stored as stopped, so it never passes.
    """

    def __init__(
        self,
        prepared: Prepared,
        strategy: Strategy,
        *,
        progress: Listener | None = None,
        notify: Notify = lambda text: None,
    ) -> None:
        if prepared.plan.batch:
            raise ConfigError(
                "A run that decides as it goes cannot be batched, since each of its rounds could "
                'take a day. Leave out "batch".'
            )
        listener = broadcast([*filter(None, [progress]), self._hear])
        super().__init__(prepared, progress=listener, notify=notify)
        self._strategy = strategy
        self._case_sets = {item.info.label: item.cases for item in prepared.plan.items}
        self._unfinished = sum(map(len, self._case_sets.values()))
        self._rewind()

    def _rewind(self) -> None:
        """Go to the start of the shuffled order, with every variant."""
        seed = self.work[0].job.settings.sample_seed  # one order, or rows would not line up
        self._orders = {cases: cases.shuffled(seed) for cases in set(self._case_sets.values())}
        self._remaining = self.work
        self._rows = deque[_OpenRow]()
        self._awaited: dict[tuple[str, int], _OpenRow] = {}
        self._decided = False

    async def complete(self) -> Results:
        """Play every round that the strategy asks for, and close the run."""
        async with self:
            await self._with_grace(self._play())
            if self._unfinished and not self.notices.stopped:
                self.notices.stop(f"Stopped: {NOT_NEEDED}")
        return self.results

    async def _play(self) -> None:
        """A round need not wait for the slowest reply of the one before, but of any earlier one."""
        tasks: list[asyncio.Task[None]] = []
        try:
            while not (self._decided or self.client.sender.endpoints.stopped):
                if (started := self._start(self._strategy.next_round())) is None:
                    break
                task, may_go_on = started
                tasks.append(task)
                await may_go_on.wait()
                while len(tasks) > 1 or (tasks and tasks[0].done()):
                    await tasks[0]
                    del tasks[0]
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, wanted: Round) -> tuple[asyncio.Task[None], asyncio.Event] | None:
        """Begin a round; None if it has nothing to do."""
        labels = set(wanted.labels)
        self._remaining = [item for item in self._remaining if item.info.label in labels]
        size = min(wanted.cases, max(1, MOST_ENTRIES // max(1, len(self._remaining))))
        case_sets = [self._case_sets[item.info.label] for item in self._remaining]
        drawn = {cases: [*itertools.islice(self._orders[cases], size)] for cases in set(case_sets)}
        batches = [drawn[cases] for cases in case_sets]
        if not any(batches):
            return None
        dealt = list(zip(self._remaining, batches, strict=True))
        opened = _OpenRound(sum(map(len, batches)))
        for index in range(max(map(len, batches))):
            places = [(w.info.label, b[index].position) for w, b in dealt if index < len(b)]
            self._rows.append(row := _OpenRow(len(places), {}, opened))
            self._awaited |= dict.fromkeys(places, row)
        work = [Work(item.job, item.info, batch) for item, batch in dealt if batch]
        task = asyncio.create_task(self._run_round(work))
        task.add_done_callback(lambda _: opened.may_go_on.set())
        return task, opened.may_go_on

    async def _run_round(self, work: list[Work]) -> None:
        await self._scheduler.run(work)

    def _hear(self, event: Event) -> None:
        if event.kind != "entry_completed":
            return
        done = event.entry
        tries = [done.tries[number] for number in sorted(done.tries)]
        entry = Entry(done.case, done.messages, tries, done.verdict or "inconclusive")
        self._unfinished -= 1
        self._put_in_row(done.variant.label, entry)

    def _put_in_row(self, label: str, entry: Entry) -> None:
        """Then the strategy hears each row that is whole, if it is that row's turn."""
        row = self._awaited.pop((label, entry.case.position))
        row.entries[label] = entry
        row.round.finished_one()
        while not self._decided and self._rows and len(self._rows[0].entries) == self._rows[0].size:
            if cause := self._strategy.take(self._rows.popleft().entries):
                self._decided = True
                self._end(cause)

    def _end(self, cause: str) -> None:
        if self._unfinished:
            self.stop(cause)
