"""Refuses, before any call, what `batch` cannot do."""

from collections.abc import Iterable, Sequence

from llmeval.core.errors import ConfigError
from llmeval.core.types import Case
from llmeval.engine.job import Job
from llmeval.metrics import Metric

_INSTEAD = 'Leave out "batch".'


def is_batched(jobs: Sequence[Job]) -> bool:
    """Whether a run with these validated jobs uses batch jobs. Raises ConfigError if it cannot."""
    if not any(job.settings.batch for job in jobs):
        return False
    where = next(job for job in jobs if job.settings.batch).variant.place("batch")
    if not all(job.settings.batch for job in jobs):
        raise ConfigError(f'{where}: "batch" covers the whole run. Give it one value.')
    models = [model for job in jobs for model in job.called]
    for model in models:
        info = model.info
        is_called_directly = info.embeds or info.name.startswith("local/")
        if info.kind == "chat" and not (info.takes_batches or is_called_directly):
            raise ConfigError(
                f"{where}: {info.name} cannot be batched. Only the models of OpenAI, Anthropic and "
                f'the Gemini API can, without "extra" or a provider\'s own tools. {_INSTEAD}'
            )
    if not any(model.info.takes_batches for model in models):
        raise ConfigError(
            f"{where}: nothing in this run can be batched, since it has no subject or judge of "
            f"OpenAI, Anthropic or the Gemini API. {_INSTEAD}"
        )
    return True


def validate_for_batch(job: Job, cases: Iterable[Case]) -> None:
    """Raise ConfigError for a try or a metric that needs its replies at once."""
    where = job.variant.place("batch")
    is_batched = bool(job.subject and job.subject.info.takes_batches)
    if job.simulated or (is_batched and job.tools):
        what = "a simulated user" if job.simulated else "a loop of tools"
        raise ConfigError(
            f"{where}: {what} cannot be batched, since each step could take a day. {_INSTEAD}"
        )
    for metric in _metrics(job, cases):
        if is_batched and metric.reads_latency:
            raise ConfigError(
                f'{where}: a batched reply has no latency for "{metric.name}" to check. {_INSTEAD}'
            )
        if metric.calibrates:
            raise ConfigError(f'{where}: a judge with "like" cannot be batched. {_INSTEAD}')


def _metrics(job: Job, cases: Iterable[Case]) -> Iterable[Metric]:
    yield from job.grader.shared
    for case in cases:
        if case.metrics or case.turns:
            for _, scorer, _ in job.checks(job.bound(case)):
                yield from scorer.metrics.values()
