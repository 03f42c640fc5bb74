"""Batch jobs and their requests, as the engine and the store both know them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, Protocol

from msgspec import Struct

from llmeval.core.calls import PaidCall
from llmeval.core.types import Reply, Slot

KEPT_FOR = 29 * 24 * 3600  # seconds for which each provider knows a job
AT_ONCE = 1000  # requests that are kept in memory, and then stored together

JobState = Literal["queued", "sending", "sent", "collected"]
"""A job is `sending` from just before it is submitted, until the provider has confirmed it."""


class BatchJob(Struct, kw_only=True):
    """Some requests to one model, which its provider answers together."""

    name: str
    """Random, so that it tells this job from any other at the provider."""
    model: str
    """The model's `identity`."""
    size: int = 0
    state: JobState = "queued"
    sent: float = 0
    """When it was submitted, in seconds since 1970."""
    remote: str = ""
    """The provider's id for it."""

    def request_id(self, number: int) -> str:
        return f"{self.name}-{number}"

    def number_of(self, request_id: str) -> int | None:
        """The inverse of `request_id`; None for a request of some other job."""
        name, _, number = request_id.rpartition("-")
        return int(number) if name == self.name and number.isdecimal() else None


class BatchRequest(Struct, kw_only=True, gc=False):
    """One request of a job. It has `replies` or an `error` once the job has been collected."""

    key: str
    """A hash of the model, the messages and the try's number."""
    call: PaidCall
    token_limit: int | None = None
    """The budget's own limit on each reply."""
    replies: list[Reply] | None = None
    error: str | None = None


class BatchStore(Protocol):
    """Where a run's jobs are written down, with those of the runs that it goes on from."""

    def unfinished(self) -> list[BatchJob]:
        """The jobs that a provider has, or may have, and that have not been collected."""

    def add(self, job: BatchJob, requests: Sequence[BatchRequest]) -> None:
        """Write down a job and its latest requests, each with a call in the ledger."""

    def update(self, job: BatchJob) -> None:
        """Write down a job's new state."""

    def remove(self, job: BatchJob) -> None:
        """Forget a job that no provider has."""

    def find(self, key: str, slot: Slot | None) -> BatchRequest | None:
        """The request with a key: for a `slot`, one that no other case of this run has taken."""

    def open_requests(self, job: BatchJob, numbers: Iterable[int]) -> dict[int, BatchRequest]:
        """Those of a job's requests with these numbers that have no result yet."""

    def settle(self, job: BatchJob, requests: Mapping[int, BatchRequest]) -> None:
        """Write down some requests' results and cost, by number.

        One with neither replies nor an error is forgotten, so that it is made again.
        """
