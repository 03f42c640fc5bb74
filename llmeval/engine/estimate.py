"""What a variant would ask for and cost, worked out without a call."""

import math
from collections.abc import Iterable

from msgspec import Struct

from llmeval.core.jsontext import dumps
from llmeval.core.types import Case, Message, Reply, Usage
from llmeval.engine.budget import GUESSED_REPLY
from llmeval.engine.job import Job
from llmeval.metrics import Sample
from llmeval.models import Model

BYTES_PER_TOKEN = (5, 2)  # from plain English to code and other scripts
IMAGE_TOKENS = (85, 3000)
REASONING = 8  # how many times longer a reasoning model's reply is guessed to be
JUDGE_REPLY = 30, 500


class Range(Struct):
    """Calls and US dollars, at least and at most. The cost leaves out `unpriced` models."""

    calls: list[int]
    cost: list[float]
    unpriced: set[str]

    @classmethod
    def empty(cls) -> "Range":
        return cls([0, 0], [0, 0], set())

    def add(self, side: int, model: Model, calls: int, prompt: int, replies: int) -> None:
        """Count calls with prompts of `prompt` tokens each, and `replies` tokens in all."""
        self.calls[side] += calls
        if rates := model.info.rates:
            self.cost[side] += calls * rates.cost(Usage(prompt, replies // calls))
        else:
            self.unpriced.add(model.info.name)


def _tokens(model: Model, messages: list[Message], side: int) -> int:
    text = dumps((messages, model.settings.tools, model.settings.structured_output))
    images = sum(len(message.get("images", ())) for message in messages)
    return len(text.encode()) // BYTES_PER_TOKEN[side] + images * IMAGE_TOKENS[side]


def _longest(model: Model, guess: int) -> int:
    return model.settings.max_tokens or guess * (REASONING if model.info.reasons else 1)


def estimate(job: Job, cases: Iterable[Case], subject: Range, judges: Range) -> None:
    """Add a variant's calls. At best replies are a token long and alike, so one verdict serves."""
    model, settings, rule = job.subject, job.settings, job.rule
    assert model
    fewest = rule.to_settle(0, 0) if settings.early_stop and not job.python_rule else rule.total
    for case in map(job.bound, cases):
        messages = job.renderer.render(case)
        steps = len(case.turns) + 1 - bool(case.turns and job.renderer.opens_with_turn(case))
        group = model.group if settings.group_tries and not case.turns else 1
        asked = [
            request
            for _, scorer, view in job.checks(case)
            for metric in scorer.metrics.values()
            for request in metric.requests(Sample("", messages, "", view, Reply()))
        ]
        for side, tries in enumerate((fewest, rule.total)):
            reply = _longest(model, GUESSED_REPLY) if side else 1
            calls = math.ceil(fewest / group) + tries - fewest  # further rounds may be single tries
            for step in range(steps if settings.model != "recorded" else 0):
                prompt = _tokens(model, messages, side) + step * reply
                subject.add(side, model, calls, prompt, tries * reply)
            shown = len(case.outputs[0]) // BYTES_PER_TOKEN[side] if case.outputs else reply
            for judge, question in asked:
                verdict = _longest(judge, JUDGE_REPLY[1]) if side else JUDGE_REPLY[0]
                count = tries if side else 1
                judges.add(
                    side, judge, count, _tokens(judge, question, side) + shown, count * verdict
                )
