"""Reads and chooses each variant's cases."""

import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from llmeval import datasets, metrics
from llmeval.analysis.checks import own_metrics
from llmeval.api.passed import Passed, content_hash
from llmeval.core.errors import ConfigError, plural
from llmeval.core.jsontext import digest
from llmeval.core.parse import inside
from llmeval.core.settings import Settings
from llmeval.core.types import Case
from llmeval.engine import Job
from llmeval.store.caseset import CaseSet, InlineCaseSet, case_keyer


class CaseSets:
    """Reads each variant's cases. Variants that have the same cases share one `CaseSet`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._sets: dict[Any, CaseSet] = {}
        self._chosen_from: dict[Any, set[CaseSet]] = defaultdict(set)
        self._whole: dict[CaseSet, CaseSet] = {}
        self._inline_metrics: dict[int, list[Any]] = {}
        self.file_notices: set[str] = set()
        """Which encodings were guessed, and which rows were not cases."""
        self.notices: list[str] = []
        """Which cases were left out without the user naming them."""
        self._passes = functools.cache(lambda run: Passed(root, run))

    def of(self, job: Job) -> CaseSet | None:
        """A variant's cases; None if a selection leaves it none."""
        cases = self._selected(job)
        if not (cases and job.settings.exclude_examples):
            return cases
        if (key := (cases, job.variant.prompt, digest(job.settings.vars))) not in self._sets:
            kept = {case.position for case in cases if not job.renderer.shows(job.bound(case))}
            self._sets[key] = cases.subset(kept)
            self._whole[self._sets[key]] = self.unselected(cases)
            if count := len(cases) - len(kept):
                self.notices.append(
                    f"Not run, as {job.variant.prompt.name} shows the answers in its examples: "
                    f'{plural(count, "case")}. "exclude_examples=false" runs every case.'
                )
        return self._sets[key] or None

    def _selected(self, job: Job) -> CaseSet | None:
        settings, tests = job.settings, job.variant.tests
        files = settings.dataset, settings.columns, _layout(settings)
        asked = job.asked | job.user_variables
        inputs = None if settings.inputs is None else {*settings.inputs, *job.user_variables}
        asking = asked, inputs, job.renderer.ends_with_user, _reads_case(job), bool(job.user)
        key = id(tests.references), digest((files, asking, job.variables, _skipping(job)))
        if key not in self._sets:
            kind = CaseSet if settings.dataset else InlineCaseSet
            self._sets[key] = kind(self._read(job), case_keyer(asked, inputs))
        if not (cases := self._sets[key]):
            raise ConfigError(f'{tests.where} has no cases. Add "references" or a "dataset".')
        if settings.cases or settings.tags:
            self._chosen_from[tuple(settings.cases), tuple(settings.tags)].add(cases)
        choice = settings.cases, settings.tags, settings.sample, settings.sample_seed
        is_selected = settings.cases or settings.tags or settings.sample
        if not is_selected and settings.failed_in is None:
            return cases
        passed = self._passed_before(job)
        sample_first = self._was_sampled_alike(job)
        if (narrow := (key, digest(choice), passed, sample_first)) not in self._sets:
            select = functools.partial(
                datasets.select,
                names=settings.cases,
                tags=settings.tags,
                sample=settings.sample,
                seed=settings.sample_seed,
            )
            if sample_first:
                chosen = _not_passed(select(cases), passed)
            else:
                chosen = select(_not_passed(cases, passed))
            self._sets[narrow] = type(cases)(chosen)
            self._whole[self._sets[narrow]] = cases
        return self._sets[narrow] or None

    def unselected(self, cases: CaseSet) -> CaseSet:
        """All of the cases from which `of` chose these."""
        return self._whole.get(cases, cases)

    def inline_metrics(self, job: Job) -> list[Any]:
        """The metrics that a variant's inline cases and their turns have. Call `of` first."""
        return self._inline_metrics[id(job.variant.tests.references)]

    def _inline(self, job: Job) -> Iterator[Case]:
        tests = job.variant.tests
        specs = self._inline_metrics[id(tests.references)] = []
        for case in datasets.inline_cases(
            tests.references,
            tests.references_where,
            flat=tests.from_python,
            variables=job.variables,
        ):
            if case.metrics or case.turns:
                specs += (spec for _, spec in own_metrics(case))
            yield case

    def _read(self, job: Job) -> Iterator[Case]:
        settings, names, cases = job.settings, job.variables, self._inline(job)
        if settings.dataset:
            rows = datasets.read_cases(
                self._root / os.path.expanduser(settings.dataset),
                settings.dataset,
                variables=names,
                columns=settings.columns,
                notify=self.file_notices.add,
                **_layout(settings),
            )
            cases = itertools.chain(cases, rows)
        reads_case = _reads_case(job)
        if not job.user:  # who would answer the assistant's last message
            cases = (job.renderer.without_answer(case, reads_case=reads_case) for case in cases)
        skip_all, shared_gates, shared_any = _skipping(job)
        for case in cases:
            if not skip_all and shared_gates:
                yield case
                continue
            own = [spec for _, spec in own_metrics(case)]
            gates = not all(metrics.is_skipped(spec, inside(case.where, "metrics")) for spec in own)
            has_only_skipped_metrics = (own or shared_any) and not gates
            yield replace(case, skip=True) if skip_all or has_only_skipped_metrics else case

    def _passed_before(self, job: Job) -> frozenset[str] | None:
        """What `failed_in` leaves out; None if it is not set."""
        if (run := job.settings.failed_in) is None:
            return None
        return self._passes(run).under(job.variant.label, job.variant.prompt.name)

    def _was_sampled_alike(self, job: Job) -> bool:
        """Whether the run that `failed_in` names used the same `sample` and seed.

        If so, the failures of that sample are repeated. If not, a sample of the failures is drawn.
        """
        settings = job.settings
        sample = job.variant.prompt.name, settings.sample, settings.sample_seed
        run = settings.failed_in
        return run is not None and sample in self._passes(run).first_samples

    def refuse_unmatched(self) -> None:
        """Raise ConfigError for a name in `cases`, or a tag, that matches in no variant."""
        for (names, tags), sets in self._chosen_from.items():
            datasets.refuse_unmatched(itertools.chain(*sets), names, tags)


def _layout(settings: Settings) -> dict[str, Any]:
    return {
        key: getattr(settings, key) for key in ("rows", "header", "keep_rows", "sheet", "encoding")
    }


def _not_passed(cases: Iterable[Case], passed: frozenset[str] | None) -> Iterable[Case]:
    """The gating cases that are not known to have passed; without `passed`, every case."""
    if passed is None:
        return cases
    return (case for case in cases if not case.skip and content_hash(case) not in passed)


def _reads_case(job: Job) -> bool:
    """Whether the subject is an application or a record. A job that only rescores has none."""
    if job.subject:
        return job.subject.info.kind != "chat"
    return job.grader.has_application()


def _skipping(job: Job) -> tuple[bool, bool, bool]:
    """Whether the test is skipped, whether any shared check gates, and whether there is one."""
    tests = job.variant.tests
    gates = not all(metrics.is_skipped(spec, tests.metrics_where) for spec in tests.metrics)
    return tests.skip, gates or bool(job.settings.structured_output), bool(tests.metrics)
