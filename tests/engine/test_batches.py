"""`batch=true`: half the price, nothing that was paid for lost, and nothing submitted twice."""

import asyncio
import json
import signal
from collections import Counter

import pytest
from aiohttp import web

import llmeval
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
from tests.helpers.project import KEY, counting, many, until
from tests.helpers.standin import error

api = pytest.fixture(serving)


@pytest.mark.parametrize("model", [GPT, "openai/responses/gpt-6-luna", CLAUDE, GEMINI])
def test_subjects_and_judges_give_the_same_results_at_half_the_price(project, api, model):
    many(project, 12, metrics=["exact_match", {"judge": "Is it kind?"}])
    project.settings(n_tries=3, judge_model=model)
    assert project("run", f"model={model}").code == 0
    usual, rows, api.direct = latest(project), project.rows(), []
    assert run(project, model).code == 0
    batched = latest(project)
    assert api.direct == [] and api.sizes[1:] == [12]
    for cost in "subject_cost", "judge_cost":
        assert batched[cost] == pytest.approx(usual[cost] / 2) and usual[cost] > 0
    assert [(r["case"], r["try"], r["output"], r["status"]) for r in project.rows()] == [
        (r["case"], r["try"], r["output"], r["status"]) for r in rows
    ]


@each_provider
def test_no_wait_says_how_to_collect_and_resuming_submits_nothing_again(project, api, model):
    many(project, 5, metrics=["exact_match", {"judge": "Is it kind?"}])
    project.settings(judge_model=model)
    api.held = True
    submitted = run(project, model, "--no-wait")
    assert submitted.code == 3 and "llmeval run --resume" in submitted.text
    assert project("run", "--resume", "--no-wait").code == 3
    assert (project("report").code, api.sizes) == (3, [5])
    api.held = False
    assert project("run", "--resume", "--no-wait").code == 3  # now the judges' job is waiting
    assert project("run", "--resume").code == 0
    assert (api.sizes, api.direct, latest(project)["id"]) == ([5, 5], [], "1")


def test_resuming_without_batch_still_collects_what_was_paid_for(project, api):
    many(project, 5, metrics=["exact_match", {"judge": "Is it kind?"}])
    project.settings(judge_model=GPT)
    run(project, CLAUDE, "--no-wait")
    assert project("run", "--resume", "batch=false").code == 0
    assert api.sizes == [5] and [body["model"] for body in api.direct] == ["gpt-6-luna"] * 5


def test_an_edit_while_waiting_pays_only_for_what_is_new(project, api):
    cases = [{"input": {"x": word}, "expected": word} for word in "abc"]
    project.prompt(cases=cases)
    run(project, CLAUDE, "--no-wait")
    project.prompt(cases=[{"input": {"x": "new"}, "expected": "new"}, *cases])
    assert project("run", "--resume").code == 0
    assert api.sizes == [3, 1]


def test_another_prompt_is_refused_while_jobs_wait(project, api):
    project.prompt()
    run(project, CLAUDE, "--no-wait")
    project.prompt("Now SAY <<x>>")
    refused = project("run", "--resume")
    assert refused.code == 2 and "undo the change" in refused.text
    assert 'Run 1 has batch jobs to collect: "llmeval run --resume 1"' in project("run").text


def test_equal_cases_and_tries_are_samples_of_their_own(project, api):
    counting(api.model)
    project.prompt(metrics=[{"contains": "sample"}], cases=[{"input": {"x": "same"}}] * 3)
    assert run(project, CLAUDE, "n_tries=2", "vars.x=same").code == 0
    assert len({row["output"] for row in project.rows()}) == 6


@each_provider
@pytest.mark.parametrize("ending", ["expired", "cancelled"])
def test_a_job_that_ends_early_keeps_its_replies_and_is_not_repeated_unasked(
    project, api, model, ending
):
    many(project, 10)
    api.ending, api.answered = ending, 0.6
    first = run(project, model)
    assert first.code == 3 and ending in first.text
    assert (statuses(project), api.sizes) == ({"pass": 6, "error": 4}, [10])
    assert project("run", "--resume").code == 0
    assert api.sizes == [10, 4]


@each_provider
def test_a_request_that_fails_or_is_cut_off_is_no_pass(project, api, model):
    many(project, 4, metrics=[{"not": {"contains": "secret"}}])
    odd = {
        "SAY w0": error(400, "too long"),
        "SAY w1": {"content": "The", "finish_reason": "length"},
    }
    api.model.script = lambda asked: odd.get(asked.prompt)
    done = run(project, model)
    assert done.code == 3 and "too long" in done.text
    assert (statuses(project), api.sizes) == ({"pass": 2, "error": 2}, [4])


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


def test_conversations_and_early_stopping_take_a_job_for_each_round(project, api):
    turns = [{"user": "SAY two", "expected": "two", "metrics": ["exact_match"]}, "SAY three"]
    project.prompt(cases=[{"input": {"x": "one"}, "turns": turns, "expected": "three"}])
    assert (run(project, CLAUDE, "n_tries=2").code, api.sizes) == (0, [2, 2, 2])
    project.prompt()
    answers = iter(["no"])
    api.model.script = lambda asked: next(answers, None)
    assert (run(project, CLAUDE, "n_tries=5", "early_stop=true").code, api.sizes[3:]) == (0, [3, 1])


def test_a_panel_waits_for_every_vote(project, api):
    """The third judge is asked twice, so two votes are known a round before its own."""
    votes = {"gpt-6-luna": True, "claude-haiku-4-5": False}
    asked_gemini = iter(["no verdict"])

    def script(asked):
        if asked.schema is None:
            return None
        vote = votes.get(asked.body.get("model"), False)
        verdict = json.dumps({"explanation": "So.", "passed": vote})
        return verdict if "model" in asked.body else next(asked_gemini, verdict)

    api.model.script = script
    project.prompt(metrics=[{"judge": {"rubric": "Kind?", "models": [GPT, CLAUDE, GEMINI]}}])
    assert run(project, GPT).code == 1
    assert [vote["status"] for vote in project.rows()[0]["scores"][0]["votes"]] == [
        *("pass", "fail", "fail")
    ]


def test_an_application_and_metrics_run_once_and_listeners_hear_each_try_once(project, api):
    seen, events = Counter(), Counter()

    def answer(call):
        seen["application"] += 1
        return llmeval.ask("SAY hi", model=GPT).text

    def metric(sample):
        seen["metric"] += 1
        return True

    results = llmeval.run_experiment(
        models=answer,
        prompts="<<x>>",
        dataset=[{"x": "a"}, {"x": "b"}],
        metrics=[metric, {"judge": "Kind?"}],
        judge_model=CLAUDE,
        batch=True,
        n_tries=2,
        listeners=[lambda event: events.update([event.kind])],
    )
    assert results.passed and seen == {"application": 4, "metric": 4}
    assert (len(api.direct), api.sizes) == (4, [2])
    kinds = "entry_started", "response_generated", "try_completed", "entry_completed"
    assert [events[kind] for kind in kinds] == [2, 4, 4, 2]
    assert events["evaluation_completed"] == 8


def test_a_reply_with_a_secret_is_graded_whole_and_stored_masked(project, api):
    api.model.script = lambda asked: None if asked.schema else f"The key is {KEY}."
    project.prompt(metrics=[{"not": {"contains": "sk-test"}}, {"judge": "Kind?"}])
    assert (run(project, GPT, f"judge_model={CLAUDE}").code, api.sizes) == (1, [1, 1])
    assert all(KEY.encode() not in f.read_bytes() for f in project.root.glob(".llmeval/results*"))


def test_a_rescore_that_was_interrupted_takes_up_its_job(project, api):
    many(project, 3)
    project("run", f"model={GPT}")
    many(project, 3, metrics=[{"judge": "Kind?"}])
    api.held, arguments = True, ["rescore", "1", "batch=true", f"judge_model={CLAUDE}"]
    process = project.spawn(*arguments)
    until(lambda: api.jobs and api.jobs[0].polls)
    process.kill()
    process.communicate()
    api.held = False
    assert (project(*arguments).code, api.sizes) == (0, [3])


def test_the_wait_is_shown_in_a_log(project, api):
    many(project, 3)
    api.held = True
    process = project.spawn("run", f"model={GPT}", "batch=true")
    line = next(line for line in process.stderr if "Waiting" in line)
    api.held = False
    process.communicate(timeout=60)
    assert process.returncode == 0 and line.startswith("Waiting for 1 batch job: ")


@pytest.mark.parametrize("limit", [[], ["max_tokens=1000"]])
def test_a_budget_is_a_ceiling_at_batch_prices(project, api, limit):
    many(project, 40, metrics=[{"contains": "long"}])
    api.model.script = lambda asked: "long " * 160  # 200 tokens, or $0.0005
    assert run(project, CLAUDE, "budget=0.01", *limit).code == 3
    assert 0.005 < latest(project)["subject_cost"] <= 0.01
    assert project("run", "--resume", "budget=0.03").code == 0  # which the full price would exceed
    assert sum(api.sizes) == 40


def test_jobs_that_wait_count_against_the_budget(project, api):
    many(project, 40)
    api.held = True
    run(project, CLAUDE, "budget=0.01", "max_tokens=1000", "--no-wait")
    project("run", "--resume", "--no-wait")
    assert api.sizes == [3]


def test_a_reply_that_the_budgets_limit_cut_is_asked_for_again(project, api):
    def script(asked):
        if asked.body["max_tokens"] > 8000:
            return "hi"
        return {"content": "word" * asked.body["max_tokens"], "finish_reason": "length"}

    project.prompt()
    api.model.script = script
    assert (run(project, CLAUDE, "budget=1").code, api.sizes) == (0, [1, 1])
    assert latest(project)["subject_cost"] > 8000 * 2.5e-6


def test_a_judge_does_without_what_the_provider_refuses(project, api):
    refuses = lambda asked: "temperature" in asked.body  # noqa: E731
    api.model.script = lambda asked: error(400, "no temperature") if refuses(asked) else None
    many(project, 3, metrics=[{"judge": "Kind?"}])
    assert (run(project, GPT, "judge_model=openai/other").code, api.sizes) == (0, [3, 3, 3])


def test_the_dry_run_uses_batch_prices(project, api):
    many(project, 1000)
    arguments = "run", f"model={CLAUDE}", "max_tokens=2000", "--dry-run"
    assert "to $10.03 At most $10.07" in project(*arguments).text
    assert "to $5.02 At most $5.04" in project(*arguments, "batch=true").text
    assert api.jobs == []


def test_max_cost_takes_no_credit_for_the_batch(project, api):
    project.prompt(metrics=[{"max_cost": 0.000015}])
    assert run(project, CLAUDE).code == 1
    assert project.rows()[0]["cost"] < 0.000015


def test_the_gate_takes_the_whole_run_in_one_job(project, api):
    many(project, 60)
    project("run", f"model={GPT}")
    api.model.script = lambda asked: "wrong"
    assert (run(project, GPT, "--baseline", "1").code, api.sizes) == (1, [60])


@pytest.mark.parametrize(
    "overrides, prompt, said",
    [
        (["model=groq/llama-3.3-70b-versatile"], {}, "cannot be batched"),
        ([f"model={GPT}", "extra.user=me"], {}, "cannot be batched"),
        (["model=python/app.py:answer"], {}, "nothing in this run can be batched"),
        ([f"model={GPT}", "batch=true,false"], {}, "one value"),
        ([f"model={GPT}", "batch=false", "--no-wait"], {}, "is for batch jobs"),
        ([f"model={GPT}"], {"metrics": [{"not": {"max_latency": 1}}]}, "no latency"),
        ([f"model={GPT}"], {"tools": [{"name": "look", "result": "x"}]}, "a loop of tools"),
        (
            [f"model={GPT}", f"judge_model={GPT}"],
            {"tests": {"user": {"goal": "Get a refund."}}},
            "a simulated user",
        ),
    ],
)
def test_what_cannot_be_batched_is_a_config_error(project, api, overrides, prompt, said):
    project.write("app.py", "def answer(call):\n    return 'hi'\n")
    project.prompt(**prompt)
    project.settings(batch=True)
    done = project("run", *overrides)
    assert done.code == 2 and said in done.text and (api.jobs, api.direct) == ([], [])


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


@pytest.mark.parametrize("model, marked", [(CLAUDE, 40), (GPT, 0)])
def test_a_start_that_many_share_is_marked_where_jobs_read_the_cache(project, api, model, marked):
    many(project, 40, messages=[{"role": "system", "content": "Be kind.\n" * 3000}])
    assert run(project, model).code == 0
    bodies = [json.dumps(body) for _, _, body in api.jobs[0].rows]
    assert sum("cache_control" in body or "breakpoint" in body for body in bodies) == marked
    assert len({body.partition("SAY")[0].partition('"system"')[2] for body in bodies}) == 1
