"""Feeds a race with the rows of a shuffled run, and keeps its standings."""

import math
from collections import Counter

from msgspec.structs import replace

from llmeval.analysis.entries import missing_tries, pass_share
from llmeval.analysis.gates import GateTally
from llmeval.analysis.summary import GateSummary, Spend
from llmeval.api.planning import Plan
from llmeval.api.rounds import NOT_NEEDED, Round, Row
from llmeval.core.rules import worst
from llmeval.core.runs import HAS_WON, RACE_WON, VariantInfo
from llmeval.core.secrets import redact
from llmeval.core.types import Entry, Verdict, total_usage
from llmeval.optimize.race import CaseScore, Entrant, Race
from llmeval.optimize.standings import RaceResult, Standing
from llmeval.reports.gates import sentence
from llmeval.store import Store

_CUT_SHORT = "a race needs every try of the variants that remain."  # another notice says why
_SAID_OTHERWISE = RACE_WON, HAS_WON, _CUT_SHORT, NOT_NEEDED
_UNGRADED = "No metric gave a pass or a fail. A race compares pass rates, so set a threshold."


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
    """Plays a `Race` on the rows of a shuffled run, and says where it stands.

    The variant that the race favours wins only if its gates hold. If it breaks one, it is
    disqualified, and the others race again from the first row.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._infos = {item.info.label: item.info for item in plan.items}
        self.within = plan.items[0].info.race_within or 0.0
        self.has_gates = any(info.gates for info in self._infos.values())
        self._gates: dict[str, list[GateSummary]] = {}
        self._disqualified: dict[str, Standing] = {}
        self._totals: dict[str, _Totals] = {}
        self._begin()

    def _begin(self) -> None:
        labels = [label for label in self._infos if label not in self._disqualified]
        self._totals |= {label: _Totals(self._infos[label]) for label in labels}
        chances = math.comb(len(self._infos), 2) if self.has_gates else None
        self.race = Race(labels, self._infos[labels[0]].n_cases, self.within / 100, chances)

    @property
    def favourite(self) -> str | None:
        """The label of the variant that wins if its gates hold; None until there is one."""
        return self.race.winner.label if self.race.winner else None

    @property
    def winner(self) -> str | None:
        label = self.favourite
        return label if label and self._gate_verdict(label) == "pass" else None

    @property
    def is_settled(self) -> bool:
        """Whether there is a winner, or no variant is left."""
        return self.winner is not None or len(self._disqualified) == len(self._infos)

    def _gate_verdict(self, label: str) -> Verdict:
        if not self._infos[label].gates:
            return "pass"
        return worst([gate.verdict for gate in self._gates.get(label, ())])

    def check_gates(self, store: Store, variant: VariantInfo) -> Verdict:
        """Whether the favourite's gates hold. Cases that it has not been given stay open."""
        assert self.favourite
        tallies = [GateTally(gate, variant) for gate in self._infos[self.favourite].gates]
        for entry in store.entries(variant, messages=False) if tallies else ():
            for tally in tallies:
                tally.add(entry)
        self._gates[self.favourite] = [tally.result() for tally in tallies]
        return self._gate_verdict(self.favourite)

    def disqualify(self) -> None:
        """Take the favourite out, and begin again with any that are left."""
        entrant = self.race.winner
        assert entrant
        self._disqualified[entrant.label] = replace(self._standing(entrant), state="disqualified")
        if not self.is_settled:
            self._begin()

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
        return RACE_WON if self.race.winner else None

    def standings(self) -> list[Standing]:
        """The survivors by rank, the dropped with the latest first, and then the disqualified."""
        race, out = self.race, dict(self._disqualified)  # a display's thread calls this
        survivors = race.survivors
        dropped = [entrant for entrant in race.entrants if entrant.dropped_by]
        dropped.sort(key=lambda entrant: (-entrant.cases, -entrant.low))
        entrants = {entrant.label: entrant for entrant in (*survivors, *dropped)}
        racing = [
            self._standing(entrant) for label, entrant in entrants.items() if label not in out
        ]
        return [*racing, *out.values()]

    def _standing(self, entrant: Entrant) -> Standing:
        totals, beater = self._totals[entrant.label], entrant.dropped_by
        has_won = entrant.label == self.winner
        return Standing(
            label=redact(entrant.label),
            name=redact(totals.info.name),
            state="winner" if has_won else "dropped" if beater else "remaining",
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
            winner=standings[0].label if self.winner else None,
            within=self.within,
            run=run,
            tries=sum(tries for _, tries in made),
            full_tries=self._plan.size,
            cases=race.cases,
            cost=Spend(*map(sum, zip(*spent, strict=True))).total,
            saved_cost=None if None in prices else saved,
            standings=standings,
            gates=[
                redact(sentence(gate, self._infos[label].name))
                for label, gates in self._gates.items()
                for gate in gates
            ],
            errors={redact(cause, message=True): n for cause, n in errors.most_common()},
            notices=[text for text in store.run(run).notices if not text.endswith(_SAID_OTHERWISE)],
        )
