"""Judges and models called on their own, or from inside a Python metric or application."""

import contextlib
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import asdict

from llmeval.api.blocking import blocking, in_run
from llmeval.api.judge_runner import JudgeRunner
from llmeval.config import settings as config
from llmeval.config.environment import load_environment
from llmeval.core.errors import JudgeError, ModelError
from llmeval.core.types import Case, Message, Preference, Reply, Score
from llmeval.engine.context import RUN_CONTEXT
from llmeval.judges import Image, Judge, JudgeModels, PairJudge, Scale
from llmeval.metrics.base import variables as variables_of
from llmeval.models import ModelClient


class Judgement(Score, frozen=True):
    """The `Score` that `binary` and `scalar` return.

    It is true only if it passed, so that `assert binary(...)` works. `score` and `reasoning` are
    the judge's answer, and `criteria` has a score for each criterion.

    >>> import llmeval
    >>> judgement = llmeval.scalar("What is 4 + 5?", "9", "It is right.", model="openai/gpt-6-luna")
    >>> judgement.score, judgement.passed, bool(judgement)  # without `pass_at`, nothing passes
    (5, None, False)
    """

    @property
    def passed(self) -> bool | None:
        """None for a score with no `pass_at`."""
        return None if self.status == "ungraded" else self.status == "pass"

    @property
    def score(self) -> Any:
        return self.value

    @property
    def reasoning(self) -> str:
        return self.reason

    @property
    def criteria(self) -> dict[str, Score]:
        return {part.name: part for part in self.parts}

    def __bool__(self) -> bool:
        return self.status == "pass"


@contextlib.asynccontextmanager
async def _judging() -> AsyncIterator[tuple[ModelClient, JudgeModels]]:
    """The client of the run that this call is part of, or else one of its own."""
    if run := RUN_CONTEXT.get():
        yield run.client, run.job.grader.judge_models
        return
    load_environment(None)
    async with JudgeRunner(Path.cwd(), config.without_subject({}, "settings:")).client() as own:
        yield own


def _images() -> Sequence[Image]:
    """Within a Python metric, the images of the prompt whose reply it is grading."""
    images = run.images if (run := RUN_CONTEXT.get()) else ()
    if images is None:
        raise JudgeError(
            "the prompts have images, and in a thread that the metric started it is not known "
            "which to send. Call the judge from the metric itself, or use asyncio.to_thread."
        )
    return images


async def _graded(
    name: str, prompt: str, response: str, spec: dict[str, Any], case: Case
) -> Judgement:
    variables = variables_of(case)
    async with _judging() as (client, models):
        judge = Judge({k: v for k, v in spec.items() if v is not None}, models, f"{name}():")
        judge.variables.check(variables, f"{name}(): variables")
        score = await judge.grade(client, prompt, response, variables, _images())
    if score.status == "error":
        raise JudgeError(score.reason)
    return Judgement(**asdict(score))


@in_run
async def binary_async(
    prompt: str,
    response: str,
    rubric: str | None = None,
    *,
    model: Any = None,
    expected: Any = UNSET,
    variables: Mapping[str, Any] | None = None,
    judge_prompt: str | None = None,
    **options: Any,
) -> Judgement:
    """Ask a judge whether a response to a prompt passes a rubric.

    `model` is a name or a function of a `Call`; inside a run it defaults to `judge_model`.
    `expected` and `variables` fill the rubric's placeholders, and `judge_prompt` replaces the
    judge's instructions. `options` are `models` for a panel, and model settings such as `api_base`.

    Raises JudgeError if the judge gives no verdict. In async code, await `binary_async`.

    >>> import llmeval
    >>> llmeval.binary("What is 4 + 5?", "9", "The sum is right.", model="openai/gpt-6-luna").passed
    True
    """
    if not (rubric or judge_prompt):
        rubric = "Does the response do what the prompt asks, correctly?"
    spec = {"rubric": rubric, "model": model, "prompt": judge_prompt, **options}
    return await _graded("binary", prompt, response, spec, Case({**(variables or {})}, expected))


@in_run
async def scalar_async(
    prompt: str,
    response: str,
    rubric: str | None = None,
    *,
    model: Any = None,
    scale: str | Scale | Mapping[str, Any] = "1-5",
    criteria: Sequence[str | Mapping[str, str]] | Mapping[str, str] = (),
    pass_at: float | None = None,
    expected: Any = UNSET,
    variables: Mapping[str, Any] | None = None,
    judge_prompt: str | None = None,
    **options: Any,
) -> Judgement:
    """Ask a judge to score a response on a scale, and on each of `criteria`.

    `scale` is a name in `SCALES` or a `Scale`. The result passes from `pass_at` up, and without
    that is only a score. The rest is as for `binary`. In async code, await `scalar_async`.

    >>> import llmeval
    >>> judgement = llmeval.scalar(
    ...     "What is 4 + 5?", "9", "The sum is right.", model="openai/gpt-6-luna", pass_at=4
    ... )
    >>> judgement.score, judgement.passed
    (5, True)
    """
    spec = {"rubric": rubric, "model": model, "prompt": judge_prompt, **options}
    spec |= {"scale": scale, "criteria": criteria, "pass_at": pass_at}
    return await _graded("scalar", prompt, response, spec, Case({**(variables or {})}, expected))


@in_run
async def pairwise_async(
    prompt: str, a: str, b: str, rubric: str | None = None, *, model: Any = None, **options: Any
) -> Preference:
    """Ask a judge which of two responses is better.

    It is asked in both orders, and if the order changes its choice, the result is a tie. The rest
    is as for `binary`. In async code, await `pairwise_async`.

    >>> import llmeval
    >>> llmeval.pairwise("What is 4 + 5?", "9", "Nine.", model="openai/gpt-6-luna").winner
    'tie'
    """
    async with _judging() as (client, models):
        judge = PairJudge(rubric, {"model": model, **options}, models, "pairwise():")
        preference = await judge.prefer(client, prompt, a, b, _images())
    if preference.error:
        raise JudgeError(preference.error)
    return preference


@in_run
async def ask_async(prompt: str | list[Message], *, model: Any = None, **settings: Any) -> Reply:
    """Send a prompt, or a list of chat messages, to a model and return its reply.

    `settings` are model settings such as `temperature`. Inside a run, `model` defaults to
    `judge_model`, and the call shares the run's limits, budget and store. Raises ModelError if
    there is no whole reply. In async code, await `ask_async`.

    >>> import llmeval
    >>> llmeval.ask("What is 4 + 5?", model="openai/gpt-6-luna").text
    '9'
    """
    messages = [Message(role="user", content=prompt)] if isinstance(prompt, str) else prompt
    async with _judging() as (client, models):
        chosen = models.get({"model": model, **settings}, None, "ask():")
        reply = await client.ask(chosen, messages)
    if reply.error:
        raise ModelError(reply.error)
    return reply


binary = blocking(binary_async)
scalar = blocking(scalar_async)
pairwise = blocking(pairwise_async)
ask = blocking(ask_async)
