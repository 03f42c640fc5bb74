"""What a run is made of: cases go in, replies come back, scores make tries pass or fail."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

Message = dict[str, Any]
"""A chat message: `role`, `content`, and in a prompt that asks for them, `images`."""

Status = Literal["pass", "fail", "error", "ungraded"]
"""How a try or a score came out. `ungraded` is a value with no threshold to hold it against."""

Verdict = Literal["pass", "fail", "inconclusive"]
Winner = Literal["a", "b", "tie"]

ROLE_ALIASES = {"human": "user", "ai": "assistant"}

ROW_COLUMNS = ("id", "expected", "output", "tags")
"""The columns of a flat row that say something about the case, besides being variables."""


class Data(Struct, frozen=True, omit_defaults=True):
    """Immutable, comparable, and written as JSON without the fields left at their defaults."""


class Usage(Data, frozen=True):
    """Tokens billed. Those read from or written to a prompt cache are among `input_tokens`."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )


class ToolCall(Data, frozen=True):
    """A tool that the model asked for. `arguments` is text if the model's JSON did not parse."""

    name: str
    arguments: Any = None


class Reply(Data, frozen=True):
    """One sample from a model. `cost` is in US dollars; None means unknown, never free."""

    text: str = ""
    usage: Usage | None = None
    cost: float | None = None
    latency: float | None = None
    finish_reason: str | None = None
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    error: str | None = None
    """Why this reply, though paid for, holds no answer."""
    redacted: bool = False
    """It was stored without a secret that it held. Graded again, a leak would pass."""
    earlier: tuple["Reply", ...] = ()
    """In a scripted conversation, the replies before this one, which includes their usage."""


class Score(Data, frozen=True):
    """What one metric made of one reply."""

    name: str
    status: Status
    value: Any = None
    reason: str = ""
    normalized: float | None = None
    """`value` on 0..1, where it has a `scale`. A boolean value's is 0 or 1."""
    scale: tuple[float, float] | None = None
    skip: bool = False
    usage: Usage | None = None
    cost: float | None = None
    parts: tuple["Score", ...] = ()
    """The criteria that a judge graded one by one."""
    votes: tuple["Score", ...] = ()
    """Each panel member's score, named by its model."""


class Preference(Data, frozen=True, kw_only=True):
    """A judge's choice between responses a and b. With an `error` there is no `winner`."""

    winner: Winner | None
    reasoning: str
    orders: tuple[Winner, ...] = ()
    """Its choice when a came first, and when b did."""
    error: str | None = None
    usage: Usage | None = None
    cost: float | None = None

    @property
    def flipped(self) -> bool:
        """Whether the order changed the verdict, which makes it a tie."""
        return len(set(self.orders)) > 1


class Try(Data, frozen=True):
    """One sample of one case, numbered from 1. `status` is None until it has been scored."""

    number: int
    status: Status | None = None
    reply: Reply | None = None
    scores: tuple[Score, ...] = ()
    error: str | None = None
    cached: bool = False
    """The reply came from an earlier run, so this run did not pay for it."""


class Turn(Data, frozen=True):
    """One scripted user message, and the checks on the reply to it."""

    user: str
    expected: Any = UNSET
    metrics: tuple[Any, ...] = ()


class Case(Data, frozen=True):
    """One input. `expected` is `msgspec.UNSET` when there is none, as null is an expectation."""

    input: dict[str, Any] = {}
    expected: Any = UNSET
    name: str = ""
    tags: tuple[str, ...] = ()
    skip: bool = False
    """Shown but not gating. In a run, also true if its test or each of its metrics is skipped."""
    metrics: tuple[Any, ...] = ()
    history: tuple[Message, ...] = ()
    turns: tuple[Turn, ...] = ()
    outputs: tuple[str, ...] | UnsetType = UNSET
    """Recorded replies, one per try."""
    where: str = ""
    """Where it was written, as errors name it: `data/sums.csv: row 3`."""
    position: int = 0
    """Its place among the variant's cases, from 1."""
    key: str = ""
    """Names what is asked, whatever the case's name, place or expectation. Repeats of one
    question end in their names, or in `-2`, `-3` and so on."""

    @property
    def label(self) -> str:
        """What reports and exports call the case: its name, or else its position."""
        return self.name or str(self.position)


class Entry(Data, frozen=True):
    """One case under one variant, with the tries that have been made."""

    case: Case
    messages: list[Message]
    tries: list[Try]
    verdict: Verdict


def total_usage(parts: Sequence[Any]) -> tuple[Usage | None, float | None]:
    """The `usage` and the `cost` of several replies or scores. Each is unknown if any one's is."""
    usages = [part.usage for part in parts if part.usage is not None]
    costs = [part.cost for part in parts if part.cost is not None]
    return (
        sum(usages, Usage(0, 0)) if len(usages) == len(parts) else None,
        sum(costs) if len(costs) == len(parts) else None,
    )


def prompt_text(messages: list[Message]) -> str:
    """A lone user message's text, or a conversation as `role: text` paragraphs."""
    if len(messages) == 1 and messages[0]["role"] == "user":
        return str(messages[0]["content"])
    return "\n\n".join(f"{message['role']}: {message.get('content') or ''}" for message in messages)


def posed(messages: list[Message], case: Case) -> str:
    """What was asked, for a judge: the prompt, or where there is none, the case's input."""
    lines = (f"{name}: {value}" for name, value in case.input.items() if name not in ROW_COLUMNS)
    return prompt_text(messages) if messages else "\n".join(lines)
