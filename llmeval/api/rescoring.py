"""Prepares a run that grades stored replies again: those of a run, or those of a baseline file."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from llmeval.analysis.case_pairing import paired_entries
from llmeval.analysis.pairing import baseline_file
from llmeval.api.execution import Prepared, stored_problem
from llmeval.api.overrides import merged, names_removed_file
from llmeval.api.planning import Plan
from llmeval.core.errors import ConfigError
from llmeval.core.events import Progress
from llmeval.core.jsontext import dumps
from llmeval.core.runs import SUBJECT, RunInfo, VariantInfo
from llmeval.core.settings import token_limit_in
from llmeval.core.types import Case, Entry, Try
from llmeval.core.variants import Variant
from llmeval.engine.case_runner import Stored
from llmeval.engine.job import GradingJob
from llmeval.store import Store
from llmeval.store.baseline import Baseline
from llmeval.store.batches import refuse_uncollected
from llmeval.store.reuse import entry_finder
from llmeval.store.writer import RunStart

_GRADING_SETTINGS = "rule", "min_pass_rate", "gates", "judge_model", "structured_output", "inputs"
_ABOUT_THE_REPLIES = (
    *("model", "params", "params_name", "template", "overrides", "identity", "application"),
    "tools",
)

Finder = Callable[[str, str], Entry | None]
"""Gives the stored entry for a variant's label and a case's key."""


class _Source(NamedTuple):
    """A stored run or a baseline file."""

    run: RunInfo
    variants: dict[str, VariantInfo]
    find: Finder
    cases: Callable[[VariantInfo], Iterator[Case]]


def prepare_rescore(source: int | str | None, overrides: Sequence[str], root: Path) -> Prepared:
    """Today's metrics, rule and expectations, for the variants of `source` as they were."""
    from llmeval.config.compose import Project
    from llmeval.config.overrides import without_secrets
    from llmeval.config.sweep import load_variants

    file = baseline_file(source, root) if isinstance(source, str) else None
    stored = _from_baseline(file) if file else _from_store(source, root)
    run, before = stored.run, stored.variants
    if run.origin == "experiment":
        raise ConfigError(f"Run {run.id} came from Python, not from this project's files.")
    if run.origin == "optimize":
        raise ConfigError(f"Run {run.id} is an optimization, so it has no verdict. Name a run.")
    if run.origin == "race" and not file:
        raise ConfigError(
            f'Run {run.id} is a race. "llmeval race --resume {run.id}" grades its replies by '
            "today's metrics, and asks for more only if it needs them."
        )
    notices = [f"These are the replies of {file.name}, graded again."] if file else []
    if run.imported and not file:
        notices.append(f"These replies were imported from {run.imported}, and not made here.")
    project, variants = Project(root), []
    for info in before.values():
        if file and any(names_removed_file(root, text) for text in info.overrides):
            notices.append(f'"{info.name}" is left out, as its file is gone.')
            continue
        found = load_variants(project, merged(info.overrides, overrides), configured=False)
        if len(found) > 1:
            raise ConfigError("A rescore cannot sweep. Give each override one value.")
        variants.append(_as_stored(found[0], info))
    if not variants:
        raise ConfigError(f"None of the prompts of {source} is left. Export a new baseline.")
    plan = Plan(variants, root, GradingJob)
    find = _todays_finder(stored, plan)
    if file:  # a baseline is there to be exported again, so a new case is no gap in it
        plan = plan.narrowed(lambda info, case: find(info.label, case.key) is not None)
        if not plan.items:
            raise ConfigError(f"None of the cases of {source} is left. Export a new baseline.")
    plan = plan.described(lambda new: _regraded(before[new.label], new))
    start = RunStart(
        origin="rescore",
        source=None if file else run.id,
        overrides=[*map(without_secrets, merged(run.overrides, overrides))],
        name=run.name,
        revision=run.revision,
    )
    return Prepared(plan, start, notices, lambda entry: _replayed(entry, find))


def _from_store(name: int | str | None, root: Path) -> _Source:
    store = Store(root)
    run = store.run(name)
    refuse_uncollected(store, run.id)
    variants = {info.label: info for info in store.variants(run.id)}
    return _Source(run, variants, entry_finder(store, variants), store.cases)


def _from_baseline(path: Path) -> _Source:
    baseline = Baseline(path)
    entries = {
        (info.label, entry.case.key): entry
        for info in baseline.variants
        for entry in baseline.entries(info)
    }
    variants = {info.label: info for info in baseline.variants}
    return _Source(
        baseline.run,
        variants,
        lambda label, key: entries.get((label, key)),
        lambda info: (entry.case for entry in baseline.entries(info)),
    )


def _todays_finder(stored: _Source, plan: Plan) -> Finder:
    """Finds entries by the keys of today's cases, which a new column or `inputs` may change."""
    old_keys: dict[str, dict[str, str]] = {}
    for _, info, cases in plan.items:
        before = stored.variants[info.label]
        if {case.key for case in cases} - {case.key for case in stored.cases(before)}:
            old_keys[info.label] = _former_keys(list(stored.cases(before)), list(cases))
    return lambda label, key: stored.find(label, old_keys.get(label, {}).get(key, key))


def _former_keys(before: Sequence[Case], today: Sequence[Case]) -> dict[str, str]:
    """For each of today's keys, that of the case which `compare` pairs it with.

    A case that this leaves over may have another expectation too, as a rescore is there for that.
    """
    taken = {case.key for case in before} & {case.key for case in today}
    former = {key: key for key in taken}
    for view in (lambda case: case), _without_expectations:
        sides = ((Entry(view(case), [], [], "inconclusive") for case in s) for s in (before, today))
        for old, new in paired_entries(*sides):
            if old and new and new.case.key not in former and old.case.key not in taken:
                former[new.case.key] = old.case.key
                taken.add(old.case.key)
    return former


def _without_expectations(case: Case) -> Case:
    turns = tuple(replace(turn, expected=UNSET) for turn in case.turns)
    return replace(case, expected=UNSET, turns=turns)


def _as_stored(variant: Variant, info: VariantInfo) -> Variant:
    settings = replace(variant.settings, n_tries=info.rule.total, early_stop=info.early_stop)
    # A conversation is judged by the goal that its user had.
    settings = replace(settings, user=info.settings.get("user"))
    return replace(variant, label=info.label, settings=settings)


def _regraded(old: VariantInfo, new: VariantInfo) -> VariantInfo:
    """The variant that gave the replies, with today's way of grading them."""
    settings = {key: value for key, value in old.settings.items() if key not in _GRADING_SETTINGS}
    settings |= {key: value for key, value in new.settings.items() if key in _GRADING_SETTINGS}
    files = new.files | {reader: old.files[reader] for reader in old.files.keys() & {SUBJECT}}
    kept = {name: getattr(old, name) for name in _ABOUT_THE_REPLIES}
    return replace(new, settings=settings, files=files, **kept)


def _replayed(entry: Progress, find: Finder) -> Stored:
    """An entry's stored replies, without their scores."""
    info = entry.variant
    if (old := find(info.label, entry.case.key)) is None:
        return Stored([])
    own_limit = bool(
        info.application
        or "max_tokens" in info.params
        or token_limit_in(info.params.get("extra", {}))
    )
    tries = []
    for attempt in old.tries:
        reply, error = attempt.reply, None if attempt.reply else attempt.error
        if reply and reply.redacted:
            reply, error = None, "the reply held a secret, so it was not stored whole"
        elif info.model == "recorded" and _on_record(old.case, attempt) != _on_record(
            entry.case, attempt
        ):
            continue  # another row's, which asked the same
        elif reply and not reply.error:
            reply = replace(reply, error=stored_problem(reply, own_limit=own_limit))
        tries.append(Try(attempt.number, reply=reply, error=error, cached=True))
    return Stored(tries, old.messages)


def _on_record(case: Case, attempt: Try) -> str:
    output = (case.outputs or ())[attempt.number - 1 : attempt.number]
    return dumps((output, case.steps, case.context, case.unreported))
