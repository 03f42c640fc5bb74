"""Keeps a new run from paying for work that another run has put into batch jobs."""

from collections.abc import Iterator

from llmeval.api.planning import Plan
from llmeval.core import keys
from llmeval.core.errors import ConfigError
from llmeval.core.runs import RunInfo
from llmeval.store import Store
from llmeval.store.batches import StoredBatches, jobs_to_collect, runs_with_jobs
from llmeval.store.writer import RunStart


def runs_to_adopt(store: Store, plan: Plan, start: RunStart) -> list[int]:
    """The earlier runs whose jobs a new one takes over. Raises ConfigError if it must not start.

    `llmeval run` is resumed. Any other kind of run cannot be, so starting it again does that.
    """
    with_jobs = [store.run(run) for run in runs_with_jobs(store)]
    if not with_jobs:
        return []
    if start.origin == "rescore":
        return [
            run.id
            for run in with_jobs
            if (run.origin, run.source) == ("rescore", start.source) and run.state != "running"
        ]
    waiting = jobs_to_collect(store)
    if (earlier := start.reopens or start.source) and waiting.keys() & store.lineage(earlier):
        return []  # it is collecting jobs itself
    adopted = []
    for run in with_jobs:
        can_adopt = run.origin == start.origin != "run" and run.state != "running"
        must_wait = run.id in waiting and run.origin != "rescore"
        if (can_adopt or must_wait) and _has_same_work(store, run, plan):
            if not can_adopt:
                raise ConfigError(
                    f"Run {run.id} has batch jobs for the same work, which this run would pay for "
                    f"again. {_how_to_collect(run)} "
                    f'To give them up, use "llmeval delete {run.id}".'
                )
            adopted.append(run.id)
    return adopted


def job_notices(store: Store, batches: StoredBatches) -> Iterator[str]:
    """What a run says of other runs' jobs."""
    for run in batches.adopted:
        yield f"This run takes over the batch jobs of run {run}, in whose cost they are counted."
    for run in batches.elsewhere():
        yield f"Run {run} has batch jobs that are paid for. {_how_to_collect(store.run(run))}"


def _how_to_collect(run: RunInfo) -> str:
    """A sentence on how the results of a run's jobs are had."""
    if run.state == "running":
        return "It is still waiting for them."
    if run.origin == "run":
        return f'Collect them with "llmeval run --resume {run.id}".'
    return f"Start that {run.origin} run again to collect them."


def _has_same_work(store: Store, run: RunInfo, plan: Plan) -> bool:
    """Whether a run has one of the plan's variants, or has put one of its prompts into a job."""
    identities = {info.identity for info in store.variants(run.id)}
    if any(item.info.identity in identities for item in plan.items):
        return True
    batches = StoredBatches(store, run.id)
    models = batches.models()
    for job, _, cases in plan.items:
        if job.subject and (model := job.subject.info.identity) in models:
            prompts = (job.renderer.render(job.bound(case)) for case in cases)
            if any(batches.find(keys.batch_key(model, prompt, 1), None) for prompt in prompts):
                return True
    return False
