"""The events by which the engine reports progress to the store, the progress bar and listeners."""

from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct

from llmeval.core.runs import VariantInfo
from llmeval.core.types import Case, Message, Score, Try, Verdict

Kind = Literal[
    "entry_started",
    "generating_response",
    "response_generated",
    "running_evaluation",
    "evaluation_completed",
    "try_completed",
    "entry_completed",
]


class Progress(Struct, gc=False):
    """An entry while the engine works on it. `Entry` is its form in the store."""

    variant: VariantInfo
    case: Case
    messages: list[Message]
    request: str
    """A hash of everything that determines a reply."""
    grading: str
    """A hash of everything that determines a reply's scores."""
    tries: dict[int, Try]
    verdict: Verdict | None = None


class Event(Struct, frozen=True, gc=False):
    """Something that happened to an entry, as a run's `listeners` receive it.

    Between `entry_started` and `entry_completed`, each try has a `number` and goes through the
    other kinds in order, with one pair of evaluation events per `metric`. A try whose reply is
    reused has no `generating_response`; one without a usable reply has no evaluation.

    >>> import llmeval
    >>> def show(event):
    ...     if event.kind == "try_completed":
    ...         print(event.number, event.attempt.status)
    >>> _ = llmeval.run(["prompts=math", "n_tries=1"], listeners=[show])
    1 pass
    """

    kind: Kind
    entry: Progress
    number: int | None = None
    metric: str | None = None
    score: Score | None = None

    @property
    def attempt(self) -> Try | None:
        """The try as it stands: with its reply from `response_generated` on."""
        return self.entry.tries.get(self.number or 0)


Listener = Callable[[Event], object]


def broadcast(listeners: Sequence[Listener]) -> Listener:
    """One listener that tells all of these, in order."""

    def tell(event: Event) -> None:
        for listener in listeners:
            listener(event)

    return listeners[0] if len(listeners) == 1 else tell
