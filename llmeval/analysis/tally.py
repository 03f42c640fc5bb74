"""Counts a run's tries, in one pass over the store, into its summary."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import msgspec
from msgspec.structs import replace

from llmeval.analysis.confusion import MAX_LABELS, ConfusionTally
from llmeval.analysis.counting import Tally
from llmeval.analysis.entries import seriousness, stops_early
from llmeval.analysis.errors import CauseTally
from llmeval.analysis.gates import GateTally
from llmeval.analysis.ranking import rank
from llmeval.analysis.stages import StageTally
from llmeval.analysis.summary import (
    Average,
    Spend,
    Summary,
    TryCounts,
    VariantSummary,
)
from llmeval.core import stats
from llmeval.core.jsontext import as_text, dumps
from llmeval.core.rules import Rule, worst
from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.core.types import Entry, Verdict
from llmeval.store import Store

KIND = "summary-11"  # raise the number whenever a summary's fields or their meaning change
FIRST_PROBLEMS = 20
_KS = (*range(1, 21), 25, 50, 100, 1000)

_GROUPS: dict[str, Callable[[VariantInfo], str]] = {
    "model": lambda info: info.model,
    "params": lambda info: (
        info.params_name
        or " ".join(f"{name}={as_text(value)}" for name, value in info.params.items())
        or "(none)"
    ),
    "prompt": lambda info: info.prompt,
    "dataset": lambda info: info.dataset or "(none)",
}


def summarize(store: Store, run: RunInfo) -> Summary:
    """A run's verdict and statistics. They are worked out once, then kept in the store."""
    if kept := store.summary(run.id, KIND):
        return replace(msgspec.json.decode(kept, type=Summary), run=run)
    infos = store.variants(run.id)
    variants, shares = [], []
    causes = CauseTally()
    for info in infos:
        tally = _VariantTally(store, info, ranked=len(infos) > 1)
        for entry in store.entries(info, messages=False):
            tally.add(info, entry)
            causes.add(info, entry)
        variants.append(tally.result())
        shares.append(tally.counted.shares)
    verdict = worst(variant.verdict for variant in variants)
    if run.origin == "optimize":  # its prompts are not the project's, and each had only some cases
        verdict = "inconclusive"
    summary = Summary(
        run=run,
        verdict=verdict if run.state == "finished" else worst([verdict, "inconclusive"]),
        variants=variants,
        rankings=rank(variants, shares),
        averages=_averages(variants),
        errors=causes.result(),
        subject_cost=Spend(*store.spent(run.id, "subject")),
        judge_cost=Spend(*store.spent(run.id, "judge")),
        user_cost=Spend(*store.spent(run.id, "user")),
        cache_saving=store.saved(run.id),
        unconfirmed_cost=store.unconfirmed(run.id),
    )
    store.keep_summary(run, KIND, dumps(summary))
    return summary


class _VariantTally(Tally):
    def __init__(self, store: Store, info: VariantInfo, *, ranked: bool) -> None:
        expectations = store.expectations(info, MAX_LABELS + 1)
        super().__init__(lambda: ConfusionTally.of(expectations, info.n_cases), ranked=ranked)
        self._info = info
        self._problems = defaultdict[tuple[bool, bool], list[int]](list)
        self._gates = [GateTally(gate, info) for gate in info.gates]
        self._stages = {skip: StageTally(info) for skip in (False, True)}

    def add(self, info: VariantInfo, entry: Entry) -> None:
        super().add(info, entry)
        for gate in self._gates:
            gate.add(entry)
        self._stages[entry.case.skip].add(entry)
        if entry.verdict != "pass" and entry.tries:
            positions = self._problems[seriousness(entry)]
            if len(positions) < FIRST_PROBLEMS:
                positions.append(entry.case.position)

    def _verdict(self) -> Verdict:
        verdict = self._verdict_by_counts()
        left_cases_out = self._info.race_within is not None and self.counted.missing
        return worst([verdict, "inconclusive"]) if left_cases_out else verdict

    def _verdict_by_counts(self) -> Verdict:
        if (cases := self.gating.cases).total:
            rule = Rule.at_least(self._info.min_pass_rate, cases.total)
            return rule.verdict(cases.passed, cases.failed)
        return "pass" if self.replies.usable and not self.skipped.missing else "inconclusive"

    def result(self) -> VariantSummary:
        info, counted, replies = self._info, self.counted, self.replies
        shares, statuses = counted.rate.shares(), counted.statuses
        most = info.rule.to_settle(0, 0) if stops_early(info) else info.rule.total
        ks = [*(k for k in _KS if k < most), most]
        chances = {k: found for k in ks if (found := counted.rate.chances(k))}
        flaky = sum(cases for share, cases in shares.items() if 0 < share < 1)
        problems = [at for kind in sorted(self._problems) for at in self._problems[kind]]
        gates = [gate.result() for gate in self._gates]
        return VariantSummary(
            info=info,
            verdict=worst([self._verdict(), *(gate.verdict for gate in gates)]),
            gates=gates,
            gating=counted is self.gating,
            cases=counted.cases,
            skipped_cases=self.skipped.cases,
            scored_cases=shares.total(),
            flaky_cases=None if stops_early(info) else flaky,
            tries=TryCounts(statuses["pass"], statuses["fail"], statuses["error"]),
            ungraded_tries=statuses["ungraded"],
            missing_tries=counted.missing,
            truncated_tries=replies.truncated,
            pass_rate=stats.mean(shares),
            interval=stats.mean_interval(shares),
            pass_at_k={k: round(some, 15) for k, (some, _) in chances.items()},
            pass_all_k={k: round(every, 15) for k, (_, every) in chances.items()},
            scores=counted.scores.result(),
            tags=[counted.tags[tag].average(tag) for tag in sorted(counted.tags)],
            confusion=counted.labels.result() if counted.labels else None,
            failures=self._stages[counted is self.skipped].result(),
            latency_p50=replies.latency(0.5),
            latency_p95=replies.latency(0.95),
            usage=replies.usage,
            cost=replies.paid,
            cost_per_try=replies.cost_per_try,
            cached_tries=replies.cached,
            first_problems=problems[:FIRST_PROBLEMS],
        )


def _averages(variants: Sequence[VariantSummary]) -> dict[str, list[Average]]:
    # A variant that does not gate is averaged only with its like, as a skipped case is.
    variants = [variant for variant in variants if variant.gating] or variants
    averages = {
        by: _pooled(
            Average(
                name=name(variant.info),
                pass_rate=variant.pass_rate,
                cases=variant.cases.total,
                scored_cases=variant.scored_cases,
                errors=variant.tries.errors,
            )
            for variant in variants
        )
        for by, name in _GROUPS.items()
    }
    return averages | {"tag": _pooled(tag for variant in variants for tag in variant.tags)}


def _pooled(parts: Iterable[Average]) -> list[Average]:
    """One average for each name."""
    groups = defaultdict[str, list[Average]](list)
    for part in parts:
        groups[part.name].append(part)
    pooled = []
    for name, group in groups.items():
        scored = sum(part.scored_cases for part in group)
        passes = sum((part.pass_rate or 0) * part.scored_cases for part in group)
        pooled.append(
            Average(
                name=name,
                pass_rate=passes / scored if scored else None,
                cases=sum(part.cases for part in group),
                scored_cases=scored,
                errors=sum(part.errors for part in group),
            )
        )
    return pooled
