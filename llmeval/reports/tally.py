"""Counts a run's tries, in one pass over the store, into its summary."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

import msgspec
from msgspec.structs import replace

from llmeval.core import stats
from llmeval.core.jsontext import as_text, dumps
from llmeval.core.rules import Rule, worst
from llmeval.core.runs import RunInfo, VariantInfo
from llmeval.core.types import Entry, Reply, Usage, Verdict
from llmeval.reports.confusion import MAX_LABELS, ConfusionTally
from llmeval.reports.entries import missing_tries, scored_tries, seriousness, stops_early
from llmeval.reports.ranking import Shares, rank
from llmeval.reports.scores import ScoreTally, score_summaries
from llmeval.reports.summary import (
    Average,
    CaseCounts,
    Cause,
    Spend,
    Summary,
    TryCounts,
    VariantSummary,
)
from llmeval.store import Store

KIND = "summary-3"  # raise the number whenever a summary's fields or their meaning change
FIRST_PROBLEMS = 20
_MAX_CAUSES = 50  # per variant; a provider may put a request's id in each message
_OTHER_CAUSES = "Other causes, too many to list. The export has each try's own."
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
    causes = defaultdict[str, dict[str, int]](dict)
    for info in infos:
        tally = _VariantTally(store, info, ranked=len(infos) > 1)
        for entry in store.entries(info, messages=False):
            tally.add(entry)
        variants.append(tally.result())
        shares.append(tally.counted.shares)
        for message, count in tally.causes.items():
            causes[message][info.label] = count
    errors = [Cause(text, sum(counts.values()), list(counts)) for text, counts in causes.items()]
    verdict = worst(variant.verdict for variant in variants)
    summary = Summary(
        run=run,
        verdict=verdict if run.state == "finished" else worst([verdict, "inconclusive"]),
        variants=variants,
        rankings=rank(variants, shares),
        averages=_averages(variants),
        errors=sorted(errors, key=lambda cause: -cause.tries),
        subject_cost=Spend(*store.spent(run.id, "subject")),
        judge_cost=Spend(*store.spent(run.id, "judge")),
    )
    store.keep_summary(run, KIND, dumps(summary))
    return summary


class _RateTally:
    """Cases by how many of their scored tries passed."""

    def __init__(self) -> None:
        self.outcomes = defaultdict[tuple[int, int], int](int)
        self.errors = 0

    def sample(self, estimate: Callable[[int, int], float], tries: int = 1) -> Counter[float]:
        """`estimate(passes, scored)` for each case with at least this many scored tries."""
        values = Counter[float]()
        for (passes, scored), cases in self.outcomes.items():
            if scored >= tries:
                values[estimate(passes, scored)] += cases
        return values

    def shares(self) -> Counter[float]:
        return self.sample(lambda passes, scored: passes / scored)

    def chances(self, k: int) -> tuple[float, float] | None:
        """That any of `k` tries passes, and that all do."""
        some = stats.mean(self.sample(lambda passes, n: 1 - stats.all_of(k, n - passes, n), k))
        every = stats.mean(self.sample(lambda passes, n: stats.all_of(k, passes, n), k))
        return None if some is None or every is None else (some, every)

    def average(self, name: str) -> Average:
        shares = self.shares()
        return Average(
            name=name,
            pass_rate=stats.mean(shares),
            cases=sum(self.outcomes.values()),
            scored_cases=shares.total(),
            errors=self.errors,
        )


class _CaseTally:
    """A variant's gating cases, or its skipped ones."""

    def __init__(self, info: VariantInfo, labels: ConfusionTally | None, *, ranked: bool) -> None:
        self._info, self._ranked, self.labels = info, ranked, labels
        self.verdicts = {"pass": 0, "fail": 0, "inconclusive": 0}
        self.statuses = {"pass": 0, "fail": 0, "error": 0, "ungraded": 0, None: 0}
        self.missing = 0
        self.rate = _RateTally()
        self.tags = defaultdict[str, _RateTally](_RateTally)
        self.scores = defaultdict[str, ScoreTally](ScoreTally)
        self.shares = Shares()

    @property
    def cases(self) -> CaseCounts:
        return CaseCounts(*self.verdicts.values())

    def add(self, entry: Entry) -> None:
        info, tries = self._info, entry.tries
        statuses = [attempt.status for attempt in tries]
        fair = tries
        passes = statuses.count("pass")
        scored = passes + statuses.count("fail")
        if scored and stops_early(info):
            fair = scored_tries(info, entry)
            passes, scored = sum(attempt.status == "pass" for attempt in fair), len(fair)
        self.verdicts[entry.verdict] += 1
        self.rate.outcomes[passes, scored] += 1
        if scored < info.rule.total:
            self.missing += missing_tries(info, entry)
        for attempt in tries:
            self.statuses[attempt.status] += 1
            weight = 1 / (scored or len(tries)) if fair is tries or attempt in fair else 0
            for score in attempt.scores:
                self.scores[score.name].add(score, weight)
        for tag in entry.case.tags:
            self.tags[tag].outcomes[passes, scored] += 1
            self.tags[tag].errors += statuses.count("error")
        if self._ranked:
            self.shares.add(entry.case, passes / scored if scored else None)
        if self.labels:
            self.labels.add(entry)


class _ReplyTally:
    """Time, tokens and money."""

    def __init__(self) -> None:
        self.milliseconds = defaultdict[float, int](int)
        self.count = self.usable = self.cached = 0
        self.usage: Usage | None = Usage(0, 0)
        self.worth: float | None = 0.0
        self.paid: float | None = 0.0

    def add(self, reply: Reply, cached: bool) -> None:
        self.count += 1
        self.usable += not reply.error
        self.cached += cached
        if reply.latency is not None:
            self.milliseconds[round(reply.latency * 1000)] += 1
        if self.usage:
            self.usage = reply.usage and self.usage + reply.usage
        if self.worth is not None:
            self.worth = None if reply.cost is None else self.worth + reply.cost
        if self.paid is not None and not cached:
            self.paid = None if reply.cost is None else self.paid + reply.cost

    def latency(self, share: float) -> float | None:
        found = stats.percentile(self.milliseconds, share)
        return found and found / 1000


class _VariantTally:
    def __init__(self, store: Store, info: VariantInfo, *, ranked: bool) -> None:
        self._info = info
        expectations = store.expectations(info, MAX_LABELS + 1)
        self._gating, self._skipped = (
            _CaseTally(info, ConfusionTally.of(expectations, info.n_cases), ranked=ranked)
            for _ in range(2)
        )
        self._replies = _ReplyTally()
        self._problems = defaultdict[tuple[bool, bool], list[int]](list)
        self.causes = Counter[str]()

    @property
    def counted(self) -> _CaseTally:
        """The cases that the variant's numbers describe."""
        return self._gating if self._gating.cases.total else self._skipped

    def add(self, entry: Entry) -> None:
        (self._skipped if entry.case.skip else self._gating).add(entry)
        for attempt in entry.tries:
            if attempt.reply:
                self._replies.add(attempt.reply, attempt.cached)
            if attempt.status == "error":
                cause = attempt.error or "No cause was recorded."
                fits = cause in self.causes or len(self.causes) < _MAX_CAUSES
                self.causes[cause if fits else _OTHER_CAUSES] += 1
        if entry.verdict != "pass" and entry.tries:
            positions = self._problems[seriousness(entry)]
            if len(positions) < FIRST_PROBLEMS:
                positions.append(entry.case.position)

    def _verdict(self) -> Verdict:
        if (cases := self._gating.cases).total:
            rule = Rule.at_least(self._info.min_pass_rate, cases.total)
            return rule.verdict(cases.passed, cases.failed)
        return "pass" if self._replies.usable and not self._skipped.missing else "inconclusive"

    def result(self) -> VariantSummary:
        info, counted, replies = self._info, self.counted, self._replies
        shares, statuses = counted.rate.shares(), counted.statuses
        most = info.rule.to_settle(0, 0) if stops_early(info) else info.rule.total
        ks = [*(k for k in _KS if k < most), most]
        chances = {k: found for k in ks if (found := counted.rate.chances(k))}
        flaky = sum(cases for share, cases in shares.items() if 0 < share < 1)
        problems = [at for kind in sorted(self._problems) for at in self._problems[kind]]
        return VariantSummary(
            info=info,
            verdict=self._verdict(),
            gating=counted is self._gating,
            cases=counted.cases,
            skipped_cases=self._skipped.cases,
            scored_cases=shares.total(),
            flaky_cases=None if stops_early(info) else flaky,
            tries=TryCounts(statuses["pass"], statuses["fail"], statuses["error"]),
            ungraded_tries=statuses["ungraded"],
            missing_tries=counted.missing,
            pass_rate=stats.mean(shares),
            interval=stats.mean_interval(shares),
            pass_at_k={k: round(some, 15) for k, (some, _) in chances.items()},
            pass_all_k={k: round(every, 15) for k, (_, every) in chances.items()},
            scores=score_summaries(counted.scores),
            tags=[counted.tags[tag].average(tag) for tag in sorted(counted.tags)],
            confusion=counted.labels.result() if counted.labels else None,
            latency_p50=replies.latency(0.5),
            latency_p95=replies.latency(0.95),
            usage=replies.usage,
            cost=replies.paid,
            cost_per_try=replies.worth and replies.worth / replies.count if replies.count else None,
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
