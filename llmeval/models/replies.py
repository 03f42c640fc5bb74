"""Reads a chat completion, from either transport, into replies."""

import itertools
import re
from typing import Any

from msgspec.structs import replace

from llmeval.core import jsontext
from llmeval.core.types import Reply, ToolCall, Usage
from llmeval.models.catalog import FREE, Rates
from llmeval.models.errors import no_completion

# Some chat templates open the tag themselves, so that the reply only closes it.
_THOUGHT = re.compile(
    r"\s*<(think|thinking)>(.*?)(?:</\1>\s*|\Z)|((?:(?!<think>).)*?)^</think>\s*",
    re.DOTALL | re.MULTILINE,
)
_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
_ENDED = ("end_turn", "stop_sequence", "eos")
_BROKEN_OFF = {
    *("error", "abort", "cancelled", "insufficient_system_resource", "content_filter", "safety"),
    *("recitation", "blocklist", "prohibited_content", "spii", "malformed_function_call"),
    *("malformed_response", "unexpected_tool_call", "too_many_tool_calls"),
}


def answered(reply: Reply) -> Reply:
    """A reply with any `<think>` block set apart, and with an `error` if that leaves no answer.

    Half an answer or none at all would pass any check that something is absent.
    """
    text, finish = reply.text, reply.finish_reason
    if ("<think" in text or "</think>" in text) and (match := _THOUGHT.match(text)):
        thought = reply.reasoning or (match[2] or match[3] or "").strip()
        reply = replace(reply, text=text[match.end() :], reasoning=thought)
    if finish in _BROKEN_OFF:
        return replace(reply, error=f'the provider broke off its reply (finish reason "{finish}")')
    if reply.tool_calls or reply.text.strip():
        return reply
    if finish in _CUT_OFF:
        problem = 'the reply hit the token limit before any answer. Raise "max_tokens"'
    elif finish not in (None, "stop"):
        problem = f'the provider gave no answer (finish reason "{finish}")'
    elif reply.reasoning:
        problem = "the reply holds reasoning, but no answer"
    else:
        return reply
    return replace(reply, error=problem)


def read(completion: Any, rates: Rates | None, latency: float) -> list[Reply]:
    """One reply per choice. Their usages add up to the request's exactly."""
    try:
        if completion.get("error") or not completion["choices"]:
            raise no_completion(completion)
        usage = _usage(completion.get("usage"))
        cost = rates.cost(usage) if rates and usage else 0.0 if rates is FREE else None
        found = [_choice(choice, usage, cost, latency) for choice in completion["choices"]]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise no_completion(completion) from None
    if len(found) == 1 or usage is None:
        return found
    shares = _shares(usage, [1 + len(reply.text) + len(reply.reasoning or "") for reply in found])
    weights = [rates.cost(share) if rates else 0 for share in shares]
    scale = cost / sum(weights) if cost else 0  # above 1 where the whole prompt is in a higher tier
    return [
        replace(reply, usage=share, cost=None if cost is None else weight * scale)
        for reply, share, weight in zip(found, shares, weights, strict=True)
    ]


def _choice(choice: Any, usage: Usage | None, cost: float | None, latency: float) -> Reply:
    message = choice["message"]
    content = message.get("content") or message.get("refusal") or ""
    if not isinstance(content, str):
        content = "".join(part["text"] for part in content if part["type"] == "text")
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    calls = tuple(map(_tool_call, message["tool_calls"])) if message.get("tool_calls") else ()
    finish = "error" if choice.get("error") else choice.get("finish_reason")
    if finish == "stop" and (details := choice.get("provider_specific_fields")):
        finish = details.get("native_finish_reason", finish)  # litellm calls any unknown one "stop"
    finish = str(finish or ("stop" if content or calls else "none")).lower()
    finish = "stop" if finish in _ENDED else finish
    thought = str(reasoning) if reasoning else None
    return answered(Reply(content, usage, cost, latency, finish, thought, calls))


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
    prompt = int(usage["prompt_tokens"])
    return Usage(
        prompt,
        # Some servers count reasoning in the total alone.
        max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - prompt),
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
