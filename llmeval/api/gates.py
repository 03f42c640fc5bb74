"""Checks the setting `gates` against the cases and metrics, before any call is paid for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from llmeval.core.errors import ConfigError, listed, shown, suggest
from llmeval.core.parse import inside
from llmeval.core.runs import VariantInfo
from llmeval.core.settings import Gate
from llmeval.core.types import Case
from llmeval.engine import Job

_MAX_SUGGESTIONS = 1_000


class GateMatcher:
    """Finds the gates that apply to each variant. A gate need not fit all, but must fit one."""

    def __init__(self) -> None:
        self._places: dict[str, tuple[Gate, str]] = {}
        self._matched = defaultdict[str, set[str | None]](set)
        """For each gate, the tags by which it matched a case; None for a gate without tags."""
        self._tags: set[str] = set()
        self._metrics: set[str] = set()

    def of(self, job: Job, cases: Iterable[Case]) -> list[Gate]:
        """The variant's gates that match one of these cases."""
        gates = job.settings.gates
        for index, gate in enumerate(gates):
            _check(gate, where := inside(job.variant.place("gates"), index))
            # `--failed` leaves out the cases that passed, which may be all of a gate's.
            if job.settings.failed_in is None and not job.variant.tests.skip:
                self._places.setdefault(repr(gate), (gate, where))
        if not gates or job.variant.tests.skip:
            return []
        only_skipped = all(case.skip for case in cases)
        found = set()
        for case in cases:
            if case.skip and not only_skipped:
                continue
            names = set(_metric_names(job, case))
            self._metrics |= names
            if len(self._tags) < _MAX_SUGGESTIONS:
                self._tags.update(case.tags)
            for index, gate in enumerate(gates):
                has_metric = gate.metric in names if gate.metric else not case.skip
                if has_metric and gate.covers(case):
                    found.add(index)
                    self._matched[repr(gate)].update([None], case.tags)
        return [gates[index] for index in sorted(found)]

    def refuse_unmatched(self) -> None:
        """Raise ConfigError for a gate, or a tag of one, that matched in no variant."""
        for key, (gate, where) in self._places.items():
            if gate.metric and gate.metric not in self._metrics:
                hint = suggest(gate.metric, sorted(self._metrics))
                raise ConfigError(f"{where}: no metric is named {shown(gate.metric)}. {hint}")
            matched = self._matched[key]
            lacking = [tag for tag in gate.tags if tag not in matched]
            if lacking or not matched:
                having = [f"the tag {shown(tag)}" for tag in lacking[:1]]
                having += [f"the metric {shown(gate.metric)}"] if gate.metric else []
                what = f"has {' and '.join(having)}" if having else "gates"
                others = sorted(self._tags.difference(lacking))
                hint = f" {suggest(lacking[0], others)}" if lacking and others else ""
                raise ConfigError(
                    f"{where}: no case of this run {what}, apart from any marked skip.{hint} "
                    'To run other cases without the gate, add "gates=[]".'
                )


def left_out(variants: Sequence[tuple[Job, VariantInfo]]) -> list[str]:
    """A notice for each gate that some variants have no case for."""
    labels = defaultdict[str, list[str]](list)
    for job, info in variants:
        for gate in job.settings.gates:
            if gate not in info.gates and not job.variant.tests.skip:
                labels[gate.label].append(info.name)
    return [
        f'The gate "{gate}" matches no case of {listed(names)}, so it is not checked there.'
        for gate, names in labels.items()
    ]


def _metric_names(job: Job, case: Case) -> Iterator[str]:
    for _, scorer, _ in job.grader.checks(job.bound(case)):
        yield from scorer.metrics
    if job.grader.structure:
        yield job.grader.structure.NAME


def _check(gate: Gate, where: str) -> None:
    bounds = [bound for bound in (gate.min_mean, gate.max_mean) if bound is not None]
    if not bounds and gate.min_pass_rate is None:
        raise ConfigError(
            f'{where} sets no bound. Add "min_pass_rate", or with "metric", "min_mean" or '
            '"max_mean".'
        )
    if bounds and gate.metric is None:
        raise ConfigError(f'{where} bounds a mean, so it needs "metric", the name of a metric.')
    if bounds != sorted(bounds):
        raise ConfigError(f'{where} can never hold: "min_mean" is above "max_mean". Swap them.')
