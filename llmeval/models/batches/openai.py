"""OpenAI's batch API: a file of requests is uploaded, and files of results are downloaded."""

from collections.abc import AsyncGenerator
from typing import IO, Any

from llmeval.core.batches import BatchJob
from llmeval.core.errors import ModelError
from llmeval.core.jsontext import dumps
from llmeval.core.types import Reply
from llmeval.models import errors
from llmeval.models.batches.base import CLOCK_SKEW, BatchApi, JobStatus, Result, not_run, refused
from llmeval.models.requests import ChatRequest

_ENDED_EARLY = {"failed": "failed", "expired": "expired", "cancelled": "was cancelled"}
_NOT_RUN = {"batch_expired": "expired", "batch_cancelled": "was cancelled"}


class OpenAIBatches(BatchApi):
    most_requests = 50_000
    most_bytes = 200_000_000
    separator = b"\n"

    @property
    def _endpoint(self) -> str:
        return f"/v1{self._api.path(self._model)}"

    def row(self, request_id: str, request: ChatRequest) -> dict[str, Any]:
        body = self._api.encode(request)
        return {"custom_id": request_id, "method": "POST", "url": self._endpoint, "body": body}

    async def submit(self, job: BatchJob, rows: IO[bytes]) -> str:
        settings = {
            "input_file_id": await self._upload_file(job, rows),
            "endpoint": self._endpoint,
            "completion_window": "24h",
            "metadata": {"llmeval": job.name},
        }
        return str((await self._post("/batches", settings))["id"])

    async def _upload_file(self, job: BatchJob, rows: IO[bytes]) -> str:
        boundary = f"{job.name}-boundary"  # a row holds no line break, so it cannot end a part
        field = f'--{boundary}\r\nContent-Disposition: form-data; name="{{}}"'
        head = (
            f"{field.format('purpose')}\r\n\r\nbatch\r\n"
            f'{field.format("file")}; filename="{job.name}.jsonl"\r\n'
            "Content-Type: application/octet-stream\r\n\r\n"
        )
        tail, kind = f"\n\r\n--{boundary}--\r\n", f"multipart/form-data; boundary={boundary}"
        try:
            return str((await self._upload("/files", head, rows, tail, kind))["id"])
        except ModelError as error:
            error.billable = False  # a file alone starts no work
            raise

    async def find(self, job: BatchJob) -> str | None:
        after = None
        while True:
            page = await self._get("/batches", limit=100, after=after)
            for batch in page["data"]:
                if (batch.get("metadata") or {}).get("llmeval") == job.name:
                    return str(batch["id"])
            if not page.get("has_more") or page["data"][-1]["created_at"] < job.sent - CLOCK_SKEW:
                return None
            after = page["data"][-1]["id"]

    async def status(self, remote: str) -> JobStatus:
        batch = await self._get(f"/batches/{remote}")
        counts, state = batch.get("request_counts") or {}, batch["status"]
        problem = _ENDED_EARLY.get(state)
        if problem and (faults := (batch.get("errors") or {}).get("data")):
            problem += f" ({errors.detail(dumps(faults))})"
        done = counts.get("completed", 0) + counts.get("failed", 0)
        return JobStatus(bool(problem) or state == "completed", done, batch, problem)

    async def _rows(self, job: BatchJob, status: JobStatus) -> AsyncGenerator[Any, None]:
        for file in filter(None, map(status.data.get, ("output_file_id", "error_file_id"))):
            async for row in self._download(f"/files/{file}/content"):
                yield row

    def _result(self, row: Any) -> Result:
        return str(row["custom_id"]), self._outcome(row)

    def _outcome(self, row: dict[str, Any]) -> list[Reply] | ModelError:
        response, error = row.get("response") or {}, row.get("error") or {}
        if response.get("status_code") == 200:
            return self._decoded(response["body"])
        if reason := _NOT_RUN.get(error.get("code", "")):
            return not_run(reason)
        return refused(error or response.get("body"))
