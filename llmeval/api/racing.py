"""Runs a race: a shuffled run that drops the variants which have lost."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Sequence

from llmeval.analysis.entries import missing_tries, pass_share
from llmeval.analysis.summary import Spend
from llmeval.api.execution import Prepared, run_to_end
from llmeval.api.projects import Folder
from llmeval.api.race_planning import prepare_race
from llmeval.api.resuming import nothing_to_resume
from llmeval.api.rounds import Round, Row, ShuffledRun
from llmeval.core.events import Listener
from llmeval.core.runs import VariantInfo
from llmeval.core.secrets import redact
from llmeval.core.types import Entry, total_usage
from llmeval.optimize.race import CaseScore, Entrant, Race
from llmeval.optimize.standings import RaceResult, Standing
from llmeval.store import Store

_DECIDED = "the race has a winner."
_CUT_SHORT = "a race needs every try of the variants that remain."  # another notice says why
_UNGRADED = "No metric gave a pass or a fail. A race compares pass rates, so set a threshold."
_READ_AHEAD = 200  # cases read from the store at a time


class _Totals:
    """What is reported of a variant's entries, but plays no part in the decision."""

    def __init__(self, info: VariantInfo) -> None:
        self.info = info
        self.errors = Counter[str]()
        self._shares = self._cost = 0.0
        self._scored_cases = 0
        self._is_priced = True

    def add(self, entry: Entry) -> None:
        if (share := pass_share(self.info, entry)) is not None:
            self._shares += share
            self._scored_cases += 1
        for attempt in entry.tries:
            if attempt.status not in ("pass", "fail"):
                self.errors[attempt.error or _UNGRADED] += 1
            if attempt.reply:
                judged = (score for score in attempt.scores if score.usage or score.cost)
                _, cost = total_usage([attempt.reply, *judged])
                self._is_priced = self._is_priced and cost is not None
                self._cost += cost or 0

    @property
    def pass_rate(self) -> float | None:
        return self._shares / self._scored_cases if self._scored_cases else None

    @property
    def cost_per_case(self) -> float | None:
        return self._cost / self._scored_cases if self._is_priced and self._scored_cases else None


class RaceStrategy:
    """Plays a `Race` on the rows of a shuffled run, and says where it stands."""

    def __init__(self, prepared: Prepared) -> None:
        self._plan = prepared.plan
        infos = [item.info for item in prepared.plan.items]
        self.within = infos[0].race_within or 0.0
        self.race = Race([info.label for info in infos], infos[0].n_cases, self.within / 100)
        self._totals = {info.label: _Totals(info) for info in infos}

    def next_round(self) -> Round:
        return Round([entrant.label for entrant in self.race.survivors], self.race.round_size)

    def take(self, row: Row) -> str | None:
        entries = [(self._totals[e.label], row[e.label]) for e in self.race.survivors]
        if any(missing_tries(totals.info, entry) for totals, entry in entries):
            return _CUT_SHORT
        for totals, entry in entries:
            totals.add(entry)
        self.race.add({own.info.label: CaseScore.of(own.info, entry) for own, entry in entries})
        if obstacle := self.race.obstacle:
            name = self._totals[obstacle.label].info.name
            return f"too many tries have no score to rule out {name}."
        return _DECIDED if self.race.winner else None

    def standings(self) -> list[Standing]:
        """The survivors by rank, and then the others, the last to be dropped first."""
        survivors = self.race.survivors  # read once, as a display's thread calls this
        labels = {entrant.label for entrant in survivors}
        dropped = [entrant for entrant in self.race.entrants if entrant.label not in labels]
        dropped.sort(key=lambda entrant: (-entrant.cases, -entrant.low))
        return [self._standing(entrant) for entrant in (*survivors, *dropped)]

    def _standing(self, entrant: Entrant) -> Standing:
        totals, beater = self._totals[entrant.label], entrant.dropped_by
        return Standing(
            label=redact(entrant.label),
            name=redact(totals.info.name),
            state="winner" if entrant is self.race.winner else "dropped" if beater else "remaining",
            cases=entrant.cases,
            pass_rate=totals.pass_rate,
            unscored_tries=sum(list(totals.errors.values())),
            dropped_by=beater and redact(beater),
        )

    def result(self, store: Store, run: int) -> RaceResult:
        """The outcome, once the run that holds the tries is closed."""
        race, standings = self.race, self.standings()
        made = [store.work_done(variant) for variant in store.variants(run)]
        prices = [totals.cost_per_case for totals in self._totals.values()]
        saved = sum((p or 0) * (race.cases - n) for p, (n, _) in zip(prices, made, strict=True))
        spent = [
            store.spent(r, use) for r in store.lineage(run) for use in ("subject", "judge", "user")
        ]
        errors = sum((self._totals[e.label].errors for e in race.survivors), Counter[str]())
        return RaceResult(
            winner=standings[0].label if race.winner else None,
            within=self.within,
            run=run,
            tries=sum(tries for _, tries in made),
            full_tries=self._plan.size,
            cases=race.cases,
            cost=Spend(*map(sum, zip(*spent, strict=True))).total,
            saved_cost=None if None in prices else saved,
            standings=standings,
            errors={redact(cause, message=True): n for cause, n in errors.most_common()},
            notices=[n for n in store.run(run).notices if not n.endswith((_DECIDED, _CUT_SHORT))],
        )


def stored_result(prepared: Prepared) -> RaceResult | None:
    """The outcome of the race that this would resume, if its stored tries already give a winner.

    Running it again would pay for the part of its last round that was not needed.
    """
    complete = nothing_to_resume(prepared)
    if (run := prepared.start.reopens if complete is None else complete.id) is None:
        return None
    items, strategy = prepared.plan.items, RaceStrategy(prepared)
    seed = items[0].job.settings.sample_seed
    orders = {item.info.label: item.cases.shuffled(seed) for item in items}
    with Store(prepared.plan.root) as store:
        variants = dict(zip(orders, store.variants(run), strict=True))

        def read(label: str) -> list[Entry]:
            positions = [case.position for case in itertools.islice(orders[label], _READ_AHEAD)]
            entries = store.entries(variants[label], positions, messages=False)
            by_position = {entry.case.position: entry for entry in entries}
            return [by_position[position] for position in positions]

        for _ in range(0, strategy.race.cases, _READ_AHEAD):
            labels = strategy.next_round().labels
            for entries in zip(*map(read, labels), strict=True):
                if strategy.take(dict(zip(labels, entries, strict=True))):
                    return strategy.result(store, run) if strategy.race.winner else None
    return None


def _prepared(
    overrides: Sequence[str],
    path: Folder,
    within: float | None,
    resume: bool | int,
    listeners: Sequence[Listener],
) -> Prepared:
    name = "latest" if resume is True else resume or None
    return prepare_race(overrides, path, within, name)._replace(listeners=listeners)


def race(
    overrides: Sequence[str] = (),
    *,
    within: float | None = None,
    path: Folder = ".",
    resume: bool | int = False,
    listeners: Sequence[Listener] = (),
) -> RaceResult:
    """Find the best variant of a sweep from as few cases as it takes, as `llmeval race` does.

    With 95% confidence, the winner's pass rate on all the cases is at most `within` percentage
    points (by default 1) below the best. With `resume`, it goes on with the latest race, or with
    the one of that number. Raises ConfigError, before any call, unless there are two or more
    variants with the same cases.

    >>> import llmeval
    >>> result = llmeval.race(["prompts=math", "temperature=0,1"])
    >>> result.winner, result.tries, result.full_tries
    ('math temperature=0', 2, 2)
    """
    prepared = _prepared(overrides, path, within, resume, listeners)
    if (result := stored_result(prepared)) is not None:
        return result
    strategy = RaceStrategy(prepared)
    results = run_to_end(ShuffledRun(prepared, strategy))
    return strategy.result(results.store, results.id)


async def race_async(
    overrides: Sequence[str] = (),
    *,
    within: float | None = None,
    path: Folder = ".",
    resume: bool | int = False,
    listeners: Sequence[Listener] = (),
) -> RaceResult:
    """`race` for async code. The slow preparation happens in a thread.

    >>> import asyncio, llmeval
    >>> asyncio.run(llmeval.race_async(["prompts=math", "temperature=0,1"])).winner
    'math temperature=0'
    """
    prepared = await asyncio.to_thread(_prepared, overrides, path, within, resume, listeners)
    if (result := await asyncio.to_thread(stored_result, prepared)) is not None:
        return result
    await asyncio.to_thread(prepared.plan.load)
    strategy = RaceStrategy(prepared)
    results = await ShuffledRun(prepared, strategy).complete()
    return strategy.result(results.store, results.id)
