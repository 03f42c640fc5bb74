"""What a run is made of: cases go in, replies come back, scores make tries pass or fail."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Required, TypedDict

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

if TYPE_CHECKING:

    class Message(TypedDict, total=False):
        """A chat message, with the keys that llmeval reads. One from the user may have others."""

        role: Required[str]
        content: Any
        """Text; None beside tool calls; or a list of parts, from an application."""
        images: list[Any]
        """Each `{file, sha256}`, or in a prompt's template, each name with its placeholders."""
        tool_calls: list[dict[str, Any]]
        tool_call_id: str
        name: str
        provider_data: dict[str, Any]
        """By API, what its provider wants to be sent again."""
        cache_marks: list[int | None]
        """Where cached prefixes end: at these offsets in its text, or with None, at its end."""

else:  # msgspec would drop the other keys of a TypedDict from a stored message
    Message = dict[str, Any]

Status = Literal["pass", "fail", "error", "ungraded"]
"""How a try or a score came out. `ungraded` is a value with no threshold to hold it against."""

Verdict = Literal["pass", "fail", "inconclusive"]
Winner = Literal["a", "b", "tie"]

ROLE_ALIASES = {"human": "user", "ai": "assistant"}

STEP_LIMIT = "step_limit"
"""The name of the one score of a try whose tool loop did not end. No metric has seen that try."""

ROW_COLUMNS = ("id", "expected", "output", "tags")
"""The columns of a flat row that say something about the case, besides being variables."""


class Data(Struct, frozen=True, omit_defaults=True):
    """Immutable, comparable, and written as JSON without the fields left at their defaults."""


class Usage(Data, frozen=True):
    """The tokens that a call was billed for. Usages can be added.

    Tokens read from or written to a prompt cache are among `input_tokens`.

    >>> Usage(120, 30) + Usage(10, 5)
    Usage(input_tokens=130, output_tokens=35, cache_read_tokens=0, cache_write_tokens=0)
    """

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
    """A tool that a reply asks for. `arguments` is data, or text if that was not valid JSON.

    >>> ToolCall("weather", {"city": "Oslo"}).arguments["city"]
    'Oslo'
    """

    name: str
    arguments: Any = None


Document = str | dict[str, Any]
"""Something that was retrieved: its text, or a mapping with `id`, `text` or both."""

StepKind = Literal["user", "model", "tool", "retrieval"]


class Step(Data, frozen=True):
    """One thing that happened in a try, between the prompt and the end.

    A `user` step has `text`. A `model` step has `text`, and may have `name`, `usage` and `cost`.
    A `tool` step has `name` and `arguments`, and once it has run, a `result` or an `error`. A
    `retrieval` step has `documents`, best first, and may have the query as its `text`.

    >>> step = Step("tool", name="weather", arguments={"city": "Oslo"}, result="rain")
    >>> Reply("Take an umbrella.", steps=[step]).steps[0].name
    'weather'
    """

    kind: StepKind
    name: str = ""
    text: str = ""
    arguments: Any = None
    result: Any = None
    error: str | None = None
    documents: Sequence[Document] | None = None
    usage: Usage | None = None
    cost: float | None = None
    latency: float | None = None
    finish_reason: str | None = None
    reasoning: str | None = None
    state: Any = None
    """On the step that ends a turn, the application's state at that point."""
    new_turn: bool = False
    """On a user step: it starts a turn, unlike a message within the application's own loop."""
    aside: bool = False
    """On a model step: its text came with a tool call, and a user may see it before the reply."""
    discount: float = 0
    """See `Reply.discount`."""
    tools: Sequence[str] | None = None
    """On an application's model step: the names of the tools that the model could call."""


class Reply(Data, frozen=True):
    """What a model or an application answered, and how it got there.

    An application may return one in place of bare text. `cost` is in US dollars. Throughout,
    None means "not known": an unknown cost is not free, and unreported steps are not no steps.

    >>> reply = Reply("Oslo.", usage=Usage(120, 3), context=[{"id": "d1", "text": "Oslo is..."}])
    >>> reply.context[0]["id"], reply.steps
    ('d1', None)
    """

    text: str = ""
    usage: Usage | None = None
    cost: float | None = None
    latency: float | None = None
    finish_reason: str | None = None
    reasoning: str | None = None
    tool_calls: Sequence[ToolCall] = ()
    """The tools that this last message asks for. Earlier calls are among the steps."""
    error: str | None = None
    """Why this reply, though paid for, cannot be graded."""
    redacted: bool = False
    """A secret in it was masked when it was stored, so grading it again could miss a leak."""
    steps: Sequence[Step] | None = None
    """An application may give chat messages here. Read steps through `core.transcript`."""
    context: Sequence[Document] | None = None
    """What was retrieved, best first."""
    state: Any = None
    """Data on how things stood at the end, such as a cart."""
    unreported: bool = False
    """The subject did not report its steps, so it may have taken more than those listed."""
    step_limit: int | None = None
    """The limit on a tool loop's model calls, if the try was ended for reaching it."""
    message: Message | None = None
    """If a model asks for tools: its reply as the chat message to send back with their results.

    That has the calls' ids, and under `provider_data` whatever else its provider wants again.
    """
    service_tier: str | None = None
    """The tier that a provider says it billed, such as `flex` or `priority`."""
    discount: float = 0
    """How much more it would have cost alone: without grouped tries or a cached prompt."""


class Score(Data, frozen=True):
    """What one metric made of one reply: a status, a value and the reason for them.

    >>> Score("number", "fail", 8, "the last number, 8, is not 9").status
    'fail'
    """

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
    """A judge's choice between responses a and b. With an `error` there is no `winner`.

    >>> Preference(winner="tie", reasoning="Always the first.", orders=("a", "b")).flipped
    True
    """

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
    """One scripted user message of a conversation, with the checks on the reply to it.

    >>> len(Case(turns=(Turn("What is 4 + 5?", 9, ("number",)), Turn("Thanks."))).turns)
    2
    """

    user: str
    expected: Any = UNSET
    metrics: tuple[Any, ...] = ()


class Case(Data, frozen=True):
    """One input to test, with what is expected of the reply.

    Without an expectation, `expected` is `msgspec.UNSET`, since None is an expectation too.

    >>> Case({"a": 4, "b": 5}, expected=9, name="small", tags=("easy",)).label
    'small'
    """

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
    """A hash of what is asked, whatever the case's name, place or expectation. Repeats of one
    question end in their names, or in `-2`, `-3` and so on."""
    steps: tuple[Step, ...] | None = None
    """The steps that led to a recorded reply."""
    context: tuple[Document, ...] | None = None
    """What was retrieved for a recorded reply."""
    unreported: bool = False
    """Its `steps` come from a trace that may not show them all."""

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


class Slot(NamedTuple):
    """Where a try stands in the store: its variant's id, its case's position and its number."""

    variant: int
    position: int
    number: int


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


def with_only(case: Case, names: Collection[str] | None) -> Case:
    """A copy of a case with only the variables in `names`. With None, the case as it is."""
    if names is None:
        return case
    return replace(case, input={name: value for name, value in case.input.items() if name in names})


def not_asked(case: Case) -> tuple[str, ...]:
    """The columns of a case's row that are no part of its question."""
    return ROW_COLUMNS if case.steps is None else (*ROW_COLUMNS, "steps")


def posed(messages: list[Message], case: Case) -> list[Message]:
    """The question as messages: the prompt, or without one, the case's input as a user's."""
    if messages:
        return messages
    hidden = not_asked(case)
    lines = (f"{name}: {value}" for name, value in case.input.items() if name not in hidden)
    return [{"role": "user", "content": "\n".join(lines)}]
