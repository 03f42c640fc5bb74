"""Anthropic's Message Batches."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator
from datetime import datetime
from typing import IO, Any

from llmeval.core.batches import BatchJob
from llmeval.core.errors import ModelError
from llmeval.core.types import Reply
from llmeval.models.batches.base import (
    CLOCK_SKEW,
    BatchApi,
    JobStatus,
    Result,
    Undecided,
    not_run,
    refused,
)
from llmeval.models.requests import ChatRequest

_PATH = "/v1/messages/batches"
_NOT_RUN = {"expired": "expired", "canceled": "was cancelled"}


class AnthropicBatches(BatchApi):
    most_requests = 100_000
    most_bytes = 256_000_000

    def row(self, request_id: str, request: ChatRequest) -> dict[str, Any]:
        return {"custom_id": request_id, "params": self._api.encode(request)}

    async def submit(self, job: BatchJob, rows: IO[bytes]) -> str:
        return str((await self._upload(_PATH, '{"requests":[', rows, "]}"))["id"])

    async def find(self, job: BatchJob) -> str | None:
        """A batch has no name here. Only its results, once it has ended, show whose it is."""
        is_undecided = False
        async for batch in self._created_around(job.sent):
            if sum(batch["request_counts"].values()) != job.size or batch.get("archived_at"):
                continue
            if not (status := _status(batch)).ended:
                is_undecided = True
                continue
            if await self._has_results_of(job, status):
                return str(batch["id"])
        if is_undecided:
            raise Undecided
        return None

    async def _has_results_of(self, job: BatchJob, status: JobStatus) -> bool:
        async with contextlib.aclosing(self._rows(job, status)) as rows:
            async for row in rows:
                if isinstance(row, dict) and "custom_id" in row:
                    return job.number_of(str(row["custom_id"])) is not None
        return False

    async def _created_around(self, moment: float) -> AsyncIterator[dict[str, Any]]:
        """The batches that may have been created at a moment. They are listed latest first."""
        after = None
        while True:
            page = await self._get(_PATH, limit=100, after_id=after)
            for batch in page["data"]:
                created = datetime.fromisoformat(batch["created_at"]).timestamp()
                if created < moment - CLOCK_SKEW:
                    return
                if created < moment + CLOCK_SKEW:
                    yield batch
            if not page.get("has_more"):
                return
            after = page["data"][-1]["id"]

    async def status(self, remote: str) -> JobStatus:
        return _status(await self._get(f"{_PATH}/{remote}"))

    def _rows(self, job: BatchJob, status: JobStatus) -> AsyncGenerator[Any, None]:
        """The key goes to no other host, whatever `results_url` says."""
        path = self._http.path_of(status.data.get("results_url") or "")
        return self._download(path or f"{_PATH}/{status.data['id']}/results")

    def _result(self, row: Any) -> Result:
        return str(row["custom_id"]), self._outcome(row["result"])

    def _outcome(self, result: dict[str, Any]) -> list[Reply] | ModelError:
        if result["type"] == "succeeded":
            return self._decoded(result["message"])
        if reason := _NOT_RUN.get(result["type"]):
            return not_run(reason)
        return refused(result.get("error"))


def _status(batch: dict[str, Any]) -> JobStatus:
    counts = batch.get("request_counts") or {}
    done = sum(count for kind, count in counts.items() if kind != "processing")
    return JobStatus(batch["processing_status"] == "ended", done, batch)
