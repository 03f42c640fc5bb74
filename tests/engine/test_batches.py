"""`batch=true` gives the results of a usual run at half the price, or is refused."""

import json
from collections import Counter

import pytest

import llmeval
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
from tests.helpers.project import KEY, counting, many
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
    assert "billed" not in first.text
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
    assert done.code == 3 and "too long" in done.text and "billed" not in done.text
    assert (statuses(project), api.sizes) == ({"pass": 2, "error": 2}, [4])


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
        project=project.root,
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


def test_the_wait_is_shown_in_a_log(project, api):
    many(project, 3)
    api.held = True
    process = project.spawn("run", f"model={GPT}", "batch=true")
    line = next(line for line in process.stderr if "Waiting" in line)
    api.held = False
    process.communicate(timeout=60)
    assert process.returncode == 0 and line.startswith("Waiting for 1 batch job: ")


def test_a_judge_does_without_what_the_provider_refuses(project, api):
    refuses = lambda asked: "temperature" in asked.body  # noqa: E731
    api.model.script = lambda asked: error(400, "no temperature") if refuses(asked) else None
    many(project, 3, metrics=[{"judge": "Kind?"}])
    assert (run(project, GPT, "judge_model=openai/other").code, api.sizes) == (0, [3, 3, 3])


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
