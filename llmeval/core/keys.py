"""Every hash that is stored. Each finds something again by its content, in any later release.

If one changed, the stored replies, cases or reviews would no longer be found, so
tests/core/test_keys.py holds each to a fixed value.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from msgspec import UNSET

from llmeval.core.jsontext import DIGEST_LENGTH, digest, digest_of_list
from llmeval.core.judge_layout import as_plain
from llmeval.core.types import Case, Message, ToolCall


def case_key(case: Case, ignored: Collection[str]) -> str:
    """What a case asks: its variables but for the `ignored`, its history and its turns."""
    asked = {name: value for name, value in case.input.items() if name not in ignored}
    return digest((asked or case.name, case.history, [turn.user for turn in case.turns]))


def question_of(key: str) -> str:
    """The part of a case's key that it shares with repeats of the same question."""
    return key[:DIGEST_LENGTH]


def hosted_model_key(
    provider: str, base: str | None, name: str, parameters: Mapping[str, Any]
) -> str:
    """A provider's model at an endpoint, with the parameters of its requests."""
    return digest((provider, base, {"model": name, **parameters}))


def local_model_key(weights: str, name: str, parameters: Mapping[str, Any]) -> str:
    """A model on this machine, with the parameters of its requests."""
    return digest((weights, {"model": name, **parameters}))


def code_key(function_name: str | None, sources: Iterable[bytes]) -> str:
    """One of the user's functions, by the files that it is made of."""
    return digest((function_name, sorted(sources)))


def definition_key(definition: Mapping[str, Any], files: Mapping[str, str]) -> str:
    """An endpoint or a command, by its definition without credentials and its files' hashes."""
    return digest((definition, files))


def application_key(name: str, code: str, parameters: Mapping[str, Any]) -> str:
    """An application, by its `code_key` or its definition, with its settings."""
    return digest((name, code, parameters))


def request_key(model: str, messages: list[Message], script: Any, seen: Any, case: Case) -> str:
    """All that determines the replies to a case. A repeated case gets a key of its own.

    `script` is what the solver adds, and `seen` what an application reads from the case.
    """
    return digest((model, messages, script, seen, case.key[DIGEST_LENGTH:]))


def step_key(request: str, number: int, messages: list[Message]) -> str:
    """One call on the way to a try's reply, such as an early turn of a conversation."""
    return digest((request, number, messages))


def batch_key(identity: str, messages: list[Message], number: int) -> str:
    """A request in a batch job. `number` is that of the first try that it serves."""
    return digest(("batch", identity, messages, number))


def tool_key(previous: str, variant: str, call: ToolCall) -> str:
    """A tool's call under a variant's label. `previous` is the key of the step before it."""
    return digest((previous, variant, call.name, call.arguments))


def judge_call_key(model: str, instance: int, messages: list[Message]) -> str:
    """A call that a metric makes."""
    if messages and isinstance(question := messages[-1].get("content"), str):
        messages = [*messages[:-1], messages[-1] | {"content": _first_wording(as_plain(question))}]
    return digest((model, instance, messages))


def _first_wording(task: str) -> str:
    """A judge's task as format 1 hashed it, when its explanation was called reasoning."""
    for phrase in ('"{}" (a string that briefly explains why)', "Write the {} as that reviewer's"):
        task = task.replace(phrase.format("explanation"), phrase.format("reasoning"))
    return task


def metrics_key(written: Any, dependencies: Sequence[Any]) -> str:
    """Some metrics as they are written, with the code and models that they depend on."""
    return digest((_SCORING_RULES, written, dependencies))


# Raised whenever a built-in check changes its mind about a reply, so that no old score is reused.
_SCORING_RULES = 3


def grading_key(shared: str, case: Case, own: Sequence[str] | None) -> str:
    """All that determines a reply's scores. `shared` and `own` are from `metrics_key`."""
    return digest((shared, case.input, case.expected is UNSET or [case.expected], own))


def variant_key(
    template: list[Message],
    model: str | None,
    variables: Mapping[str, Any],
    selection: Any,
    *solving: Any,
) -> str:
    """A variant's prompt, model, parameters and choice of cases, and any tools or user it runs."""
    return digest((template, model, variables, selection, *solving))


def text_key(text: str) -> str:
    """A long text that is stored once."""
    return digest(text)[:16]


def review_key(prompt: str, reply: str) -> str:
    """What a review is about. The letter keeps a spreadsheet from reading it as a number."""
    return "r" + digest((prompt, reply))


def draft_judge_key(model: str, task: str) -> str:
    """A judge that drafts reviews."""
    return digest((model, _first_wording(task)))


def population_key(tries: Iterable[tuple[str, int]]) -> str:
    """The tries that a review sample is drawn from, sorted: each one's `review_key` and number."""
    return digest_of_list(tries)


def sample_rank(seed: int, item: str | int) -> str:
    """An item's place in the shuffle that a seed stands for, the same on every machine."""
    return digest((seed, item))
