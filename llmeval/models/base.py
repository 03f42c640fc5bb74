"""What the engine and the judges know of a model."""

from collections.abc import Callable
from typing import Protocol

from llmeval.core.settings import ModelSettings
from llmeval.core.types import Case, Data, Message, Reply
from llmeval.models.catalog import Rates


class Request(Data, frozen=True):
    """Asks for `count` samples, the first of which is try `number`."""

    messages: list[Message]
    number: int = 1
    count: int = 1
    case: Case | None = None
    """With the shared variables in its input. A judge's request has none."""


class ModelInfo(Data, frozen=True, kw_only=True):
    """What decides how a model's calls are scheduled, priced and reused."""

    name: str
    """In one spelling, however it was typed."""
    endpoint: str
    """Models with the same endpoint share its limits."""
    identity: str
    """With the messages and the try's number, determines a reply."""
    rates: Rates | None
    reads_case: bool = False
    """It answers from the case and from code that may change, so its replies are not cached."""
    instance: int = 0
    """Tells apart, within one process, functions that share a name and a source."""
    reasons: bool = False
    optional: tuple[str, ...] = ()
    """The keys of its requests that it does without if they are refused."""


class Model(Protocol):
    """A model with its parameters."""

    settings: ModelSettings
    info: ModelInfo
    group: int
    """The most samples that one request may ask for. It can fall as a server shows its limits."""
    slots: int | None
    """How many requests it serves at once, where that is known."""

    @property
    def loaded(self) -> bool: ...

    def load(self) -> None:
        """Do any slow preparation, such as a download. Calling it again does nothing."""

    async def generate(self, request: Request) -> list[Reply]:
        """Make one attempt: at least one reply, if fewer than were asked for, or ModelError."""


class ModelClient(Protocol):
    """Calls a model within a run's limits, retries, budget and store."""

    async def ask(
        self, model: Model, messages: list[Message], usable: Callable[[Reply], bool] | None = None
    ) -> Reply:
        """One reply. An identical request gets the same one, unless it was not `usable`."""
