"""Reads a chat completion, from either transport, into replies."""

import itertools
import re
from typing import Any

from llmeval.core import jsontext
from llmeval.core.errors import ModelError
from llmeval.core.types import Reply, ToolCall, Usage
from llmeval.models.catalog import FREE, Rates
from llmeval.models.faults import no_completion

# Some chat templates open the tag themselves, so that the reply only closes it.
_THOUGHT = re.compile(
    r"\s*<(think|thinking)>(.*?)(?:</\1>\s*|\Z)|((?:(?!<think>).)*?)^</think>\s*",
    re.DOTALL | re.MULTILINE,
)
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
_ENDED = (None, "stop", "end_turn", "stop_sequence", "eos")


def split_reasoning(text: str) -> tuple[str, str | None]:
    """A reply's answer, and the `<think>` block before it."""
    if "<think" not in text and "</think>" not in text:
        return text, None
    if match := _THOUGHT.match(text):
        return text[match.end() :], (match[2] or match[3] or "").strip()
    return text, None


def read(completion: Any, rates: Rates | None, latency: float) -> list[Reply]:
    """One reply per choice. Their usages add up to the request's exactly."""
    try:
        if completion.get("error") or not completion["choices"]:
            raise no_completion(completion)
        choices = [_choice(choice) for choice in completion["choices"]]
        usage = _usage(completion.get("usage"))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise no_completion(completion) from None
    cost = rates.cost(usage) if rates and usage else 0.0 if rates is FREE else None
    if len(choices) == 1:
        return [Reply(choices[0][0], usage, cost, latency, *choices[0][1:])]
    if usage is None:
        return [Reply(choice[0], None, cost, latency, *choice[1:]) for choice in choices]
    shares = _shares(usage, [1 + len(choice[0]) + len(choice[2] or "") for choice in choices])
    weights = [rates.cost(share) if rates else 0 for share in shares]
    scale = cost / sum(weights) if cost else 0  # above 1 where the whole prompt is in a higher tier
    return [
        Reply(choice[0], share, None if cost is None else weight * scale, latency, *choice[1:])
        for choice, share, weight in zip(choices, shares, weights, strict=True)
    ]


def _choice(choice: Any) -> tuple[str, str | None, str | None, tuple[ToolCall, ...], str | None]:
    message = choice["message"]
    content = message.get("content") or message.get("refusal") or ""
    if not isinstance(content, str):
        content = "".join(part["text"] for part in content if part["type"] == "text")
    text, thought = split_reasoning(content)
    reasoning = message.get("reasoning_content") or message.get("reasoning") or thought
    calls = tuple(map(_tool_call, message["tool_calls"])) if message.get("tool_calls") else ()
    finish = choice.get("finish_reason")
    if finish == "stop" and (details := choice.get("provider_specific_fields")):
        finish = details.get("native_finish_reason", finish)  # litellm calls any unknown one "stop"
    finish = str(finish).lower() if finish else None
    if finish in _ENDED:
        finish = "stop"
    error = None
    if finish == "error" or choice.get("error"):
        raise ModelError("the provider broke off its reply", "transient")
    if finish != "stop" and not calls and not text.strip():
        error = f'the provider gave no answer (finish reason "{finish}")'
        if finish in _CUT_OFF:
            error = 'the reply hit the token limit before any answer. Raise "max_tokens"'
    return text, finish, str(reasoning) if reasoning else None, calls, error


def _tool_call(call: Any) -> ToolCall:
    function = call["function"]
    arguments: Any = function.get("arguments") or {}
    try:
        return ToolCall(str(function["name"]), jsontext.loads(arguments))
    except (TypeError, ValueError):
        return ToolCall(str(function["name"]), arguments)


def _usage(usage: Any) -> Usage | None:
    if not usage or not usage.get("prompt_tokens"):  # litellm fills in zeros where there is none
        return None
    details = usage.get("prompt_tokens_details") or {}
    return Usage(
        int(usage["prompt_tokens"]),
        int(usage.get("completion_tokens") or 0),
        int(details.get("cached_tokens") or 0),
        int(details.get("cache_creation_tokens") or details.get("cache_write_tokens") or 0),
    )


def _shares(usage: Usage, lengths: list[int]) -> list[Usage]:
    """The prompt's tokens in equal parts, and the replies' by their lengths."""

    def split(total: int, weights: list[int]) -> list[int]:
        whole = sum(weights)
        ends = [total * part // whole for part in itertools.accumulate(weights, initial=0)]
        return [end - start for start, end in itertools.pairwise(ends)]

    equal = [1] * len(lengths)
    return list(
        map(
            Usage,
            split(usage.input_tokens, equal),
            split(usage.output_tokens, lengths),
            split(usage.cache_read_tokens, equal),
            split(usage.cache_write_tokens, equal),
        )
    )
