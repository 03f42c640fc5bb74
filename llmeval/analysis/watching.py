"""Follows a run case by case, and bets on a fall from the baseline in each pair of variants."""

import math
from array import array
from collections.abc import Mapping

from llmeval.analysis import sequential
from llmeval.analysis.case_pairing import paired_entries
from llmeval.analysis.gate import Proof, variant_doubts
from llmeval.analysis.pairing import Side, paired_variants
from llmeval.core.errors import plural
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Entry
from llmeval.store.spilling import LoneCases


class _WatchedPair:
    """The bet on one pair of variants. It keeps each case's share of passes in the baseline."""

    def __init__(self, before: Side, old: VariantInfo, after: Side, new: VariantInfo) -> None:
        self.old, self.new = old, new
        self.evidence = sequential.Evidence()
        self.cases = 0
        self._shares = array("d")
        proof, added = Proof(old, new, rescored=False), LoneCases()
        for first, second in paired_entries(before.entries(old), after.entries(new)):
            if first:
                proof.add(first, second)
            elif second:
                added.add(second.case)
            if first and second and first.tries and not (first.case.skip or second.case.skip):
                share = sequential.share_if(old, first, unscored_pass=False)
                self._keep(second.case.position, share)
        self.gates = bool(proof.gated)
        self.obstacles = [*proof.checks.differences().changed, *proof.left_out(added)]

    def _keep(self, position: int, share: float) -> None:
        self._shares.extend([math.nan] * (position + 1 - len(self._shares)))
        self._shares[position] = share
        self.cases += 1

    def take(self, entry: Entry) -> None:
        position = entry.case.position
        if position < len(self._shares) and not math.isnan(before := self._shares[position]):
            after = sequential.share_if(self.new, entry, unscored_pass=True)
            self.evidence = sequential.after_case(self.evidence, before - after)


class Watcher:
    """Tells when a run is proven worse than its baseline, or could never pass against it.

    It is made before the run, so the cases of `planned` have no tries yet.
    """

    def __init__(self, baseline: Side, planned: Side) -> None:
        variants = paired_variants(baseline.variants, planned.variants)
        pairs = [_WatchedPair(baseline, old, planned, new) for old, new in variants]
        self.obstacles = list(variant_doubts(baseline, planned, variants))
        """What keeps the gate from passing, however the run comes out."""
        for pair in pairs:
            where = f"{pair.new.name}: " if len(pairs) > 1 else ""
            self.obstacles += [where + text for text in pair.obstacles]
        if pairs and not any(pair.gates for pair in pairs):
            self.obstacles.append(f"Every case of {baseline.name} is marked skip, so none gates.")
        self._pairs = [pair for pair in pairs if pair.cases >= sequential.FEWEST_CASES]

    @property
    def can_stop_early(self) -> bool:
        return bool(self._pairs)

    def round_size(self) -> int | None:
        """How many more cases each variant should start; None if no bet has a case left."""
        going = [pair for pair in self._pairs if pair.evidence.cases < pair.cases]
        sizes = (sequential.round_size(pair.evidence, len(self._pairs)) for pair in going)
        return min(sizes, default=None)

    def take(self, entries: Mapping[str, Entry]) -> str | None:
        """Take each variant's next case, by label. Says so if that proves a regression."""
        for pair in self._pairs:
            if entry := entries.get(pair.new.label):
                pair.take(entry)
                if sequential.is_proven(pair.evidence, len(self._pairs)):
                    cases = f"{pair.evidence.cases:,} of {plural(pair.cases, 'case')}"
                    return f"a regression in {pair.new.name} was proven after {cases}."
        return None

    def looks(self) -> sequential.EarlyLooks:
        """What the final comparison must allow for."""
        count = len(self._pairs)
        return sequential.EarlyLooks(
            {(p.old.label, p.new.label): sequential.p_value(p.evidence, count) for p in self._pairs}
        )
