"""What the providers' batch APIs have in common."""

import asyncio
import contextlib
import json
import os
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from typing import IO, Any, NamedTuple

from llmeval.core.batches import BatchJob
from llmeval.core.errors import ModelError
from llmeval.core.jsontext import as_text
from llmeval.core.types import Reply
from llmeval.models import errors
from llmeval.models.providers.direct import Direct
from llmeval.models.requests import ChatRequest

Result = tuple[str, list[Reply] | ModelError]
"""A request's id, with its replies or the reason why it has none."""

CLOCK_SKEW = 24 * 3600  # seconds by which this machine's clock may differ from a provider's
QUIET_LIMIT = 300  # seconds that one exchange with a batch API may take, besides its transfer

_SLOWEST_TRANSFER = 50_000  # bytes a second
_CHUNK = 1 << 20


class JobStatus(NamedTuple):
    """How far a provider has come with a job."""

    ended: bool
    done: int
    """The requests that it has dealt with so far."""
    data: dict[str, Any]
    """Its own description of the job, which says where the results are."""
    problem: str | None = None
    """Why the job ended early, such as "expired"."""


class Undecided(Exception):
    """It cannot be told yet whether the provider has a job."""


class BatchApi:
    """One model's way into its provider's batch API. Each coroutine may raise ModelError."""

    most_requests: int
    most_bytes: int
    """The limits of one job."""
    separator = b","
    """What stands between two rows."""

    def __init__(self, provider: Direct, model: str) -> None:
        self._http, self._api, self._model = provider.http, provider.api, model

    def row(self, request_id: str, request: ChatRequest) -> dict[str, Any]:
        """One request, as a job lists it."""
        raise NotImplementedError

    async def submit(self, job: BatchJob, rows: IO[bytes]) -> str:
        """Create a job, and return the provider's id. After a `billable` error it may exist."""
        raise NotImplementedError

    async def find(self, job: BatchJob) -> str | None:
        """The id of a job whose creation was never confirmed; None if the provider has none."""
        raise NotImplementedError

    async def status(self, remote: str) -> JobStatus:
        raise NotImplementedError

    async def results(self, job: BatchJob, status: JobStatus) -> AsyncIterator[Result | None]:
        """The results of a job that has ended, in any order. Some may be missing or repeated.

        None stands for a row that cannot be read, which must not cost the rows after it.
        """
        async for row in self._rows(job, status):
            try:
                result = self._result(row)
            except errors.MALFORMED:
                result = None
            yield result

    def _rows(self, job: BatchJob, status: JobStatus) -> AsyncGenerator[Any, None]:
        """The rows of a job's results, as the provider wrote them."""
        raise NotImplementedError

    def _result(self, row: Any) -> Result:
        raise NotImplementedError

    async def _get(self, path: str, **query: str | int | None) -> Any:
        given = {name: value for name, value in query.items() if value}
        with _timed_out():
            async with asyncio.timeout(QUIET_LIMIT):
                return await self._http.request("GET", path, query=given)

    async def _post(self, path: str, body: Any) -> Any:
        with _timed_out():
            async with asyncio.timeout(QUIET_LIMIT):
                return await self._http.post(path, body)

    async def _upload(
        self, path: str, head: str, rows: IO[bytes], tail: str, kind: str = "application/json"
    ) -> Any:
        """Post the rows between a head and a tail, without holding them in memory."""
        size = len(head.encode()) + rows.seek(0, os.SEEK_END) + len(tail.encode())

        async def body() -> AsyncIterator[bytes]:
            yield head.encode()
            rows.seek(0)
            while chunk := rows.read(_CHUNK):
                yield chunk
            yield tail.encode()

        headers = {"Content-Type": kind, "Content-Length": str(size)}
        with _timed_out():
            async with asyncio.timeout(QUIET_LIMIT + size / _SLOWEST_TRANSFER):
                return await self._http.request("POST", path, body(), headers=headers)

    async def _download(self, path: str, **query: str) -> AsyncGenerator[Any, None]:
        """The rows of a file of JSON Lines, with None for a line that is not JSON."""
        with tempfile.TemporaryFile() as file:
            with _timed_out():
                await self._http.download(path, file, query, quiet_limit=QUIET_LIMIT)
            file.seek(0)
            for line in file:
                if line.strip():
                    yield _parsed(line)

    def _decoded(self, body: Any) -> list[Reply] | ModelError:
        try:
            return self._api.decode(body)
        except ModelError as error:
            return error


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def refused(error: Any) -> ModelError:
    """The error for a request that a provider took up, and then refused or failed."""
    return ModelError(f"the batch job gave an error: {errors.detail(as_text(error))}.")


def not_run(reason: str) -> ModelError:
    """The error for a request that its job never came to. It is not billed."""
    return ModelError(f"the batch job {reason} before this request was answered.")


@contextlib.contextmanager
def _timed_out() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise ModelError("the batch API did not answer.", "timeout", billable=True) from None


@contextlib.contextmanager
def understood() -> Iterator[None]:
    """Turn an answer of an unexpected shape into a ModelError. The job may exist all the same."""
    try:
        yield
    except errors.MALFORMED as error:
        message = f"the batch API's answer cannot be read ({type(error).__name__}: {error})."
        raise ModelError(message, "transient", billable=True) from None
