"""What a variant would ask for and cost, worked out without a call."""

import math
from collections.abc import Iterable

from msgspec import Struct, field

from llmeval.core.jsontext import dumps
from llmeval.core.types import Case, Message, Reply, Usage
from llmeval.engine.job import Job
from llmeval.engine.token_bounds import longest_reply, most_tokens, typical_reply
from llmeval.judges.protocol import ATTEMPTS
from llmeval.metrics import Sample
from llmeval.models import Model
from llmeval.models.catalog import batch_share
from llmeval.solvers.simulated_user import opens

LOW, HIGH = 0, 1  # the ends of a range, as indexes
BYTES_PER_TOKEN = (5, 2)  # from plain English to code and other scripts
IMAGE_TOKENS = (85, 3000)
SHORT_VERDICT = 30  # tokens
USER_MESSAGE = 200  # tokens of a simulated user's long message
_FRAMING = 64  # tokens around the messages of one turn


class Estimate(Struct):
    """Calls and US dollars: a likely range, and what cannot be exceeded without a fault.

    The costs leave out `unpriced` models.
    """

    calls: list[int] = field(default_factory=lambda: [0, 0])
    cost: list[float] = field(default_factory=lambda: [0.0, 0.0])
    most_cost: float = 0
    unpriced: set[str] = set()
    batch: bool = False

    def _share(self, model: Model) -> float:
        """The share of its usual price that a call costs."""
        return batch_share(model.info.rates) if self.batch and model.info.takes_batches else 1

    def add(self, end: int, model: Model, calls: int, prompt: int, replies: int) -> None:
        """Count calls with prompts of `prompt` tokens each, and `replies` tokens in all."""
        self.calls[end] += calls
        if rates := model.info.rates:
            each = rates.cost(Usage(prompt, math.ceil(replies / calls)))
            self.cost[end] += calls * each * self._share(model)
        else:
            self.unpriced.add(model.info.name)

    def add_worst(self, model: Model, calls: int, prompt: int) -> None:
        """Count single calls whose every reply is as long as it can be."""
        if rates := model.info.rates:
            prompt_cost, token_cost = rates.most(prompt)
            each = prompt_cost + token_cost * longest_reply(model)
            self.most_cost += calls * each * self._share(model)


def _tokens(model: Model, messages: list[Message], end: int) -> int:
    text = dumps((messages, model.settings.tools, model.settings.structured_output))
    images = sum(len(message.get("images", ())) for message in messages)
    return len(text.encode()) // BYTES_PER_TOKEN[end] + images * IMAGE_TOKENS[end]


def _long_reply(model: Model) -> int:
    return model.settings.token_limit or typical_reply(model)


class Estimates(Struct):
    """A run's calls, by whom they go to."""

    subject: Estimate = field(default_factory=Estimate)
    users: Estimate = field(default_factory=Estimate)
    judges: Estimate = field(default_factory=Estimate)
    embeddings: Estimate = field(default_factory=Estimate)
    embedded: set[int] = set()
    """Hashes of the expected texts that `embeddings` has counted, since each is sent once."""
    bounded: bool = True
    """False if the prompts hold text of any length, such as a tool's result."""


def estimate(job: Job, cases: Iterable[Case], found: Estimates) -> None:
    """Add a variant's calls.

    At best, tries share a request, and their replies are a token long and alike, so that one
    verdict serves. At the other end the server refuses to group them.
    """
    model, settings, total = job.subject, job.settings, job.rule.total
    assert model
    subject, judges, user = found.subject, found.judges, job.simulated
    fewest = job.rule.to_settle(0, 0) if settings.early_stop and not job.python_rule else total
    # The tokens that each request adds to the next: likely, and at most.
    growth, most_growth = _long_reply(model), longest_reply(model) + _FRAMING
    if user:
        growth += USER_MESSAGE
        most_growth += 2 * (longest_reply(user.model) + _FRAMING)
    if job.tools or (user and "application" in (model.info.kind, user.model.info.kind)):
        found.bounded = False
    for case in map(job.bound, cases):
        messages, solver = job.renderer.render(case), job.solver(case)
        least, requests = solver.requests if model.info.kind != "recorded" else (0, 0)
        group = model.group if settings.group_tries and solver.groups else 1
        script = len(dumps([turn.user for turn in case.turns])) if case.turns else 0  # in bytes
        low, high = _tokens(model, messages, LOW), _tokens(model, messages, HIGH) + script // 2
        most = most_tokens(model, messages) + script + (most_growth if user else 0)
        for step in range(requests):
            if step < least:
                subject.add(LOW, model, math.ceil(fewest / group), low + step, fewest)
            subject.add(HIGH, model, total, high + step * growth, total * _long_reply(model))
            subject.add_worst(model, total, most + step * most_growth)
        if user:
            _add_user(found.users, job, case, messages, fewest)
        recorded = max(len(text.encode()) for text in case.outputs or [""])
        if case.steps or case.context:
            recorded += len(dumps((case.steps, case.context)).encode())
        likely = recorded // 2 + requests * growth + script // 2
        # Another model's tokens may be shorter than this one's.
        longest = recorded + requests * 2 * most_growth + script
        replies = max(requests // (job.tools.step_limit if job.tools else 1), 1)
        for _, scorer, view in job.checks(case):
            for metric in scorer.metrics.values():
                for judge, question in metric.requests(Sample("", messages, "", view, Reply())):
                    calls = total * (replies if metric.every_reply else 1)
                    if judge.info.embeds:
                        _add_embedding(found, judge, question, calls, likely, longest)
                        continue
                    judges.add(LOW, judge, 1, _tokens(judge, question, LOW), SHORT_VERDICT)
                    verdicts = calls * (judge.settings.token_limit or typical_reply(judge) // 2)
                    judges.add(
                        HIGH, judge, calls, _tokens(judge, question, HIGH) + likely, verdicts
                    )
                    prompt = most_tokens(judge, question) + longest + _FRAMING
                    judges.add_worst(judge, ATTEMPTS * calls, prompt)


def _add_embedding(
    found: Estimates, model: Model, text: list[Message], calls: int, likely: int, longest: int
) -> None:
    """The calls for an expected text, or if `text` is empty, for replies of so many tokens.

    At best, each reply is an expected text, and needs no call.
    """
    embeddings, content = found.embeddings, text[0]["content"]
    if not content:
        embeddings.add(HIGH, model, calls, likely, 0)
        embeddings.add_worst(model, calls, most_tokens(model, text) + longest)
    elif (key := hash((model.info.identity, content))) not in found.embedded:
        found.embedded.add(key)
        for end, bytes_per_token in enumerate(BYTES_PER_TOKEN):
            embeddings.add(end, model, 1, len(content.encode()) // bytes_per_token + 1, 0)
        embeddings.add_worst(model, 1, most_tokens(model, text))


def _add_user(users: Estimate, job: Job, case: Case, messages: list[Message], fewest: int) -> None:
    """The simulated user's calls for one case. At best, it is done after the first reply."""
    user, subject, total = job.simulated, job.subject, job.rule.total
    assert user and subject
    model, view = user.model, user.view(user.instructions(case), messages)
    message = min(USER_MESSAGE, longest_reply(model))
    most_growth = longest_reply(model) + 2 * longest_reply(subject) + 2 * _FRAMING
    low, high, most = (
        _tokens(model, view, LOW),
        _tokens(model, view, HIGH),
        most_tokens(model, view),
    )
    written = _long_reply(model) if model.info.reasons else message
    for turn in range(0 if opens(messages) else 1, user.max_turns):
        if turn < 2:
            users.add(LOW, model, fewest, low, fewest)
        users.add(
            HIGH, model, total, high + turn * (message + _long_reply(subject)), total * written
        )
        users.add_worst(model, total, most + turn * most_growth)
