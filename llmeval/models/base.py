"""What the engine and the judges know of a model."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol

from llmeval.core.settings import ModelSettings
from llmeval.core.types import Case, Data, Message, Reply
from llmeval.models.catalog import Rates
from llmeval.usercode import FileChange


class CacheMark(NamedTuple):
    """The end of a prefix that the provider should cache."""

    message: int
    """The index of a message; -1 stands for the tools, which come before them all."""
    offset: int | None
    """A place in that message's text; None for its end."""


class Caching(Data, frozen=True):
    """How a model's provider caches the starts of prompts."""

    scope: str
    """Requests with the same scope can read each other's entries."""
    shortest: int
    """The fewest tokens that it caches."""
    tools_size: int
    """The bytes of the tools' definitions, with which every prompt begins."""
    token_price: float
    """US dollars for a prompt's token that is not cached."""
    unmarked_role: str | None = None
    """The role whose messages are sent without marks in its format."""
    works_in_batches: bool = False
    """Whether its provider says that the requests of a batch job read each other's entries."""


class Request(Data, frozen=True):
    """Asks for `count` samples, the first of which is try `number`."""

    messages: list[Message]
    number: int = 1
    count: int = 1
    case: Case | None = None
    """With the shared variables in its input. A judge's request has none."""
    session: str = ""
    """The same for all turns of an application's try."""
    max_tokens: int | None = None
    """A budget's limit on each reply, where the user has set none."""
    cache_marks: tuple[CacheMark, ...] | None = None
    """What the provider should cache. None leaves that to it."""
    continued: bool | None = None
    """Whether its try will send a request that begins with these messages; None if not known."""


class ModelInfo(Data, frozen=True, kw_only=True):
    """What decides how a model's calls are scheduled, priced and reused."""

    name: str
    """In one spelling, however it was typed."""
    kind: Literal["chat", "application", "recorded"] = "chat"
    """Only a chat model answers from its messages alone, so only its replies are cached."""
    endpoint: str
    """Models with the same endpoint share its limits."""
    identity: str
    """A hash that, with the messages and the try's number, determines a reply."""
    rates: Rates | None
    instance: int = 0
    """Tells apart, within one process, functions that share a name and a source."""
    embeds: bool = False
    """It turns one text into a vector: see `models.embeddings`."""
    reasons: bool = False
    optional: tuple[str, ...] = ()
    """The settings that it does without if they are refused, as a judge does its temperature."""
    longest_reply: int | None = None
    """The most tokens that it can write in one reply, where that is known."""
    lowest_limit: int = 1
    """It refuses a limit on a reply's tokens that is lower than this."""
    notice: str | None = None
    """What its user should be told before a run, such as that the model is about to end."""
    caching: Caching | None = None
    takes_batches: bool = False


class Model(Protocol):
    """A model or an application, with its parameters."""

    settings: ModelSettings
    info: ModelInfo
    group: int
    """The most samples that one request may ask for. It can fall as a server shows its limits."""
    slots: int | None
    """How many requests it serves at once, where that is known."""
    files: Sequence[FileChange]
    """The data files that an application has read so far."""

    @property
    def loaded(self) -> bool: ...

    def load(self) -> None:
        """Find its key, and do any slow preparation, such as a download. Raises ConfigError."""

    async def generate(self, request: Request) -> list[Reply]:
        """Make one attempt: at least one reply, if fewer than were asked for, or ModelError."""


class ModelClient(Protocol):
    """Calls a model within a run's limits, retries, budget and store."""

    async def ask(
        self, model: Model, messages: list[Message], usable: Callable[[Reply], bool] | None = None
    ) -> Reply:
        """One reply. An identical request gets the same one, unless it was not `usable`."""
