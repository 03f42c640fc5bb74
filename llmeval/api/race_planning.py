"""Checks that a sweep can be raced, and finds the race that is to go on."""

import math
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from llmeval.analysis.entries import identity
from llmeval.api import resuming
from llmeval.api.execution import Prepared
from llmeval.api.overrides import merged
from llmeval.api.planning import Plan
from llmeval.api.projects import Folder, prepare_run
from llmeval.core.errors import ConfigError, plural, shown
from llmeval.core.jsontext import digest
from llmeval.store import CaseSet, Store

WITHIN = 1.0  # percentage points


def prepare_race(
    overrides: Sequence[str], path: Folder, within: float | None, resume: int | str | None
) -> Prepared:
    """Compose and check a race. With `resume`, it starts from that race's overrides and margin."""
    is_number = isinstance(within, int | float) and math.isfinite(within)
    if within is not None and not (is_number and 0 <= within < 100):
        raise ConfigError(
            f'"within" is {shown(within)}, but must be percentage points, from 0 to under 100.'
        )
    texts = [overrides] if isinstance(overrides, str) else overrides
    if resume is None:
        return _as_race(prepare_run(texts, path), within)
    with Store(Path(path).resolve()) as store:
        races = [run.id for run in store.runs() if run.origin == "race" and not run.imported]
        if not races:
            raise ConfigError('There is no race to resume. Start one with "llmeval race".')
        run = resuming.run_to_resume(store, races[-1] if resume == "latest" else resume, "race")
        if within is None:
            within = store.variants(run.id)[0].race_within
        fresh = _as_race(prepare_run(merged(run.overrides, texts), path), within)
        return resuming.resumption(store, run, fresh)


def _as_race(prepared: Prepared, within: float | None) -> Prepared:
    plan, notices = prepared.plan, list(prepared.notices)
    if len(plan.items) < 2:
        raise ConfigError(
            f'A race needs two or more variants, and there is only "{plan.items[0].info.label}". '
            'Sweep a setting, as in "llmeval race model=a,b" or "llmeval race prompts=a,b".'
        )
    plan = _without_examples(plan, notices)
    skips = {case.skip for cases in {item.cases for item in plan.items} for case in cases}
    _refuse_different_cases(plan, with_skipped=all(skips))
    if len(skips) > 1:  # they count in no pass rate
        plan = plan.narrowed(lambda info, case: not case.skip)
    if len({digest((item.info.metrics, item.info.sources)) for item in plan.items}) > 1:
        notices.append("The variants have different checks, so one may win by an easier test.")
    points = WITHIN if within is None else float(within)
    plan = plan.described(lambda info: replace(info, race_within=points))
    start = replace(prepared.start, origin="race")
    return prepared._replace(plan=plan, start=start, notices=notices)


def _without_examples(plan: Plan, notices: list[str]) -> Plan:
    """A case that one prompt leaves out, since it shows the answer, is left out of them all."""
    jobs = {
        (job.variant.prompt, digest(job.settings.vars)): job
        for job in plan.jobs
        if job.settings.exclude_examples
    }
    case_sets = {item.cases for item in plan.items}
    examples = {
        case.key
        for job in jobs.values()
        for cases in case_sets
        for case in cases
        if job.renderer.shows(job.bound(case))
    }
    if not examples:
        return plan
    narrowed = plan.narrowed(lambda info, case: case.key not in examples)
    if len(narrowed.items) < len(plan.items):  # the cases differ by more than the examples
        return plan
    notices.append("No variant is raced on a case that a prompt shows as an example.")
    return narrowed


def _refuse_different_cases(plan: Plan, *, with_skipped: bool) -> None:
    def counted(cases: CaseSet) -> set[tuple[str, str]]:
        return {identity(case) for case in cases if with_skipped or not case.skip}

    first = plan.items[0]
    others = {item.cases: item.info.label for item in plan.items if item.cases is not first.cases}
    wanted = counted(first.cases) if others else set()
    for cases, label in others.items():
        if (found := counted(cases)) != wanted:
            raise ConfigError(
                f'A race needs the same cases for every variant, but "{first.info.label}" has '
                f'{plural(len(wanted), "case")} and "{label}" has {len(found):,}, with '
                f"{len(wanted & found):,} in common. Choose prompts that share their cases, as in "
                '"prompts=a,b", or give them one "dataset".'
            )
