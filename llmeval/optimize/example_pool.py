"""Finds the training cases that can serve as examples, each with a right answer."""

from msgspec import UNSET

from llmeval.core.errors import ConfigError
from llmeval.core.jsontext import as_text
from llmeval.core.transcript import moments
from llmeval.core.types import Case, Reply
from llmeval.engine import Job
from llmeval.engine.rendering import Renderer
from llmeval.metrics.samples import sample_at
from llmeval.models import ModelClient
from llmeval.optimize.candidates import Candidate, Example, Trials

_ENOUGH = 4
_MOST_SAMPLED = 32


def takes_examples(job: Job) -> bool:
    """Whether the prompt ends with a question in text, which an example can repeat."""
    return job.renderer.ends_with_user and not job.variant.prompt.messages[-1].images


async def example_pool(
    trials: Trials, job: Job, client: ModelClient, gated: set[int]
) -> list[Example]:
    """Cases with `expected` as their answer. If those are few, also with a reply that passed.

    The new prompt is not run on its examples, so no case at a `gated` position becomes one.
    """
    cases = [c for c in trials.train if not (c.history or c.turns or c.position in gated)]
    pool, unanswered = [], []
    for case in cases:
        if not await _expects_a_reply(job, case, client):
            unanswered.append(case)
        elif example := _example(job, case, as_text(case.expected)):
            pool.append(example)
    if len(pool) < _ENOUGH:
        sampled = unanswered[: min(_MOST_SAMPLED, trials.room() // 4)]
        for graded in await trials.grade(Candidate(job.variant.prompt), sampled):
            passed = [t.reply for t in graded.tries if t.status == "pass" and t.reply]
            texts = [reply.text for reply in passed if not reply.tool_calls]
            if texts and (example := _example(job, graded.case, texts[0])):
                pool.append(example)
    return pool


async def _expects_a_reply(job: Job, case: Case, client: ModelClient) -> bool:
    """Whether `expected` would pass as a reply, as a pattern or a list of choices may not.

    Metrics that could cost money are not asked. The validation cases show if it misleads.
    """
    if case.expected is UNSET or case.expected is None:
        return False
    bound, reply = job.bound(case), Reply(as_text(case.expected))
    if not (scorer := job.grader.scorer(bound)).instant:
        return True
    asked = moments(job.renderer.render(bound), reply)
    sample = sample_at(job.variant.prompt.name, asked, reply, bound, None, job.inputs)
    scores = await scorer.score(sample, client, {}, None)
    return not any(score.status == "fail" and not score.skip for score in scores)


def _example(job: Job, case: Case, answer: str) -> Example | None:
    """None if its text would not stay text in a prompt."""
    own = job.asked.difference(job.variant.swept_vars)
    example = Example(case, {k: v for k, v in case.input.items() if k in own}, answer)
    if (prompt := Candidate(job.variant.prompt, (example,)).prompt()) is None:
        return None
    try:
        Renderer(prompt, job.models.root).validate(job.bound(case), needs_question=True)
    except ConfigError:
        return None
    return example
