"""The interface of the ledger, through which the engine has the store record each paid call."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from llmeval.core.types import Reply, Slot

Purpose = Literal["subject", "judge", "user", "tool", "comparison", "review", "counted"]
"""What a call is for. The first three are a run's own cost, and count against its budget.

A `tool`'s row is free. It keeps a Python tool's result for a try that is resumed, as a reply with
that one step, with the try's session as its text, and with its state if the call changed that.

A run with a limit on its calls also has a `counted` row for each request, answered or not.
"""

BEFORE_RESEND = ContextVar[Callable[[], Awaitable[None]] | None]("before_resend", default=None)
"""What a model awaits before it sends a refused request again by itself. It may raise Stopped."""


class PaidCall(Struct, kw_only=True, gc=False):
    """One request to a model, which is one row of the ledger."""

    purpose: Purpose
    slot: Slot | None = None
    """The try that it was made for. If several tries share the request, the first."""
    samples: int = 1
    worst_case: float | None = None
    """What a budget set aside for it, which counts as spent until its `cost` is known."""
    answered: bool = False
    cost: float | None = None
    partial_cost: float = 0
    """What an application is known to have spent before it failed, if its `cost` is not known."""
    saved: float | None = None
    """What prompt caching took off its cost. It is negative for a call that wrote the cache."""
    reply: Reply | None = None
    """The reply, if no try stores it: a judge's, say."""
    key: str | None = None
    """The hash by which `Ledger.find` returns the reply. None if it must not be reused."""
    row: int | None = None

    @property
    def counted(self) -> float:
        """What a budget counts for it: its cost, or its worst case if that is not known."""
        return (self.worst_case or 0.0) + self.partial_cost if self.cost is None else self.cost


class Charge(NamedTuple):
    """How a call goes into the ledger."""

    purpose: Purpose
    slot: Slot | None = None
    keep: bool = False
    """Whether the ledger holds the reply, as no try will."""
    key: str | None = None
    """Finds the reply again, if it is whole and `usable`."""
    usable: Callable[[Reply], bool] | None = None
    nested: bool = False
    """An application is waiting for it."""
    may_wait: bool = False
    """It may go into a batch job, since none of the user's code is waiting for it."""

    def keep_reply(self, call: PaidCall, reply: Reply) -> None:
        """Put a reply into its call, with the key if it may be reused."""
        call.reply = reply
        if not reply.error and (self.usable is None or self.usable(reply)):
            call.key = self.key


class Ledger(Protocol):
    """Where each paid call is written down once."""

    async def open(self, call: PaidCall) -> None:
        """Write a call down before it is sent, so that a kill cannot make a budget forget it."""

    def close(self, call: PaidCall) -> None:
        """Write down how a call ended. It need not have been opened."""

    def discard(self, call: PaidCall) -> None:
        """Forget an opened call that is known to have cost nothing."""

    def find(self, key: str, *, cache: bool) -> Reply | None:
        """The reply that this run has under a key, or with `cache`, that any run has."""

    def find_step(self, key: str, variant: int, *, cache: bool) -> Reply | None:
        """Likewise for a step of a try. That is a sample, so no other variant of a run has it."""

    def flush(self) -> None:
        """Make sure that all is written."""


class NoLedger:
    """A ledger that keeps nothing, for calls that are made outside a project."""

    async def open(self, call: PaidCall) -> None:
        pass

    def close(self, call: PaidCall) -> None:
        pass

    def discard(self, call: PaidCall) -> None:
        pass

    def find(self, key: str, *, cache: bool) -> Reply | None:
        return None

    def find_step(self, key: str, variant: int, *, cache: bool) -> Reply | None:
        return None

    def flush(self) -> None:
        pass
