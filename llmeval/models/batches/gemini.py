"""The Gemini API's batches, with their requests inline."""

from collections.abc import AsyncGenerator
from typing import IO, Any

from llmeval.core.batches import BatchJob
from llmeval.core.errors import ModelError
from llmeval.core.jsontext import dumps
from llmeval.core.types import Reply
from llmeval.models import errors
from llmeval.models.batches.base import BatchApi, JobStatus, Result, refused
from llmeval.models.requests import ChatRequest

_ENDED_EARLY = {"FAILED": "failed", "EXPIRED": "expired", "CANCELLED": "was cancelled"}


class GeminiBatches(BatchApi):
    most_requests = 100_000  # it states no limit but that on bytes
    most_bytes = 20_000_000

    def row(self, request_id: str, request: ChatRequest) -> dict[str, Any]:
        return {"request": self._api.encode(request), "metadata": {"key": request_id}}

    async def submit(self, job: BatchJob, rows: IO[bytes]) -> str:
        head = f'{{"batch":{{"displayName":"{job.name}","inputConfig":{{"requests":{{"requests":['
        path = f"/models/{self._model}:batchGenerateContent"
        return str((await self._upload(path, head, rows, "]}}}}"))["name"])

    async def find(self, job: BatchJob) -> str | None:
        token = None
        while True:
            page = await self._get("/batches", pageSize=100, pageToken=token)
            for batch in page.get("operations", ()):
                if batch["metadata"].get("displayName") == job.name:
                    return str(batch["name"])
            if not (token := page.get("nextPageToken")):
                return None

    async def status(self, remote: str) -> JobStatus:
        batch = await self._get(f"/{remote}")
        details = batch["metadata"]
        state, counts = details["state"].rpartition("_")[2], details.get("batchStats") or {}
        problem = _ENDED_EARLY.get(state)
        if problem and batch.get("error"):
            problem += f" ({errors.detail(dumps(batch['error']))})"
        done = sum(int(counts.get(f"{kind}RequestCount", 0)) for kind in ("successful", "failed"))
        return JobStatus(bool(problem) or state == "SUCCEEDED", done, batch, problem)

    async def _rows(self, job: BatchJob, status: JobStatus) -> AsyncGenerator[Any, None]:
        output = status.data["metadata"].get("output") or status.data.get("response") or {}
        if file := output.get("responsesFile"):
            rows = [row async for row in self._download(f"/{file}:download", alt="media")]
        else:
            rows = output.get("inlinedResponses", {}).get("inlinedResponses", [])
        is_in_order = len(rows) == job.size  # so a row without an id is known by its place
        for number, row in enumerate(rows):
            yield (job.request_id(number) if is_in_order else None), row

    def _result(self, row: Any) -> Result:
        id_by_place, body = row
        request_id = (body.get("metadata") or body).get("key") or id_by_place
        return str(request_id), self._outcome(body)

    def _outcome(self, row: dict[str, Any]) -> list[Reply] | ModelError:
        if "response" in row:
            return self._decoded(row["response"])
        return refused(row.get("error") or row.get("status"))
