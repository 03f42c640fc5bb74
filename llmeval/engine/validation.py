"""Checks each case against its prompt and its metrics, before any call is paid for."""

from collections.abc import Iterable

from msgspec import UNSET

from llmeval.core import keys
from llmeval.core.errors import ConfigError, plural, suggest
from llmeval.core.parse import inside
from llmeval.core.types import ROW_COLUMNS, Case
from llmeval.engine.evidence import EvidenceCheck
from llmeval.engine.job import Job
from llmeval.metrics import Metric
from llmeval.models.applications.recorded import recorded_context


def validate(job: Job, cases: Iterable[Case], unselected: Iterable[Case]) -> None:
    """Raise ConfigError for the first case that could not be asked or scored.

    `unselected` are all of the test's cases, of which a selection may have left only some.
    """
    evidence = EvidenceCheck(job)
    shared, kind = job.grader.shared, job.subject.info.kind if job.subject else None
    reads_cases = bool(job.variables) or any(metric.runs_user_code for metric in shared)
    if job.service and not job.service.sends_messages:  # nothing else makes its requests differ
        reads_cases = bool(job.service.variables)
    elif job.service and not job.variant.prompt.messages:  # <<prompt>> is then a case's own
        reads_cases = True
    only_templates = kind == "chat" or bool(kind and job.service and not job.service.sends_all)
    varies_otherwise = job.user_variables or (job.tools and job.tools.takes_context)
    same_question = only_templates and not (reads_cases or varies_otherwise)
    enough = bool(job.grader.structure) or _can_decide(job, shared, skipped=False)
    _check_prompt_inputs(job)
    first: Case | None = None
    for own in cases:
        case = job.bound(own)
        if job.inputs and not job.inputs <= case.input.keys():
            missing = min(job.inputs - case.input.keys())
            raise ConfigError(
                f'{case.where} has no "{missing}", which {job.variant.place("inputs")} names. '
                + suggest(missing, case.input)
            )
        if job.user:
            job.user.validate(case)
        if job.subject:
            job.renderer.validate(case, needs_question=kind == "chat" and not job.user)
        if job.subject and job.service:
            messages = job.first_messages(case)
            has_turns = bool(job.user) or job.solver(case).requests[0] > 1
            job.service.check(job.visible(case), messages, has_turns=has_turns)
        if same_question and not (case.history or case.turns or case.metrics):
            _refuse_same_question(job, first := first or own, own)
        if kind == "recorded":
            _check_recorded(job, case)
        if case.metrics or case.turns or not enough:
            _check_metrics(job, case, evidence)
        else:
            graded = job.graded(case)
            for metric in shared:
                metric.validate(graded)
                evidence.add(metric, graded)
    evidence.refuse_unmatched_tools(unselected)


def _check_prompt_inputs(job: Job) -> None:
    if job.inputs is not None and (hidden := job.asked - job.inputs):
        in_service = job.service and min(hidden) in job.service.variables
        where = job.service.where if job.service and in_service else job.variant.prompt.where
        raise ConfigError(
            f"{where} uses <<{min(hidden)}>>, which "
            f"{job.variant.place('inputs')} keeps from the subject. Add it there, or take it out."
        )


def _refuse_same_question(job: Job, first: Case, other: Case) -> None:
    """Cases with different inputs, none of which the prompt uses, test one question."""
    names = [name for name in other.input if name not in ROW_COLUMNS]
    if names and keys.question_of(first.key) != keys.question_of(other.key):
        where = job.variant.prompt.where
        if job.service and not job.service.sends_messages:
            where = job.service.where
        raise ConfigError(
            f"{where} uses no variable of {other.where}, so every case "
            f'would ask the same. Write <<{names[0]}>> in it, in quotes if the text holds " #".'
        )


def _can_decide(job: Job, metrics: list[Metric], *, skipped: bool) -> bool:
    """Whether these metrics are enough. An experiment in Python may only want their values."""
    gating = [metric for metric in metrics if not metric.skip]
    free = job.variant.tests.from_python or skipped or not gating
    return bool(metrics) and (free or any(metric.decides for metric in gating))


def _check_metrics(job: Job, case: Case, evidence: EvidenceCheck) -> None:
    found: list[Metric] = []
    for _, scorer, view in job.checks(case):
        for metric in scorer.metrics.values():
            metric.validate(view)
            evidence.add(metric, view)
            found.append(metric)
    for index, turn in enumerate(case.turns[:-1]):
        if turn.expected is not UNSET and not turn.metrics:
            place = inside(inside(case.where, "turns"), index)
            raise ConfigError(f'{place} has "expected", but no "metrics" to check it with.')
    tests = job.variant.tests
    if job.grader.structure or _can_decide(job, found, skipped=case.skip):
        return
    if found:
        raise ConfigError(
            f'{case.where} has no metric that can pass or fail. Give "{found[0].name}" a '
            '"pass_at", or "skip: true" to only show its score.'
        )
    if not tests.from_python:
        raise ConfigError(
            f"{case.where} has no metric, so nothing would be checked. Add one, such as "
            f'"metrics: [exact_match]", to the case or to {tests.where.rstrip(":")}.'
        )


def _only_retrieval_is_graded(job: Job, case: Case) -> bool:
    """Whether a case has `context` on record, and no metric that reads a reply."""
    if recorded_context(case) is None or job.grader.structure:
        return False
    return all(metric.reads_steps for metric in job.grader.scorer(case).metrics.values())


def _check_recorded(job: Job, case: Case) -> None:
    if not (case.outputs or _only_retrieval_is_graded(job, case)):
        raise ConfigError(f'{case.where} has no "output" for the model "recorded" to replay.')
    if case.turns:
        raise ConfigError(f'{case.where}: "recorded" cannot play "turns". Use "history".')
    count = len(case.outputs) if case.outputs else 1
    if count < job.settings.n_tries:
        raise ConfigError(
            f"{case.where} has {plural(count, 'recorded reply')}, but other cases have "
            f'more. Add the rest, or set "n_tries" to {count}.'
        )
