"""Paired differences in all but the pass rate: in each metric, in cost and latency, and by tag."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal, NamedTuple, get_args

from msgspec.structs import replace

from llmeval.analysis.entries import ENOUGH_SCORED, matched_tries
from llmeval.analysis.measures import Measure, Scored, ScoreReader, direction, measured
from llmeval.core import stats
from llmeval.core.errors import plural
from llmeval.core.runs import VariantInfo
from llmeval.core.types import Data, Entry, Try

Outcome = Literal["better", "worse", "unclear"]
Kind = Literal["score", "pass_rate", "value", "cost", "latency"]

# Beyond this many different ones, as of latency, further differences keep three digits. That bounds
# the memory, and with so many cases it is far below the noise.
_MOST_DIFFERENCES = 10_000
# A share with no known direction takes no part of the false alarms, so noise must seldom reach it.
_FAR_BEYOND_NOISE = 0.001


class Change(Data, frozen=True, kw_only=True):
    """How a mean moved, on the cases that have it on both sides. `difference` is after - before."""

    name: str
    kind: Kind
    """A metric's `score`, a metric's or a tag's `pass_rate`, a `value` of which neither more nor
    less is known to be better, or a reply's `cost` in US dollars or `latency` in seconds."""
    cases: int
    before: float
    after: float
    difference: float
    interval: stats.Interval | None
    p_value: float
    higher_is_better: bool | None
    gating: bool
    """Whether a significant turn for the worse is a regression."""
    adjusted_p_value: float | None
    """Allows for the other tests. None if it is not tested by itself."""
    outcome: Outcome

    def decided(self, adjusted_p_value: float | None) -> "Change":
        """The change with its adjusted p-value, and the outcome that follows from that."""
        outcome: Outcome = "unclear"
        significant = adjusted_p_value is not None and adjusted_p_value < stats.ALPHA
        if significant and self.higher_is_better is not None:
            outcome = "better" if (self.difference > 0) == self.higher_is_better else "worse"
        return replace(self, adjusted_p_value=adjusted_p_value, outcome=outcome)


class Series:
    """One number for each case, on both sides."""

    def __init__(self) -> None:
        self.differences = Counter[float]()
        self.cases = self.moved = 0
        self._before = self._after = 0.0
        self._patterns = {1: 0, -1: 0}

    def add(self, index: int, before: float | None, after: float | None) -> None:
        """Count the case with this index, if both sides have a number for it."""
        if before is None or after is None:
            return
        # Equal sums differ in their last digits, by the order in which they were added.
        same = math.isclose(before, after, rel_tol=1e-9)
        difference = 0.0 if same else after - before
        if len(self.differences) >= _MOST_DIFFERENCES and difference not in self.differences:
            difference = float(f"{difference:.3g}")
        self.differences[difference] += 1
        self.cases += 1
        self._before += before
        self._after += after
        if not same:
            self.moved += 1
            for sign, so_far in self._patterns.items():
                self._patterns[sign] = hash((so_far, index, sign * (after - before) > 0))

    def pattern(self, sign: int = 1) -> int:
        """Equal for series in which the same cases rose and the same fell; with -1, reversed."""
        return self._patterns[sign]

    def change(
        self,
        name: str,
        kind: Kind,
        higher_is_better: bool | None,
        scale: tuple[float, float] | None = None,
    ) -> Change:
        """With a `scale`, the numbers are on 0..1, and are reported on that scale."""
        test = stats.paired(self.differences, bounded=scale is not None)
        low, high = scale or (0, 1)
        span = high - low
        return Change(
            name=name,
            kind=kind,
            cases=self.cases,
            before=stats.tidy(low + span * self._before / self.cases),
            after=stats.tidy(low + span * self._after / self.cases),
            difference=stats.tidy(span * (stats.mean(self.differences) or 0) if test.mean else 0),
            interval=test.interval and (span * test.interval[0], span * test.interval[1]),
            p_value=test.p_value,
            higher_is_better=higher_is_better,
            gating=False,
            adjusted_p_value=None,
            outcome="unclear",
        )


class _MetricTally:
    """One metric on both sides, by every measure. Which of them is its score shows at the end."""

    def __init__(self, *, may_gate: bool) -> None:
        self._series = {measure: Series() for measure in get_args(Measure)}
        self._directions: set[int] = set()
        self._scales: set[tuple[float, float] | None] = set()
        self._by_status = {"pass": [0.0, 0], "fail": [0.0, 0]}
        self._is_answer = self._negated = False
        self._may_be_share = True
        self._may_gate, self._gates = may_gate, False
        self.cases = self.errors = 0
        self.unscored = 0.0
        """The sum, over the cases, of the rise in the share of scores that are errors."""

    @property
    def gating(self) -> bool:
        return self._may_gate and self._gates

    def add(self, index: int, old: Scored, new: Scored) -> None:
        for measure, series in self._series.items():
            series.add(index, old.mean(measure), new.mean(measure))
        self._directions.add(direction(new.check))
        if new.check:
            self._is_answer |= new.check.kind == "number"
            self._negated |= new.check.negated
        self._gates |= not (old.scores[0].skip or new.scores[0].skip)
        self.cases += 1
        rise = _error_share(new) - _error_share(old)
        self.errors += rise > 0
        self.unscored += max(rise, 0)
        self._may_be_share &= bool(new.check and new.check.kind in ("python", "code"))
        for score in (*old.scores, *new.scores):
            if (value := measured(score, "normalized")) is not None:
                self._scales.add(score.scale)
            elif self._may_be_share and (value := measured(score, "value")) is not None:
                self._may_be_share = 0 <= value <= 1
            if value is not None and (totals := self._by_status.get(score.status)):
                totals[0] += value
                totals[1] += 1

    def changes(self, name: str) -> Iterator[tuple[Change, Series]]:
        """Its score, or else its share of passes and, beside that, its bare value."""
        normalized, value, passed = (self._series[measure] for measure in get_args(Measure))
        sign = next(iter(self._directions)) if len(self._directions) == 1 else 0
        if normalized.cases and normalized.cases >= passed.cases:
            [scale, *others] = self._scales
            own = scale if scale and not (others or self._negated) else (0, 1)
            rises = bool(sign) or not self._failures_score_higher()
            yield normalized.change(name, "score", rises, own), normalized
        elif sign and value.cases:
            yield value.change(name, "score", sign > 0), value
        else:
            if passed.cases:
                yield passed.change(name, "pass_rate", True, (0, 1)), passed
            if value.cases and not self._is_answer:
                label = f"{name} (value)" if passed.cases else name
                yield value.change(label, "value", None), value

    def suspect_share(self, name: str) -> Change | None:
        """A Python metric's bare value from 0 to 1, if it has moved what may be the wrong way."""
        for change, _ in self.changes(name) if self._may_be_share else ():
            is_clear = change.kind == "value" and change.p_value < _FAR_BEYOND_NOISE
            if is_clear and (change.difference > 0) == self._failures_score_higher():
                return change
        return None

    def _failures_score_higher(self) -> bool:
        """As for a measure of toxicity that has a range, and decides itself what passes."""
        (good, passes), (bad, fails) = self._by_status.values()
        return bool(passes and fails) and bad / fails > good / passes


def _error_share(scored: Scored) -> float:
    return sum(score.status == "error" for score in scored.scores) / len(scored.scores)


class MetricChanges(NamedTuple):
    """Each metric, then cost and latency, with the indexes of some that gate."""

    changes: list[Change]
    tested: list[int]
    """Each is a test of its own. One that moved on too few cases to be significant whatever their
    direction is none, so it takes no power from the others (Tarone's rule)."""
    in_step: list[int]
    """These rose and fell on the same cases as the pass rate, whose test is theirs too."""


class ChangesTally:
    """Adds up how each metric, tag, cost and latency moved on the cases of two variants."""

    def __init__(self, before: VariantInfo, after: VariantInfo) -> None:
        self._variants = before, after
        self._readers = ScoreReader(before), ScoreReader(after)
        self._index = 0
        self._metrics: dict[str, _MetricTally] = {}
        self._pass_rate = Series()
        self._usage = {"cost": Series(), "latency": Series()}
        self._tags = defaultdict[str, Series](Series)

    def add(self, old: Entry, new: Entry, shares: tuple[float | None, float | None]) -> None:
        index = self._index = self._index + 1
        self._pass_rate.add(index, *shares)
        for tag in new.case.tags:
            self._tags[tag].add(index, *shares)
        old, new = matched_tries(*self._variants, old, new)
        for name, series in self._usage.items():
            series.add(index, _mean_of(name, old.tries), _mean_of(name, new.tries))
        earlier = self._readers[0].read(old.case, old.tries)
        later = self._readers[1].read(new.case, new.tries)
        for first, second in _partners(earlier, later):
            self._metric(second.name, may_gate=True).add(index, first, second)
            criteria = first.criteria()
            for name, part in second.criteria().items():
                if name in criteria:
                    tally = self._metric(f"{second.name}.{name}", may_gate=False)
                    tally.add(index, criteria[name], part)

    def _metric(self, name: str, *, may_gate: bool) -> _MetricTally:
        if name not in self._metrics:
            self._metrics[name] = _MetricTally(may_gate=may_gate)
        return self._metrics[name]

    def metrics(self, *, gating: bool) -> MetricChanges:
        """Without `gating`, the cases are marked skip, so no metric gates."""
        found, tested, in_step = list[Change](), [], []
        for name, tally in self._metrics.items():
            for change, series in tally.changes(name):
                gates = gating and tally.gating and change.kind != "value"
                pattern = series.pattern(1 if change.higher_is_better else -1)
                if gates and series.moved and pattern == self._pass_rate.pattern():
                    in_step.append(len(found))
                elif gates and series.moved >= stats.fewest_cases():
                    tested.append(len(found))
                found.append(replace(change, gating=gates))
        kinds: tuple[Kind, ...] = "cost", "latency"
        found += [self._usage[k].change(k, k, False) for k in kinds if self._usage[k].cases]
        return MetricChanges(found, tested, in_step)

    def tags(self) -> list[Change]:
        """The pass rate of each tag's cases, allowing for the number of tags."""
        scored = sorted(tag for tag, series in self._tags.items() if series.cases)
        changes = [self._tags[tag].change(tag, "pass_rate", True, (0, 1)) for tag in scored]
        return among_themselves(changes)

    def doubts(self) -> Iterator[str]:
        """What may have gone wrong in a gating metric, although each case has its verdict."""
        for name, tally in self._metrics.items():
            if tally.gating and tally.cases - tally.unscored < ENOUGH_SCORED * tally.cases:
                cases = f"{tally.errors:,} of {plural(tally.cases, 'shared case')}"
                yield f'The metric "{name}" now ends in an error on {cases}.'
            elif tally.gating and (share := tally.suspect_share(name)):
                yield (
                    f'The metric "{name}" went from {share.before:.3g} to {share.after:.3g}, which '
                    'may be worse. Give it "pass_at", under "not" if lower is better.'
                )


def among_themselves(changes: Sequence[Change]) -> list[Change]:
    """Changes that do not gate, decided as one family of tests."""
    adjusted = stats.holm([change.p_value for change in changes])
    return [change.decided(p_value) for change, p_value in zip(changes, adjusted, strict=True)]


def _partners(
    earlier: dict[Hashable, Scored], later: dict[Hashable, Scored]
) -> Iterator[tuple[Scored, Scored]]:
    """Metrics that are written alike, whatever their names; of the rest, those of one name."""
    by_name = {scored.name: scored for key, scored in earlier.items() if key not in later}
    for key, scored in later.items():
        if partner := earlier.get(key) or by_name.get(scored.name):
            yield partner, scored


def _mean_of(field: str, tries: Sequence[Try]) -> float | None:
    """The mean cost or latency of a case's replies. A recorded reply has neither."""
    replies = [t.reply for t in tries if t.reply and t.reply.latency is not None]
    values = [getattr(reply, field) for reply in replies]
    return None if not values or None in values else float(sum(values) / len(values))
