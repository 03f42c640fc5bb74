"""What is done to every reply, whoever gave it: its reasoning set apart, its ending checked."""

import itertools
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import astuple, replace

from llmeval.core.types import Reply, Step, Usage, total_usage
from llmeval.models.catalog import FREE, Rates

NO_FINISH_REASON = "none"
LENGTH = "length"
"""The finish reason of a reply that a limit on its tokens cut off."""

_ENDED = {"stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed"}
_CALLED_TOOLS = {"tool_calls", "tool_call", "tool_use", "function_call"}
_CUT_OFF = {LENGTH, "max_tokens", "max_output_tokens"}
_MOST_TOKENS = 2**53
_FAR_SHORT = 256  # tokens
_CUT_BY_ANOTHER_LIMIT = (
    "the reply was cut off by a token limit that you did not set. "
    'Set "max_tokens" to allow more, or to have replies graded as they are when cut there'
)

_REASONING_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "[THINK]": "[/THINK]",
    "<seed:think>": "</seed:think>",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, _REASONING_TAGS))})")
# A tag in quotes or in code is being talked about.
_CLOSING = re.compile(
    rf"""(?<![`"'])(?:{"|".join(map(re.escape, _REASONING_TAGS.values()))})"""
    rf"""|(?:{"|".join(map(re.escape, _REASONING_TAGS.values()))})(?![`"'])"""
)


def tidied(reply: Reply) -> Reply:
    """A reply with its reasoning set apart, and with its finish reason in one spelling."""
    finish = reply.finish_reason
    if finish and finish != "stop":
        finish = finish.lower()
        finish = "stop" if finish in _ENDED else LENGTH if finish in _CUT_OFF else finish
        reply = replace(reply, finish_reason=finish)
    if "<" not in reply.text and "[" not in reply.text and "◁" not in reply.text:
        return reply
    thoughts, answer = _split_reasoning(reply.text)
    if not thoughts:
        return reply
    return replace(reply, text=answer, reasoning=reply.reasoning or "\n".join(thoughts).strip())


def _split_reasoning(text: str) -> tuple[list[str], str]:
    """The blocks of reasoning at the start of a text, and what follows them."""
    thoughts = []
    # Some chat templates open the block themselves, so that the reply only closes it.
    closing = _CLOSING.search(text)
    if closing and not any(tag in text[: closing.start()] for tag in _REASONING_TAGS):
        thoughts.append(text[: closing.start()])
        text = text[closing.end() :].lstrip()
    while opening := _OPENING.match(text):
        thought, _, rest = text[opening.end() :].partition(_REASONING_TAGS[opening[1]])
        thoughts.append(thought)
        text = rest.lstrip()
    return thoughts, text


def with_ending_of_steps(reply: Reply, sound: Sequence[Step] = ()) -> Reply:
    """A reply with the finish reason of the model's call behind it, if that call ended badly.

    The calls behind a conversation's earlier replies count too. Those among `sound` have been
    checked already, against their own limits.
    """
    if not reply.steps or reply.finish_reason not in (None, "stop"):
        return reply
    for step in _replying_steps(reply):
        if step.error and step.text and step.text.strip() == reply.text.strip():
            return replace(reply, error=f"the model's call broke off: {step.error}")
        # Frameworks also write "FinishReason.STOP" and "tool-calls".
        finish = (step.finish_reason or "stop").rpartition(".")[2].lower().replace("-", "_")
        if finish not in _ENDED and finish not in _CALLED_TOOLS and step not in sound:
            return replace(reply, finish_reason=LENGTH if finish in _CUT_OFF else finish)
    return reply


def _replying_steps(reply: Reply) -> Iterator[Step]:
    """Each turn's last model call. In the last turn, one that has the reply's text goes first."""
    calls: list[Step] = []
    for step in reply.steps or ():
        if step.new_turn:
            yield from calls[-1:]
            calls = []
        elif step.kind == "model":
            calls.append(step)
    same = [step for step in calls if step.text and step.text.strip() == reply.text.strip()]
    # A step without a finish reason may only repeat what the call before it wrote.
    told = [step for step in same if step.finish_reason]
    yield from (told or same or calls)[-1:]


def checked(replies: list[Reply], own_limit: int | None) -> list[Reply]:
    """One request's replies, each with an `error` unless it is known to be whole."""
    if len(replies) == 1 and replies[0].finish_reason == "stop" and not replies[0].reasoning:
        return replies
    usage = total_usage(replies)[0]
    if own_limit and usage and usage.output_tokens < min(own_limit / 2, own_limit - _FAR_SHORT):
        own_limit = None  # whatever cut it off, that limit did not
    problems = (why_not_whole(reply, own_limit=bool(own_limit)) for reply in replies)
    return [
        replace(reply, error=problem) if problem and not reply.error else reply
        for reply, problem in zip(replies, problems, strict=True)
    ]


def why_not_whole(reply: Reply, *, own_limit: bool) -> str | None:
    """Why a reply cannot be graded; None if it is known to be whole.

    Half an answer would pass any check that something is absent. One that is cut off by the user's
    `own_limit` is graded, since the application would deliver it so.
    """
    finish = reply.finish_reason
    answered = bool(reply.tool_calls or reply.text.strip())
    if finish is None or finish in _ENDED or finish in _CALLED_TOOLS:
        if not answered and reply.reasoning:
            return "the reply holds reasoning, but no answer"
        if finish not in _CALLED_TOOLS or reply.tool_calls or reply.steps:
            return None
        if answered:  # which would pass a ban on the call that was lost
            return f'the reply ends for a tool call, but holds none (finish reason "{finish}")'
    if finish in _CUT_OFF:
        if not answered:
            return 'the reply hit the token limit before any answer. Raise "max_tokens"'
        return None if own_limit else _CUT_BY_ANOTHER_LIMIT
    if not answered:
        return f'the provider gave no answer (finish reason "{finish}")'
    return f'the provider broke off its reply (finish reason "{finish}")'


def blocked(finish: str, *details: object) -> str | None:
    """The error for a reply with a bad ending, if the provider said more about it than its name."""
    said = "; ".join(" ".join(str(detail).split()).rstrip(".") for detail in details if detail)
    if not said or finish in _ENDED or finish in _CALLED_TOOLS or finish in _CUT_OFF:
        return None
    return f'the provider gave no whole answer (finish reason "{finish}"): {said[:400]}'


def priced(replies: list[Reply], rates: Rates | None, latency: float | None) -> list[Reply]:
    """One request's replies, each with its share of the usage and the cost. They add up exactly."""
    usage, cost = replies[0].usage, replies[0].cost
    if usage and not is_plausible(usage):
        usage = None
    if usage is None:
        cost = 0.0 if rates is FREE else None
        return [replace(reply, usage=None, cost=cost, latency=latency) for reply in replies]
    if rates and (cost is None or rates.given):
        rates = rates.at(replies[0].service_tier)
        cost = rates.cost(usage)
    if len(replies) == 1:
        discount = _discount(usage, usage, cost, rates)
        return [replace(replies[0], cost=cost, latency=latency, discount=discount)]
    shares = _shares(usage, [1 + len(reply.text) + len(reply.reasoning or "") for reply in replies])
    weights = [rates.cost(share) if rates else 0 for share in shares]
    weights = weights if any(weights) else [1] * len(shares)
    scale = cost / sum(weights) if cost else 0  # above 1 where the whole prompt is in a higher tier
    costs = [None if cost is None else weight * scale for weight in weights]
    return [
        replace(
            reply,
            usage=share,
            cost=own,
            latency=latency,
            discount=_discount(usage, share, own, rates),
        )
        for reply, share, own in zip(replies, shares, costs, strict=True)
    ]


def _discount(whole: Usage, share: Usage, cost: float | None, rates: Rates | None) -> float:
    """How much more a reply would have cost with a request of its own, and without a cache."""
    is_plain = share is whole and not (whole.cache_read_tokens or whole.cache_write_tokens)
    if is_plain or cost is None or rates is None:
        return 0
    return rates.list_cost(Usage(whole.input_tokens, share.output_tokens)) - cost


def cache_saving(replies: list[Reply], rates: Rates | None) -> float | None:
    """What the provider's prompt cache took off one request's cost; None if it played no part."""
    first = replies[0].usage  # which has the least of each share
    if not (rates and first and (first.cache_read_tokens or first.cache_write_tokens)):
        return None
    usage = total_usage(replies)[0]
    return rates.list_cost(usage) - rates.cost(usage) if usage else None


def is_plausible(usage: Usage) -> bool:
    """Whether each count is one that a bill could have."""
    counts: tuple[int, ...] = astuple(usage)
    return min(counts) >= 0 and max(counts) < _MOST_TOKENS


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
