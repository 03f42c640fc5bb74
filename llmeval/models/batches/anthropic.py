"""Anthropic's Message Batches."""

import contextlib
from collections.abc import AsyncIterator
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
        async for batch in self._recent(job.sent - CLOCK_SKEW):
            if sum(batch["request_counts"].values()) != job.size or batch.get("archived_at"):
                continue
            if not (status := _status(batch)).ended:
                is_undecided = True
                continue
            async with contextlib.aclosing(self._rows(status)) as rows:
                first = await anext(rows, None)
            if first and job.number_of(first["custom_id"]) is not None:
                return str(batch["id"])
        if is_undecided:
            raise Undecided
        return None

    async def _recent(self, since: float) -> AsyncIterator[dict[str, Any]]:
        after = None
        while True:
            page = await self._get(_PATH, limit=100, after_id=after)
            for batch in page["data"]:
                yield batch
            if not page.get("has_more"):
                return
            after, created = page["data"][-1]["id"], page["data"][-1]["created_at"]
            if datetime.fromisoformat(created).timestamp() < since:
                return

    async def status(self, remote: str) -> JobStatus:
        return _status(await self._get(f"{_PATH}/{remote}"))

    async def results(self, job: BatchJob, status: JobStatus) -> AsyncIterator[Result]:
        async for row in self._rows(status):
            yield row["custom_id"], self._outcome(row["result"])

    def _rows(self, status: JobStatus) -> Any:
        """The key goes to no other host, whatever `results_url` says."""
        path = self._http.path_of(status.data.get("results_url") or "")
        return self._download(path or f"{_PATH}/{status.data['id']}/results")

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
