"""Batch jobs are split, submitted once, and fetched, whatever goes wrong on the way."""

import asyncio
import signal

import pytest
from aiohttp import web

from llmeval.core.batches import AT_ONCE
from llmeval.models.batches import AnthropicBatches, GeminiBatches, OpenAIBatches
from tests.helpers.batch_runs import (
    CLAUDE,
    GEMINI,
    GPT,
    each_provider,
    latest,
    run,
    serving,
    statuses,
)
from tests.helpers.project import counting, many, until
from tests.helpers.standin import error

api = pytest.fixture(serving)


@each_provider
@pytest.mark.parametrize("kill", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_before_the_confirmation_submits_nothing_twice(project, api, model, kill):
    many(project, 5)
    assert run(project, model).code == 0  # a job of the same size, which is not the lost one
    counting(api.model)
    api.after_creation = lambda: asyncio.sleep(60)
    process = project.spawn("run", f"model={model}", "batch=true")
    until(lambda: len(api.jobs) == 2)
    process.send_signal(kill)
    process.communicate(timeout=60)
    api.after_creation = None
    assert project("run", "--resume").code == 1
    assert api.sizes == [5, 5]
    assert all(row["output"].startswith("sample") for row in project.rows())


@each_provider
def test_a_confirmation_that_is_lost_is_looked_up(project, api, model):
    async def gateway_fails():
        return web.Response(status=502)

    many(project, 5)
    api.after_creation = gateway_fails
    assert run(project, model).code == 0
    assert api.sizes == [5]


@each_provider
@pytest.mark.parametrize("status", [429, 500])
def test_a_submission_that_never_arrived_is_repeated(project, api, model, status):
    many(project, 5)
    faults = iter([status])
    api.fault = lambda request: "atch" in request.path and next(faults, None)
    assert run(project, model).code == 0
    assert api.sizes == [5]


def test_what_cannot_be_looked_up_is_submitted_again_only_when_asked(project, api):
    async def gateway_fails():
        return web.Response(status=502)

    many(project, 5)
    api.after_creation = gateway_fails
    api.fault = lambda request: request.method == "GET" and request.path[-7:] == "batches" and 404
    first = run(project, CLAUDE)
    assert first.code == 3 and "may have been submitted" in first.text and api.sizes == [5]
    api.after_creation = None
    assert project("run", "--resume").code == 0


@pytest.mark.parametrize(
    "status, said", [(404, "no batch API"), (401, "Check the API key"), (500, "not accepted")]
)
def test_a_job_that_is_refused_says_why(project, api, status, said):
    many(project, 3)
    api.fault = lambda request: request.method == "POST" and status
    done = run(project, CLAUDE, "budget=1")
    assert done.code == 3 and said in done.text
    assert latest(project)["unconfirmed_cost"] == 0


@pytest.mark.parametrize("status", [401, 503])
def test_a_job_that_cannot_be_reached_is_left_for_later(project, api, status):
    many(project, 3)
    api.fault = lambda request: request.method == "GET" and status
    done = run(project, GPT)
    assert done.code == 3 and "Stopped waiting" in done.text
    api.fault = None
    assert (project("run", "--resume").code, api.sizes) == (0, [3])


def test_a_download_that_fails_is_repeated_and_counted_once(project, api):
    many(project, 4)
    api.model.script = lambda asked: error(400) if "w0" in asked.prompt else None
    faults = iter([503])
    api.fault = lambda request: "error_file" in request.path and next(faults, None)
    assert run(project, GPT).code == 3
    paid = sum(row["cost"] or 0 for row in project.rows())
    assert latest(project)["subject_cost"] == pytest.approx(paid) and api.sizes == [4]


@pytest.mark.parametrize(
    "model, kind", [(GPT, OpenAIBatches), (CLAUDE, AnthropicBatches), (GEMINI, GeminiBatches)]
)
def test_jobs_are_split_at_the_providers_limits(project, api, monkeypatch, model, kind):
    monkeypatch.setattr(kind, "most_requests", 4)
    many(project, 10)
    assert (run(project, model).code, api.sizes) == (0, [4, 4, 2])
    monkeypatch.setattr(kind, "most_bytes", 12_000)
    sizes = [4000, 4000, 4000, 20_000]
    project.prompt(
        cases=[{"input": {"x": "é" * (n // 2)}} for n in sizes], metrics=[{"regex": "é"}]
    )
    done = run(project, model)
    assert (done.code, api.sizes[3:]) == (3, [2, 1]) and "larger than a batch job" in done.text


def test_the_official_sdks_submit_the_same_jobs(project, api):
    import anthropic
    import openai
    from google import genai

    project.prompt()
    for model in GPT, CLAUDE, GEMINI:
        assert run(project, model).code == 0
    ours = list(api.jobs)
    with openai.OpenAI() as client:
        file = client.files.create(file=("rows.jsonl", api.files["file-0"]), purpose="batch")
        client.batches.create(**ours[0].body | {"input_file_id": file.id})
    with anthropic.Anthropic(base_url=api.url) as client:
        client.messages.batches.create(requests=ours[1].body["requests"])
        assert [r.result.type for r in client.messages.batches.results("job1")] == ["succeeded"]
    with genai.Client(http_options={"base_url": api.url, "api_version": "v1beta"}) as client:
        rows = [{"contents": "SAY hi", "metadata": {"key": ours[2].rows[0][0]}}]
        name = {"display_name": ours[2].name}
        client.batches.create(model="gemini-3.5-flash-lite", src=rows, config=name)
        [row] = client.batches.get(name="batches/job2").dest.inlined_responses
        assert row.response.text == "hi"
    assert [(job.name, job.rows) for job in api.jobs[3:]] == [(job.name, job.rows) for job in ours]


def test_a_job_of_more_requests_than_are_kept_in_memory(project, api):
    many(project, 2 * AT_ONCE + 1)
    api.model.script = lambda asked: error(400) if asked.prompt.endswith("77") else None
    assert (run(project, CLAUDE).code, api.sizes) == (3, [2 * AT_ONCE + 1])
    assert statuses(project) == {"pass": 1981, "error": 20}


def test_geminis_jobs_stay_within_its_real_limit(project, api):
    project.write("d.jsonl", [{"x": f"{n}" + "é" * 1_600_000} for n in range(7)])
    project.prompt("<<x>>", [{"contains": "ok"}], [], dataset="d.jsonl")
    lengths = []
    api.fault = lambda request: lengths.append(request.content_length or 0)
    assert (run(project, GEMINI).code, api.sizes) == (0, [6, 1])
    assert 19_000_000 < max(lengths) < 20_000_000
