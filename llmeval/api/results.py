"""A stored run as Python sees it: one result per try, read from the store when it is asked for."""

import functools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from msgspec import UNSET

from llmeval.core import stats
from llmeval.core.errors import ConfigError, suggest
from llmeval.core.transcript import steps_of
from llmeval.core.types import (
    Data,
    Message,
    Reply,
    Score,
    Status,
    Step,
    Usage,
    Verdict,
    prompt_text,
)
from llmeval.store import Store

if TYPE_CHECKING:
    from llmeval.analysis.counting import Tally
    from llmeval.reports import Summary

Dimension = Literal["model", "params", "prompt", "entry", "variant"]
_DIMENSIONS = ("model", "params", "prompt", "entry", "variant")


class Result(Data, frozen=True, kw_only=True):
    """One try of a run: what was asked, the reply, and its scores by metric.

    `model`, `params`, `prompt` and `entry` name its model, parameter set, prompt and case.
    `variant` is the label that reports give the first three together. Tries are numbered from 1.

    >>> import llmeval
    >>> [result] = llmeval.run(["prompts=math", "n_tries=1"])
    >>> result.rendered_prompt, result.response, result.scores["number"].status
    ('What is 4 + 5?', '9', 'pass')
    """

    model: str
    params: str | None
    prompt: str
    entry: str
    variant: str
    number: int
    input: dict[str, Any]
    expected: Any
    messages: list[Message]
    status: Status | None
    """None if the run ended before the reply was scored."""
    error: str | None
    scores: dict[str, Score]
    reply: Reply | None

    @property
    def rendered_prompt(self) -> str:
        return prompt_text(self.messages)

    @property
    def response(self) -> str | None:
        return self.reply.text if self.reply else None

    @property
    def steps(self) -> list[Step] | None:
        """What happened after the prompt; None if that was not reported."""
        return steps_of(self.reply) if self.reply else None

    @property
    def latency(self) -> float | None:
        """Seconds that the request took, without any wait for its turn."""
        return self.reply.latency if self.reply else None

    @property
    def usage(self) -> Usage | None:
        return self.reply.usage if self.reply else None

    @property
    def cost(self) -> float | None:
        return self.reply.cost if self.reply else None


class Aggregate(Data, frozen=True, kw_only=True):
    """The totals and means of one group from `Results.aggregate`, as a summary gives them.

    Each case has the same weight in `pass_rate` and `scores`. Those and the counts leave out cases
    marked `skip`, unless the group has no others. `cost` is what the run paid for the replies.

    >>> import llmeval
    >>> total = llmeval.run(["prompts=math", "n_tries=3"]).aggregate("prompt")["math"]
    >>> total.tries, total.passed, total.pass_rate
    (3, 3, 1.0)
    """

    tries: int
    passed: int
    failed: int
    errors: int
    pass_rate: float | None
    scores: dict[str, float]
    """The mean of each metric that has numbers or booleans for values."""
    latency: float | None
    usage: Usage | None
    cost: float | None


class WithVerdict(ABC):
    """True only on a pass, so that `assert results` cannot hold for anything else."""

    @property
    @abstractmethod
    def verdict(self) -> Verdict: ...

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def __bool__(self) -> bool:
        return self.passed


class Results(WithVerdict):
    """A run, as `run`, `run_experiment`, `rescore` and `load_run` return it.

    It is true only if the run passed. Iterating gives a `Result` for each try, in the order of
    variants, cases and tries. Those are read from the store as they are needed.

    >>> import llmeval
    >>> results = llmeval.run(["prompts=math", "n_tries=2"])
    >>> bool(results), [result.status for result in results]
    (True, ['pass', 'pass'])
    """

    def __init__(self, store: Store, run: int) -> None:
        self.store, self.id = store, run

    @functools.cached_property
    def summary(self) -> "Summary":
        """What reports show: verdicts, counts and statistics for each variant."""
        from llmeval.reports import summarize

        return summarize(self.store, self.store.run(self.id))

    @property
    def verdict(self) -> Verdict:
        return self.summary.verdict

    def __repr__(self) -> str:
        return f"<Results of run {self.id}: {self.verdict}>"

    def __iter__(self) -> Iterator[Result]:
        for variant in self.store.variants(self.id):
            for entry in self.store.entries(variant):
                case = entry.case
                for attempt in entry.tries:
                    yield Result(
                        model=variant.model,
                        params=variant.params_name,
                        prompt=variant.prompt,
                        entry=case.label,
                        variant=variant.label,
                        number=attempt.number,
                        input=case.input,
                        expected=None if case.expected is UNSET else case.expected,
                        messages=entry.messages,
                        status=attempt.status,
                        error=attempt.error,
                        scores={score.name: score for score in attempt.scores},
                        reply=attempt.reply,
                    )

    def aggregate(self, by: Dimension) -> dict[str | None, Aggregate]:
        """Totals and means for each model, parameter set, prompt, entry or variant."""
        if by not in _DIMENSIONS:
            raise ConfigError(f'Results cannot be aggregated by "{by}". {suggest(by, _DIMENSIONS)}')
        from llmeval.analysis.counting import Tally

        groups = defaultdict[str | None, Tally](Tally)
        for variant in self.store.variants(self.id):
            names = {
                "model": variant.model,
                "params": variant.params_name,
                "prompt": variant.prompt,
                "variant": variant.label,
            }
            for entry in self.store.entries(variant, messages=False):
                groups[names.get(by, entry.case.label)].add(variant, entry)
        return {name: _aggregated(tally) for name, tally in groups.items()}

    def records(self) -> list[dict[str, Any]]:
        """Flat rows for `pandas.DataFrame`, with each metric's value as `score.<name>`."""
        return [
            {
                **{name: getattr(result, name) for name in _DIMENSIONS},
                "try": result.number,
                **{name: getattr(result, name) for name in _COLUMNS},
                "input_tokens": result.usage.input_tokens if result.usage else None,
                "output_tokens": result.usage.output_tokens if result.usage else None,
                **{f"score.{name}": value for name, value in _values(result)},
            }
            for result in self
        ]


_COLUMNS = ("rendered_prompt", "expected", "response", "status", "error", "latency", "cost")


def _values(result: Result) -> Iterator[tuple[str, Any]]:
    for score in result.scores.values():
        yield score.name, score.value
        for part in score.parts:
            yield f"{score.name}.{part.name}", part.value


def _aggregated(tally: "Tally") -> Aggregate:
    counted, means = tally.counted, {}
    for score in counted.scores.result():
        parts = {f"{score.name}.{part.name}": part for part in score.criteria}
        for name, each in ({score.name: score} | parts).items():
            if (mean := each.normalized if each.mean is None else each.mean) is not None:
                means[name] = mean
    return Aggregate(
        tries=sum(counted.statuses.values()),
        passed=counted.statuses["pass"],
        failed=counted.statuses["fail"],
        errors=counted.statuses["error"],
        pass_rate=stats.mean(counted.rate.shares()),
        scores=means,
        latency=tally.replies.mean_latency,
        usage=tally.replies.usage,
        cost=tally.replies.paid,
    )
