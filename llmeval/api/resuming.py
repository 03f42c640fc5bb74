"""Decides how a run goes on: in its own place if it is unfinished and unchanged, else as a new run.

A verdict is history. So a run that has finished, or whose cases, checks or rule have been edited,
is never written to again. A new run continues it, and takes over the replies that still apply.
"""

import itertools
from collections.abc import Sequence

from msgspec.structs import replace

from llmeval import usercode
from llmeval.api.execution import Prepared
from llmeval.api.planning import Plan, Planned
from llmeval.api.results import Results
from llmeval.core import reads
from llmeval.core.errors import ConfigError, plural
from llmeval.core.runs import SUBJECT, Origin, RunInfo, VariantInfo
from llmeval.core.types import Case
from llmeval.store import Store
from llmeval.store.batches import StoredBatches
from llmeval.store.caseset import storable
from llmeval.store.database import stored

_DECISIVE = (
    *("label", "identity", "n_cases", "metrics", "rule", "rule_name", "python_rule"),
    *("min_pass_rate", "early_stop"),
)


def run_to_resume(store: Store, name: int | str | None, origin: Origin = "run") -> RunInfo:
    """The run with this id, or the latest. If another has continued it, that one."""
    run = store.run(name)
    for later in store.runs():
        if later.continues == run.id:
            run = later
    if run.imported:
        raise ConfigError(f"Run {run.id} was imported, so it cannot be resumed. Start a new run.")
    if run.origin == "race" and origin != "race":
        raise ConfigError(
            f'Run {run.id} is a race. Go on with "llmeval race --resume {run.id}". To run every '
            'case, start a new run with "cache=true", which reuses the race\'s replies.'
        )
    if origin == "race" and run.origin != "race":
        raise ConfigError(f'Run {run.id} is not a race. "llmeval runs" shows which are.')
    if run.origin != origin:
        raise ConfigError(
            f"Run {run.id} is {'an' if run.origin[0] in 'eo' else 'a'} {run.origin} run. "
            'Start it again instead, or name another run, as in "llmeval run --resume 3".'
        )
    if run.state == "running":
        raise ConfigError(f"Run {run.id} is still running. Wait for it, or stop it first.")
    return run


def resumption(store: Store, run: RunInfo, fresh: Prepared) -> Prepared:
    """How today's plan goes on from a run. Raises ConfigError if it is another experiment."""
    before, plan = store.variants(run.id), fresh.plan
    _refuse_other_subject(store, run, before, plan)
    stale = {
        reader
        for info in before
        for reader, files in info.files.items()
        if reader != SUBJECT and usercode.changed_reads(plan.root, files)
    }
    read = {info.identity: info.files for info in before}

    def with_files(info: VariantInfo) -> VariantInfo:
        """The replies and scores that it takes over rest on the files that were read for them."""
        kept = read.get(info.identity, {}).items()
        return replace(info, files={k: v for k, v in kept if k not in stale})

    plan = plan.described(with_files)
    same = not stale and len(before) == len(plan.items)
    same = same and all(map(_is_unchanged, itertools.repeat(store), before, plan.items))
    if same and run.state != "finished":
        return fresh._replace(plan=plan, start=replace(fresh.start, reopens=run.id))
    notice = f"This run continues run {run.id}, which keeps its own verdict."
    if gone := _cases_gone(store, before, plan):
        notice += f" Edited or removed since then: {plural(gone, 'case')}."
    start = replace(fresh.start, source=run.id, name=run.name)
    return Prepared(plan, start, [*fresh.notices, notice], stale_metrics=stale)


def nothing_to_resume(prepared: Prepared) -> Results | None:
    """The run that this would continue, if that has finished and would come out just the same."""
    if prepared.start.source is None or prepared.stale_metrics:
        return None
    store = Store(prepared.plan.root)
    run = store.run(prepared.start.source)
    return Results(store, run.id) if _is_complete(store, run, prepared.plan) else None


def _is_complete(store: Store, run: RunInfo, plan: Plan) -> bool:
    before, items = store.variants(run.id), plan.items
    if run.state != "finished" or len(before) != len(items):
        return False
    for info, item in zip(before, items, strict=True):
        if not _is_unchanged(store, info, item):
            return False
        for entry, case in zip(store.entries(info, messages=False), item.cases, strict=True):
            hashes = store.hashes(info, case.position)
            if not hashes or hashes[1] != item.job.grader.key(item.job.bound(case)):
                return False
            scores = (score for attempt in entry.tries for score in attempt.scores)
            statuses = [*(t.status for t in entry.tries), *(score.status for score in scores)]
            if entry.verdict == "inconclusive" or "error" in statuses:
                return False
    return True


def _refuse_other_subject(
    store: Store, run: RunInfo, before: Sequence[VariantInfo], plan: Plan
) -> None:
    """Old and new replies must not be mixed, nor all of them be paid for again unawares."""
    todays = {item.info.identity for item in plan.items}
    in_jobs = StoredBatches(store, run.id).labels()
    for info in before:
        edited = usercode.changed_reads(plan.root, info.files.get(SUBJECT, {}))
        if info.identity in todays and not edited:
            continue
        tries = (t for entry in store.entries(info, messages=False) for t in entry.tries)
        has_replies = any(attempt.reply and not attempt.reply.error for attempt in tries)
        has_results = info.tools and store.has_tool_results(run.id, info.label)
        if has_replies or has_results or info.label in in_jobs:
            what = (
                "the prompt, model, application, tools, user, parameters or choice of cases of "
                f'"{info.name}"'
            )
            change = f"{what} have changed"
            if edited:
                reader = "a tool" if info.tools else "the application"
                thing = reads.described(edited[0]).replace("The", "the", 1)
                change = f'{thing}, which {reader} of "{info.name}" read, has changed'
            other_way = 'grade its replies again with "llmeval rescore"'
            if run.origin == "race":
                other_way = 'a new race with "cache=true" to reuse the replies that still apply'
            if info.label in in_jobs:
                other_way = "undo the change to collect its batch jobs"
            raise ConfigError(
                f"Run {run.id} cannot be resumed: {change}. Start a new run, or {other_way}."
            )


def _is_unchanged(store: Store, old: VariantInfo, item: Planned) -> bool:
    """Whether a variant has the same subject, cases, checks and rule as it was stored with."""
    job, new = item.job, item.info
    if any(stored(getattr(old, name)) != stored(getattr(new, name)) for name in _DECISIVE):
        return False
    if old.gates != new.gates:  # not as JSON, since a bound of 1 is read back as 1.0
        return False
    if old.sources and old.sources != new.sources:
        return False
    for entry, case in zip(store.entries(old, messages=False), item.cases, strict=True):
        if _content(entry.case) != _content(case):
            return False
        if hashes := store.hashes(old, case.position):
            bound = job.bound(case)
            if hashes[0] != job.request_key(bound, job.renderer.render(bound), job.solver(bound)):
                return False
    return True


def _content(case: Case) -> str:
    return stored(replace(storable(case), where=""))


def _cases_gone(store: Store, before: Sequence[VariantInfo], plan: Plan) -> int:
    todays = {case.key for cases in {item.cases for item in plan.items} for case in cases}
    old = {entry.case.key for info in before for entry in store.entries(info, messages=False)}
    return len(old - todays)
