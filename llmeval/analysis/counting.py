"""Adds up cases and replies. Summaries and `Results.aggregate` both get their figures here."""

from collections import Counter, defaultdict
from collections.abc import Callable

from llmeval.analysis.confusion import ConfusionTally
from llmeval.analysis.entries import is_truncated, missing_tries, scored_tries, stops_early
from llmeval.analysis.ranking import Shares
from llmeval.analysis.scores import MetricsTally
from llmeval.analysis.summary import Average, CaseCounts
from llmeval.core import stats
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Entry, Try, Usage


class RateTally:
    """Cases by how many of their scored tries passed."""

    def __init__(self) -> None:
        self.by_passes = defaultdict[tuple[int, int], int](int)
        self.errors = 0

    def sample(self, estimate: Callable[[int, int], float], tries: int = 1) -> Counter[float]:
        """`estimate(passes, scored)` for each case with at least this many scored tries."""
        values = Counter[float]()
        for (passes, scored), cases in self.by_passes.items():
            if scored >= tries:
                values[estimate(passes, scored)] += cases
        return values

    def shares(self) -> Counter[float]:
        return self.sample(lambda passes, scored: passes / scored)

    def chances(self, k: int) -> tuple[float, float] | None:
        """The chance that any of `k` tries passes, and the chance that all do."""
        some = stats.mean(self.sample(lambda passes, n: 1 - stats.all_of(k, n - passes, n), k))
        every = stats.mean(self.sample(lambda passes, n: stats.all_of(k, passes, n), k))
        return None if some is None or every is None else (some, every)

    def average(self, name: str) -> Average:
        shares = self.shares()
        return Average(
            name=name,
            pass_rate=stats.mean(shares),
            cases=sum(self.by_passes.values()),
            scored_cases=shares.total(),
            errors=self.errors,
        )


class CaseTally:
    """Adds up a group's gating cases, or its skipped ones."""

    def __init__(self, labels: ConfusionTally | None, *, ranked: bool) -> None:
        self._ranked, self.labels = ranked, labels
        self.verdicts = {"pass": 0, "fail": 0, "inconclusive": 0}
        self.statuses = {"pass": 0, "fail": 0, "error": 0, "ungraded": 0, None: 0}
        self.missing = self._added = 0
        self.rate = RateTally()
        self.tags = defaultdict[str, RateTally](RateTally)
        self.scores = MetricsTally()
        self.shares = Shares()

    @property
    def cases(self) -> CaseCounts:
        return CaseCounts(*self.verdicts.values())

    def add(self, info: VariantInfo, entry: Entry) -> None:
        self._added += 1
        tries = entry.tries
        statuses = [attempt.status for attempt in tries]
        fair = tries
        passes = statuses.count("pass")
        scored = passes + statuses.count("fail")
        if scored and stops_early(info):
            fair = scored_tries(info, entry)
            passes, scored = sum(attempt.status == "pass" for attempt in fair), len(fair)
        self.verdicts[entry.verdict] += 1
        self.rate.by_passes[passes, scored] += 1
        if scored < info.rule.total:
            self.missing += missing_tries(info, entry)
        if scored:
            self.scores.note_case(info, entry.case)
        for attempt in tries:
            self.statuses[attempt.status] += 1
            case = self._added if fair is tries or attempt in fair else None
            for score in attempt.scores:
                self.scores.tallies[score.name].add(score, case, entry.case)
        for tag in entry.case.tags:
            self.tags[tag].by_passes[passes, scored] += 1
            self.tags[tag].errors += statuses.count("error")
        if self._ranked:
            self.shares.add(entry.case, passes / scored if scored else None)
        if self.labels:
            self.labels.add(entry)


class ReplyTally:
    """Adds up the latency, tokens and cost of replies."""

    def __init__(self) -> None:
        self.milliseconds = defaultdict[float, int](int)
        self.count = self.usable = self.cached = self.truncated = 0
        self._seconds = 0.0
        self.usage: Usage | None = Usage(0, 0)
        self.full_cost: float | None = 0.0
        self.paid: float | None = 0.0

    def add(self, attempt: Try) -> None:
        if not (reply := attempt.reply):
            return
        cached = attempt.cached
        self.truncated += is_truncated(attempt)
        self.count += 1
        self.usable += not reply.error
        self.cached += cached
        if reply.latency is not None:
            self.milliseconds[round(reply.latency * 1000)] += 1
            self._seconds += reply.latency
        if self.usage:
            self.usage = reply.usage and self.usage + reply.usage
        if self.full_cost is not None:
            self.full_cost = None if reply.cost is None else self.full_cost + reply.cost
        if self.paid is not None and not cached:
            self.paid = None if reply.cost is None else self.paid + reply.cost

    @property
    def cost_per_try(self) -> float | None:
        """What a reply costs on average, cached or not."""
        return self.full_cost / self.count if self.count and self.full_cost is not None else None

    @property
    def mean_latency(self) -> float | None:
        timed = sum(self.milliseconds.values())
        return self._seconds / timed if timed else None

    def latency(self, share: float) -> float | None:
        found = stats.percentile(self.milliseconds, share)
        return found and found / 1000


class Tally:
    """Adds up any group of entries, from one variant or from several."""

    def __init__(
        self, labels: Callable[[], ConfusionTally | None] = lambda: None, *, ranked: bool = False
    ) -> None:
        self.gating, self.skipped = (CaseTally(labels(), ranked=ranked) for _ in range(2))
        self.replies = ReplyTally()

    @property
    def counted(self) -> CaseTally:
        """The cases that the group's numbers describe: skipped ones only if it has no others."""
        return self.gating if self.gating.cases.total else self.skipped

    def add(self, info: VariantInfo, entry: Entry) -> None:
        (self.skipped if entry.case.skip else self.gating).add(info, entry)
        for attempt in entry.tries:
            self.replies.add(attempt)
