"""The batch APIs of OpenAI, Anthropic and Gemini on loopback, with a `Standin`'s answers.

The benchmarks run it as a program, which prints its URL.
"""

import asyncio
import json
import random
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

from tests.helpers.standin import Asked, Standin


@dataclass
class Job:
    kind: str
    id: str
    name: str | None
    rows: list
    """Each request's id, path and body."""
    body: dict
    polls: int = 0
    ending: str = "completed"
    results: list | None = field(default=None)
    """Once it has ended: each request's id, and its Raw, or None if it was not run."""


class BatchServer:
    """A job ends at its second poll, unless `held`. `fault(request)` may answer in its place.

    The next job to end does so by `ending`, with only the share `answered` of its requests.
    `after_creation` may hang, or give the response, once a job exists. `edit_results` may change
    the lines of a file of results.
    """

    def __init__(self):
        self.model, self.jobs, self.files, self.direct = Standin(), [], {}, []
        self.held, self.ending, self.answered = False, "completed", 1.0
        self.fault = self.after_creation = self.edit_results = None
        app = web.Application(client_max_size=2**30, middlewares=[web.middleware(self._faulty())])
        app.add_routes(
            [
                web.post("/v1/files", self._upload),
                web.get("/v1/files/{id}/content", self._content),
                web.post("/v1/batches", self._create_openai),
                web.post("/v1/messages/batches", self._create_anthropic),
                web.post("/v1beta/models/{model}:batchGenerateContent", self._create_gemini),
                web.get("/{api:v1|v1/messages|v1beta}/batches", self._list),
                web.get("/{api:v1|v1/messages|v1beta}/batches/{id}", self._status),
                web.get("/v1/messages/batches/{id}/results", self._results),
                web.post("/{path:.*}", self._direct),
            ]
        )
        self._loop, self._runner = (
            asyncio.new_event_loop(),
            web.AppRunner(app, shutdown_timeout=0.1),
        )
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def stop(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def sizes(self):
        return [len(job.rows) for job in self.jobs]

    def _faulty(self):
        async def middleware(request, handler):
            status = self.fault and self.fault(request)
            if status:
                return web.json_response({"error": {"message": "as scripted"}}, status=status)
            return await handler(request)

        return middleware

    def _answer(self, path, body):
        return self.model._answer(Asked(path, {}, body, time.monotonic()))

    async def _direct(self, request):
        self.direct.append(await request.json())
        raw = self._answer(request.path, self.direct[-1])
        return web.json_response(raw.body, status=raw.status)

    async def _upload(self, request):
        form = await request.post()
        assert form["purpose"] == "batch"
        with form["file"].file as file:
            self.files[file_id := f"file-{len(self.files)}"] = file.read()
        return web.json_response({"id": file_id})

    async def _content(self, request):
        return self._file(self.files[request.match_info["id"]].splitlines())

    def _file(self, lines):
        return web.Response(body=b"\n".join((self.edit_results or list)(lines)))

    async def _create_openai(self, request):
        body = await request.json()
        lines = [json.loads(line) for line in self.files[body["input_file_id"]].splitlines()]
        assert {(line["method"], line["url"]) for line in lines} == {("POST", body["endpoint"])}
        rows = [(line["custom_id"], line["url"], line["body"]) for line in lines]
        return await self._create("v1", body.get("metadata"), rows, body)

    async def _create_anthropic(self, request):
        body = await request.json()
        rows = [(row["custom_id"], "/messages", row["params"]) for row in body["requests"]]
        return await self._create("v1/messages", None, rows, body)

    async def _create_gemini(self, request):
        body = await request.json()
        listed = body["batch"]["inputConfig"]["requests"]["requests"]
        rows = [(row["metadata"]["key"], ":generateContent", row["request"]) for row in listed]
        return await self._create("v1beta", body["batch"]["displayName"], rows, body)

    async def _create(self, kind, name, rows, body):
        assert len({row[0] for row in rows}) == len(rows) and all(len(r[0]) <= 64 for r in rows)
        self.jobs.append(job := Job(kind, f"job{len(self.jobs)}", name, rows, body))
        response = await self.after_creation() if self.after_creation else None
        return web.json_response(self._described(job)) if response is None else response

    def _job(self, request):
        return self.jobs[int(request.match_info["id"].removeprefix("job"))]

    def _advance(self, job):
        job.polls += 1
        if job.results is None and job.polls >= 2 and not self.held:
            count = int(len(job.rows) * self.answered)
            job.results = [
                (request_id, self._answer(path, body) if index < count else None)
                for index, (request_id, path, body) in enumerate(job.rows)
            ]
            random.Random(0).shuffle(job.results)
            job.ending, self.ending, self.answered = self.ending, "completed", 1.0
        return self._described(job)

    async def _status(self, request):
        return web.json_response(self._advance(self._job(request)))

    async def _list(self, request):
        """One job to a page, the latest first."""
        jobs = [job for job in self.jobs[::-1] if job.kind == request.match_info["api"]]
        query, ids = request.query, [job.id for job in jobs]
        after = query.get("after") or query.get("after_id") or query.get("pageToken")
        page, *rest = jobs[ids.index(after) + 1 if after else 0 :] or [None]
        data = [self._advance(page)] if page else []
        if request.match_info["api"] == "v1beta":
            more = {"nextPageToken": page.id} if rest else {}
            return web.json_response(({"operations": data} if data else {}) | more)
        return web.json_response({"data": data, "has_more": bool(rest)})

    def _described(self, job):
        formats = {"v1": self._openai, "v1/messages": self._anthropic, "v1beta": self._gemini}
        return formats[job.kind](job)

    def _openai(self, job):
        found = {"id": job.id, "metadata": job.name, "created_at": int(time.time())}
        if job.results is None:
            return found | {"status": "in_progress", "request_counts": {"completed": 1}}
        for request_id, raw in job.results:
            row = {"custom_id": request_id, "response": None, "error": None}
            if raw:
                row["response"] = {"status_code": raw.status, "body": raw.body}
            else:
                row["error"] = {"code": f"batch_{job.ending}", "message": "Not run."}
            key = "output_file_id" if raw and raw.status == 200 else "error_file_id"
            if key not in found:
                found[key] = f"{job.id}-{key}"
                self.files[found[key]] = bytearray()
            self.files[found[key]] += json.dumps(row).encode() + b"\n"
        return found | {"status": job.ending}

    def _anthropic(self, job):
        has_ended = job.results is not None
        return {
            "id": job.id,
            "created_at": datetime.now(UTC).isoformat(),
            "processing_status": "ended" if has_ended else "in_progress",
            "request_counts": {"succeeded" if has_ended else "processing": len(job.rows)},
            "results_url": f"{self.url}/v1/messages/batches/{job.id}/results"
            if has_ended
            else None,
        }

    async def _results(self, request):
        job, lines = self._job(request), []
        for request_id, raw in job.results:
            result = {"type": job.ending.replace("cancelled", "canceled")}
            if raw and raw.status == 200:
                result = {"type": "succeeded", "message": raw.body}
            elif raw:
                result = {"type": "errored", "error": raw.body}
            lines.append(json.dumps({"custom_id": request_id, "result": result}).encode())
        return self._file(lines)

    def _gemini(self, job):
        details = {"displayName": job.name, "state": "BATCH_STATE_RUNNING"}
        if job.results is not None:
            rows = [
                {"metadata": {"key": request_id}}
                | ({"response": raw.body} if raw.status == 200 else raw.body)
                for request_id, raw in job.results
                if raw
            ]
            details["state"] = f"BATCH_STATE_{job.ending.replace('completed', 'succeeded').upper()}"
            details["output"] = {"inlinedResponses": {"inlinedResponses": rows}}
        return {"name": f"batches/{job.id}", "metadata": details}


if __name__ == "__main__":
    print(BatchServer().url, flush=True)
    time.sleep(3600)
