"""`batch=true` with damaged results, and with other commands before the jobs are collected."""

import json
import sqlite3

import pytest
from aiohttp import web

from llmeval.engine import batch_jobs
from llmeval.models.batches import OpenAIBatches
from tests.helpers.batch_runs import CLAUDE, GPT, each_provider, latest, run, serving, statuses
from tests.helpers.project import many
from tests.helpers.standin import error

JUDGED = [{"judge": "Kind?"}]

api = pytest.fixture(serving)


def submitted(project, api, model, *more):
    """Submit a job of four requests, which ends once it is asked about again."""
    many(project, 4)
    api.held = True
    assert run(project, model, "--no-wait", *more).code == 3
    api.held = False


def edit_store(project, sql):
    db = sqlite3.connect(project.root / ".llmeval/results.db")
    with db:
        db.execute(sql)
    db.close()


@pytest.mark.parametrize("model", [GPT, CLAUDE])
@pytest.mark.parametrize(
    "line", [b'{"custom_id": "x', b"[]", b"{}", b"null", b"\xff\x00", b"[" * 100_000], ids=range(6)
)
def test_a_row_that_cannot_be_read_costs_no_other(project, api, model, line):
    many(project, 4)
    api.edit_results = lambda lines: [line, *lines[1:]]
    done = run(project, model)
    assert done.code == 3 and "without a readable result" in done.text
    assert statuses(project) == {"pass": 3, "error": 1}
    api.edit_results = None
    assert (project("run", "--resume").code, api.sizes) == (0, [4, 1])


@pytest.mark.parametrize("model", [GPT, CLAUDE])
def test_a_page_in_place_of_the_results_loses_none(project, api, model):
    many(project, 4)
    api.edit_results = lambda lines: [b"<html>", b"Please sign in."]
    assert "results cannot be read" in run(project, model).text
    api.edit_results = None
    assert (project("run", "--resume").code, api.sizes) == (0, [4])


def test_a_reply_counts_once_whatever_else_is_said_of_its_request(project, api):
    def noisy(lines):
        ids = [json.loads(line)["custom_id"] for line in lines]
        errors = [{"custom_id": name, "result": {"type": "errored"}} for name in [*ids, "other-1"]]
        errors = [json.dumps(row).encode() for row in errors]
        return [*errors, *lines, *lines, *errors]

    many(project, 4)
    api.edit_results = noisy
    assert run(project, CLAUDE).code == 0
    paid = sum(row["cost"] for row in project.rows())
    assert latest(project)["subject_cost"] == pytest.approx(paid)


@each_provider
def test_another_accounts_key_loses_no_job(project, api, model):
    submitted(project, api, model)
    api.fault = lambda request: 404
    assert "API key that submitted it" in project("run", "--resume").text
    api.fault = None
    assert (project("run", "--resume").code, api.sizes) == (0, [4])


def test_a_job_that_is_too_old_is_given_up(project, api):
    submitted(project, api, CLAUDE)
    edit_store(project, "UPDATE batch_jobs SET sent = sent - 30 * 86400")
    api.fault = lambda request: 404
    assert "no longer has the batch job" in project("run", "--resume").text
    api.fault = None
    assert (project("run", "--resume").code, api.sizes) == (0, [4, 4])


def test_a_long_upload_leaves_its_job_time_to_show_up(project, api, monkeypatch):
    async def gateway_fails():
        hidden.append(api.jobs.pop())
        return web.Response(status=504)

    def show_at_second_look(request):
        if request.method == "GET" and hidden:
            looks.append(request)
            if len(looks) == 2:
                api.jobs.append(hidden.pop())

    many(project, 4)
    hidden, looks = [], []
    api.after_creation = gateway_fails
    api.fault = lambda request: request.method == "GET" and 401
    run(project, GPT)
    edit_store(project, "UPDATE batch_jobs SET sent = sent - 600")
    monkeypatch.setattr(batch_jobs, "ARRIVAL", 300)
    api.after_creation, api.fault = None, show_at_second_look
    project("run", "--resume", "--no-wait")
    assert (project("run", "--resume").code, api.sizes, len(api.files)) == (0, [4], 2)


def test_no_wait_does_not_leave_a_job_that_never_arrived(project, api):
    many(project, 4)
    faults = iter([500])
    api.fault = lambda request: request.method == "POST" and next(faults, None)
    api.held = True
    assert (run(project, CLAUDE, "--no-wait").code, api.sizes) == (3, [4])


@pytest.mark.parametrize("command", [("run", "--failed"), ("rescore",)])
def test_a_run_is_collected_before_anything_is_made_of_it(project, api, command):
    submitted(project, api, GPT)
    refused = project(*command)
    assert refused.code == 2 and "llmeval run --resume 1" in refused.text
    assert (project("run", "--resume").code, api.sizes) == (0, [4])


def test_clearing_out_old_runs_keeps_their_jobs(project, api):
    submitted(project, api, GPT)
    project("run", f"model={CLAUDE}")
    assert "so it is kept. " in project("delete", "--keep", "0").err.replace("\n", " ")
    assert (project("run", "--resume", "1").code, api.sizes) == (0, [4])


def test_deleting_a_run_names_the_jobs_that_go_on(project, api):
    submitted(project, api, GPT)
    done = project("delete", "1")
    assert done.code == 0 and "(job0). They go on, and are billed" in done.text


def test_a_rescore_leaves_replies_that_were_collected_and_not_yet_used(project, api):
    submitted(project, api, GPT)
    edit_store(project, "UPDATE batch_jobs SET state = 'collected'")
    edit_store(project, """UPDATE batch_requests SET replies = '[{"text": "kept"}]'""")
    project("rescore", "1")
    project("run", "--resume", "1")
    assert ({row["output"] for row in project.rows("1")}, api.sizes) == ({"kept"}, [4])


def test_a_job_that_was_never_submitted_takes_none_of_the_budget(project, api):
    submitted(project, api, CLAUDE, "budget=0.011", "max_tokens=1000")
    edit_store(project, "UPDATE batch_jobs SET state = 'queued'")
    assert (project("run", "--resume").code, api.sizes) == (0, [4, 4])


def test_a_repeated_rescore_keeps_to_its_budget(project, api):
    many(project, 60)
    project("run", f"model={GPT}")
    many(project, 60, metrics=JUDGED)
    arguments = ["rescore", "1", "batch=true", f"judge_model={CLAUDE}", "budget=0.01"]
    api.fault = lambda request: request.method == "GET" and 401
    for _ in range(3):
        assert project(*arguments).code == 3
    assert len(api.sizes) == 1


def test_all_the_jobs_of_a_round_gain_by_one_concession(project, api, monkeypatch):
    monkeypatch.setattr(OpenAIBatches, "most_requests", 2)
    api.model.script = lambda asked: (
        error(400, "no temperature") if "temperature" in asked.body else None
    )
    many(project, 4, metrics=JUDGED)
    assert run(project, GPT, "judge_model=openai/other").code == 0


def test_variants_of_one_model_all_stop_grouping_once_it_is_refused(project, api):
    def script(asked):
        refuses = len(api.jobs) < 10 and asked.body.get("n", 1) > 1
        return error(400, "n must be 1") if refuses else None

    api.model.script = script
    many(project, 2)
    assert run(project, GPT, "n_tries=2", "timeout=50,60").code == 0
    assert len(api.jobs) <= 4
