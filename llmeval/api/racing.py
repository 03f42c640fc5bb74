"""Runs a race: a shuffled run that drops the variants which have lost."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from llmeval.api.execution import Prepared
from llmeval.api.projects import Folder
from llmeval.api.race_planning import prepare_race
from llmeval.api.race_strategy import RaceStrategy
from llmeval.api.results import Results
from llmeval.api.resuming import nothing_to_resume
from llmeval.api.rounds import ShuffledRun
from llmeval.api.tasks import task_forms
from llmeval.core.errors import Notify
from llmeval.core.events import Listener
from llmeval.core.runs import HAS_WON, RACE_WON, VariantInfo
from llmeval.core.types import Entry, Verdict
from llmeval.engine import Work
from llmeval.optimize.standings import RaceResult
from llmeval.store import Store

_READ_AHEAD = 200  # cases read from the store at a time
_FIRST_GATE_CASES = 20  # and then twice as many each time, until the gates are decided


class _Race(ShuffledRun):
    """A shuffled run that stores a notice of its winner."""

    _strategy: RaceStrategy

    def _end(self, cause: str) -> None:
        if cause == RACE_WON:
            self.notices.warn(self._strategy.standings()[0].name + HAS_WON)
        super()._end(cause)


class _GatedRace(_Race):
    """A race that runs its favourite on the cases of its gates, and goes on if it breaks one."""

    def __init__(
        self,
        prepared: Prepared,
        strategy: RaceStrategy,
        *,
        progress: Listener | None,
        notify: Notify,
    ) -> None:
        super().__init__(prepared, strategy, progress=progress, notify=notify)
        self._done = defaultdict[str, set[int]](set)
        """The positions of the cases that each variant has finished, by its label."""
        self._by_label = {item.info.label: item for item in self.work}

    async def _play(self) -> None:
        while not self._strategy.is_settled:
            self._rewind()
            await super()._play()
            if (label := self._strategy.favourite) is None:
                return
            verdict = await self._check_gates(self._by_label[label])
            if verdict == "inconclusive":
                return
            if verdict == "fail":
                self._strategy.disqualify()
        if self._strategy.winner:
            super()._end(RACE_WON)

    async def _check_gates(self, favourite: Work) -> Verdict:
        job, info, _ = favourite
        order = self._case_sets[info.label].shuffled(job.settings.sample_seed)
        covered = (case for case in order if any(gate.covers(case) for gate in info.gates))
        left = (case for case in covered if case.position not in self._done[info.label])
        size = _FIRST_GATE_CASES
        while True:
            self._writer.ledger.flush()
            verdict = self._strategy.check_gates(self.store, info)
            cases = [*itertools.islice(left, size)]
            if verdict != "inconclusive" or not cases or self.client.sender.endpoints.stopped:
                return verdict
            await self._scheduler.run([Work(job, info, cases)])
            size *= 2

    async def _run_round(self, work: list[Work]) -> None:
        """After a disqualification, the entries that are done are read from the store."""
        self._writer.ledger.flush()
        new = []
        for job, info, cases in work:
            done = self._done[info.label]
            if known := [case.position for case in cases if case.position in done]:
                for entry in list(self.store.entries(info, known, messages=False)):
                    self._put_in_row(info.label, entry)
            if unknown := [case for case in cases if case.position not in done]:
                new.append(Work(job, info, unknown))
        if new and not self._decided:
            await super()._run_round(new)

    def _put_in_row(self, label: str, entry: Entry) -> None:
        self._done[label].add(entry.case.position)
        if (label, entry.case.position) in self._awaited:  # a gate's case is in no row
            super()._put_in_row(label, entry)

    def _end(self, cause: str) -> None:
        if self._strategy.favourite is None:  # or else its gates may need further calls
            super()._end(cause)


class RaceTask:
    """A checked race."""

    def __init__(self, prepared: Prepared) -> None:
        self.prepared = prepared
        self.strategy = RaceStrategy(prepared.plan)

    def settled(self) -> RaceResult | None:
        """The outcome of the race that this would resume, if its stored tries already decide it.

        Running it again would pay for the part of its last round that was not needed.
        """
        plan, complete = self.prepared.plan, nothing_to_resume(self.prepared)
        if (run := self.prepared.start.reopens if complete is None else complete.id) is None:
            return None
        strategy = RaceStrategy(plan)
        with Store(plan.root) as store:
            labels = (item.info.label for item in plan.items)
            variants = dict(zip(labels, store.variants(run), strict=True))
            while not strategy.is_settled:
                self._replay(strategy, store, variants)
                if (label := strategy.favourite) is None:
                    return None
                verdict = strategy.check_gates(store, variants[label])
                if verdict == "inconclusive":
                    return None
                if verdict == "fail":
                    strategy.disqualify()
            return strategy.result(store, run)

    def _replay(
        self, strategy: RaceStrategy, store: Store, variants: dict[str, VariantInfo]
    ) -> None:
        """Give the strategy the stored rows, in the race's order, until it has heard enough."""
        items = self.prepared.plan.items
        seed = items[0].job.settings.sample_seed
        orders = {item.info.label: item.cases.shuffled(seed) for item in items}

        def read(label: str) -> list[Entry]:
            positions = [case.position for case in itertools.islice(orders[label], _READ_AHEAD)]
            entries = store.entries(variants[label], positions, messages=False)
            by_position = {entry.case.position: entry for entry in entries}
            return [by_position[position] for position in positions]

        for _ in range(0, strategy.race.cases, _READ_AHEAD):
            labels = strategy.next_round().labels
            for entries in zip(*map(read, labels), strict=True):
                if strategy.take(dict(zip(labels, entries, strict=True))):
                    return

    def load(self) -> None:
        self.prepared.plan.load()

    def open(
        self, progress: Listener | None = None, notify: Notify = lambda text: None
    ) -> ShuffledRun:
        kind = _GatedRace if self.strategy.has_gates else _Race
        return kind(self.prepared, self.strategy, progress=progress, notify=notify)

    def conclude(self, results: Results) -> RaceResult:
        return self.strategy.result(results.store, results.id)


def _race(
    overrides: Sequence[str] = (),
    *,
    within: float | None = None,
    path: Folder = ".",
    resume: bool | int = False,
    listeners: Sequence[Listener] = (),
) -> RaceTask:
    """Find the best variant of a sweep from as few cases as it takes, as `llmeval race` does.

    The winner holds its `gates`. With 95% confidence, its pass rate on all the cases is at most
    `within` percentage points (by default 1) below that of the best variant that holds them too.
    With `resume`, it goes on with the latest race, or with the one of that number. Raises
    ConfigError, before any call, unless there are two or more variants with the same cases.

    >>> import asyncio, llmeval
    >>> result = llmeval.race(["prompts=math", "temperature=0,1"])
    >>> result.winner, result.tries, result.full_tries
    ('math temperature=0', 2, 2)
    >>> asyncio.run(llmeval.race_async(["prompts=math", "temperature=0,1"])).winner
    'math temperature=0'
    """
    name = "latest" if resume is True else resume or None
    return RaceTask(prepare_race(overrides, path, within, name)._replace(listeners=listeners))


race, race_async = task_forms(_race, RaceResult)
