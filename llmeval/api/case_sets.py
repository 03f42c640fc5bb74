"""Reads and chooses each variant's cases."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from llmeval import datasets, metrics
from llmeval.core.errors import ConfigError
from llmeval.core.jsontext import digest
from llmeval.core.parse import inside
from llmeval.core.types import Case
from llmeval.engine import Job
from llmeval.store import CaseSet, Store


class CaseSets:
    """Variants with the same cases share one set. `flat` lets inline cases be flat rows."""

    def __init__(self, root: Path, *, flat: bool) -> None:
        self._root, self._flat = root, flat
        self._sets: dict[Any, CaseSet] = {}
        self._chosen_from: dict[Any, set[CaseSet]] = defaultdict(set)

    def of(self, job: Job) -> CaseSet | None:
        """A variant's cases; None if a selection leaves it none."""
        settings, tests = job.settings, job.variant.tests
        files = settings.dataset, settings.columns, settings.sheet, settings.encoding
        asked = job.renderer.variables.names
        key = id(tests.references), digest((files, asked, job.variables, _skipping(job)))
        if key not in self._sets:
            self._sets[key] = CaseSet(self._read(job), asked=asked, live=not settings.dataset)
        if not (cases := self._sets[key]):
            raise ConfigError(f'{tests.where} has no cases. Add "references" or a "dataset".')
        if settings.cases or settings.tags:
            self._chosen_from[tuple(settings.cases), tuple(settings.tags)].add(cases)
        choice = settings.cases, settings.tags, settings.sample, settings.sample_seed
        if not any(choice[:3]) and settings.failed_in is None:
            return cases
        failed = job.variant.label if settings.failed_in is not None else None
        if (narrow := (key, digest((choice, settings.failed_in, failed)))) not in self._sets:
            chosen = datasets.select(
                self._failed(job, cases),
                names=settings.cases,
                tags=settings.tags,
                sample=settings.sample,
                seed=settings.sample_seed,
            )
            self._sets[narrow] = CaseSet(chosen, live=not settings.dataset)
        return self._sets[narrow] or None

    def _read(self, job: Job) -> Iterator[Case]:
        settings, tests, names = job.settings, job.variant.tests, job.variables
        cases = datasets.inline_cases(
            tests.references, tests.references_where, flat=self._flat, variables=names
        )
        if settings.dataset:
            rows = datasets.read_cases(
                self._root / os.path.expanduser(settings.dataset),
                settings.dataset,
                variables=names,
                columns=settings.columns,
                sheet=settings.sheet,
                encoding=settings.encoding,
            )
            cases = itertools.chain(cases, rows)
        skip_all, shared_gates, shared_any = _skipping(job)
        for case in cases:
            if not skip_all and shared_gates:
                yield case
                continue
            own = [*case.metrics, *(metric for turn in case.turns for metric in turn.metrics)]
            idle = all(metrics.is_skipped(spec, inside(case.where, "metrics")) for spec in own)
            yield replace(case, skip=True) if skip_all or (idle and (own or shared_any)) else case

    def _failed(self, job: Job, cases: Iterable[Case]) -> Iterable[Case]:
        """Those that did not pass under this variant, or if it is new, under this prompt."""
        if job.settings.failed_in is None:
            return cases
        with Store(self._root) as store:
            earlier = store.variants(store.run(job.settings.failed_in).id)
            same = [info for info in earlier if info.label == job.variant.label] or [
                info for info in earlier if info.prompt == job.variant.prompt.name
            ]
            keys = {
                entry.case.key
                for info in same
                for entry in store.entries(info, messages=False)
                if entry.verdict != "pass" and not entry.case.skip
            }
        return (case for case in cases if case.key in keys)

    def refuse_unmatched(self) -> None:
        """A name or tag need not match in every variant, but must in one."""
        for (names, tags), sets in self._chosen_from.items():
            datasets.refuse_unmatched(itertools.chain(*sets), names, tags)


def _skipping(job: Job) -> tuple[bool, bool, bool]:
    """Whether the test is skipped, whether any shared check gates, and whether there is one."""
    tests = job.variant.tests
    gates = not all(metrics.is_skipped(spec, tests.metrics_where) for spec in tests.metrics)
    return tests.skip, gates or bool(job.settings.structured_output), bool(tests.metrics)
