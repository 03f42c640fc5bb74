"""Concurrency, faults, and what saves money: grouping, early stop, dry runs and budgets."""

import re
import socket
import threading
import time

import pytest

import llmeval
from tests.helpers.project import counting, many
from tests.helpers.standin import Raw, error


def test_passing_faults_lose_nothing(project, server):
    server.faults = 0.2
    many(project, 500)
    assert project("run").code == 0
    assert server.stats["samples"] == 500


def test_a_stalled_endpoint_holds_up_no_other(project, server, servers):
    stalled, others_done = servers(), threading.Event()
    stalled.script = lambda asked: None if others_done.wait(30) else "too late"
    server.script = lambda asked: others_done.set() if len(server.requests) == 100 else None
    many(project, 100)
    assert project("run", f"api_base={stalled.url},{server.url}").code == 0


def test_a_slow_metric_holds_up_no_request(server):
    all_asked = threading.Event()
    server.script = lambda asked: all_asked.set() if len(server.requests) == 200 else None
    assert llmeval.run_experiment(
        models="openai/a",
        prompts="<<n>>",
        dataset=[{"n": n} for n in range(200)],
        metrics=[lambda sample: all_asked.wait(30)],
        n_tries=1,
    )


@pytest.mark.parametrize("route", [[], ["model=anthropic/claude-haiku-4-5"], ["extra.user=me"]])
def test_retries_are_the_only_retries(project, server, route):
    server.script = lambda asked: error(500)
    project.prompt()
    assert (project("run", "retries=2", *route).code, len(server.requests)) == (3, 3)


def test_a_timeout_is_named(project, server):
    server.latency = 60
    project.prompt()
    assert "no reply within 0.1 s" in project("run", "timeout=0.1", "retries=1").text


@pytest.mark.parametrize(
    "raw", [error(200), Raw(200, "<html>Hi</html>"), Raw(200, {"choices": []})]
)
@pytest.mark.parametrize("model", ["openai/a", "anthropic/claude-haiku-4-5", "gemini-2.5-flash"])
def test_an_empty_success_is_neither_graded_nor_cached(project, server, raw, model):
    project.settings(model=model, cache=True, retries=0)
    project.prompt(metrics=[{"not": {"contains": "bad"}}])
    server.script = lambda asked: raw
    assert project("run").code == 3
    server.script = lambda asked: None
    assert (project("run").code, len(server.requests)) == (0, 2)


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (error(401), "Check the API key"),
        (error(404, "no such model"), "no such model"),
        (error(429, code="insufficient_quota"), "quota or credit is spent"),
        (error(429, headers={"retry-after": "86400"}), "86,400 seconds"),
    ],
)
def test_a_lasting_fault_stops_the_model_and_keeps_its_results(project, server, raw, cause):
    server.script = lambda asked: None if server.stats["samples"] < 20 else raw
    many(project, 1000)
    ran = project("run", "concurrency=4")
    assert (ran.code, ran.text.count(cause)) == (3, 1)
    assert "llmeval run --resume" in ran.text
    assert len(server.requests) <= 24
    assert project.variants()[0]["tries"]["pass"] == 20
    server.script = lambda asked: None
    assert (project("run", "--resume").code, server.stats["samples"]) == (0, 1000)


def test_a_server_that_always_fails_is_given_up(project, server):
    server.script = lambda asked: error(500)
    many(project, 1000)
    assert project("run", "retries=1").code == 3
    assert len(server.requests) < 200


def test_a_server_that_never_answers_is_given_up(project, server):
    server.latency = 30
    many(project, 1000)
    assert project("run", "timeout=0.2").code == 3
    assert len(server.requests) < 40


def test_a_request_that_is_always_refused_is_given_up(project, server):
    server.script = lambda asked: error(400, "too hot") if asked.body["temperature"] else None
    many(project, 500)
    assert project("run", "temperature=9,0").code == 3
    assert project.variants()[1]["verdict"] == "pass"
    assert len(server.requests) < 700


def test_one_bad_case_neither_stops_a_model_nor_ends_grouping(project, server):
    refusal = error(400, 'Too long: "message": "Your credit balance", insufficient_quota')
    server.script = lambda asked: refusal if asked.prompt == "SAY w0" else None
    many(project, 50)
    project("run", "n_tries=5", "concurrency=1")
    assert (project.variants()[0]["cases"]["pass"], len(server.requests)) == (49, 51)


def test_a_dead_endpoint_is_given_up(project):
    many(project, 1000)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        ran = project("run", f"api_base=http://127.0.0.1:{reserved.getsockname()[1]}")
    assert (ran.code, ran.text.count("cannot connect")) == (3, 1)


def test_two_broken_models_of_three(project, server):
    broken = {"a": error(401, "revoked"), "c": error(404, "retired")}
    server.script = lambda asked: broken.get(asked.body["model"])
    many(project, 50)
    ran = project("run", "model=openai/a,openai/b,openai/c", "n_tries=2")
    assert (ran.code, ran.text.count("revoked"), ran.text.count("retired")) == (3, 1, 1)
    assert [variant["tries"]["pass"] for variant in project.variants()] == [0, 100, 0]


@pytest.mark.parametrize(
    ("server_does", "calls"), [("obey", 20), ("ignore", 100), ("cap", 59), ("refuse", 103)]
)
def test_grouped_tries_are_all_distinct_whatever_the_server_makes_of_n(
    project, server, server_does, calls
):
    counting(server)
    server.most_choices = {"ignore": 1, "cap": 2}.get(server_does, 128)
    if server_does == "refuse":
        sample = server.script
        server.script = lambda asked: error(400) if asked.count > 1 else sample(asked)
    many(project, 20, metrics=[{"contains": "sample"}])
    assert project("run", "n_tries=5", "concurrency=1", "retries=0").code == 0
    rows = project.rows()
    assert len({row["output"] for row in rows}) == len(rows) == server.stats["samples"] == 100
    assert sum(row["usage"]["input_tokens"] for row in rows) == server.stats["input_tokens"]
    assert len(server.requests) <= (80 if server_does == "cap" else calls)


def test_early_stop_gives_the_same_verdicts_from_fewer_samples(project, server):
    marks = {"steady": "ppppp", "broken": "fffff", "late": "pfpfp", "near": "pfppf"}
    cases = [{"name": name, "input": {"x": name}, "expected": "p"} for name in marks]
    project.prompt("<<x>>", cases=cases)
    verdicts = []
    for early_stop in ("false", "true"):
        replies = {name: iter(text) for name, text in marks.items()}
        server.script = lambda asked, replies=replies: next(replies[asked.prompt])
        project("run", "n_tries=5", f"early_stop={early_stop}")
        verdicts.append(project.variants()[0]["cases"])
    assert verdicts == [{"pass": 3, "fail": 1, "inconclusive": 0}] * 2
    assert [row["case"] for row in project.rows()] == [
        name for name, count in zip(marks, (3, 3, 5, 4), strict=True) for _ in range(count)
    ]


def test_a_dry_run_calls_nothing_and_brackets_the_real_cost(project, server):
    project.settings(n_tries=5, judge_model="openai/gpt-4o", max_tokens=50)
    many(project, 10, metrics=["exact_match", {"judge": "Is it right?"}])
    dry = project("run", "temperature=0,1", "--dry-run")
    assert (dry.code, len(server.requests)) == (0, 0)
    assert not (project.root / ".llmeval").exists()
    for text in (
        "temperature=1 on",
        "user: SAY w0",
        "Subject: 20 to 100 calls",
        "Judges: 20 to 100 calls",
    ):
        assert text in dry.out
    low, high = map(float, re.search(r"Subject: .*\$([\d.]+) to \$([\d.]+)", dry.out).groups())
    project("run", "temperature=0,1")
    assert low <= sum(variant["cost"] for variant in project.variants()) <= high


PRICES = {"openai/a": {"input": 0, "output": 1e6}, "openai/judge": {"input": 0, "output": 1e5}}


@pytest.mark.parametrize("group", ["true", "false"])
def test_a_budget_holds_exactly_and_the_run_can_go_on(project, server, group):
    server.latency, server.script = 0.02, lambda asked: "w" * 36  # 10 tokens, so 10 dollars
    project.settings(model="openai/a", prices=PRICES, max_tokens=10, n_tries=3)
    many(project, 20, metrics=[{"contains": "ww"}])
    ran = project("run", "budget=255", "concurrency=64", f"group_tries={group}")
    assert (ran.code, server.stats["output_tokens"]) == (3, 250)
    assert "budget of $255" in ran.text
    assert (project("run", "--resume").code, server.stats["output_tokens"]) == (3, 250)
    assert (project("run", "--resume", "budget=600").code, server.stats["output_tokens"]) == (
        0,
        600,
    )


def test_judges_spend_from_the_same_budget(project, server):
    project.settings(model="openai/a", prices=PRICES, max_tokens=1)
    many(
        project,
        20,
        metrics=[{"judge": {"rubric": "Good?", "model": "openai/judge", "max_tokens": 10}}],
    )
    assert project("run", "budget=25").code == 3
    judged = sum(asked.body["model"] == "judge" for asked in server.requests)
    assert len(server.requests) - judged + 0.9 * judged <= 25


def test_what_a_budget_had_to_assume_still_counts_when_resumed(project, server):
    choice = {"message": {"content": "w"}, "finish_reason": "stop"}
    server.script = lambda asked: Raw(200, {"choices": [choice]})
    project.settings(model="openai/a", prices=PRICES, max_tokens=1)
    many(project, 9, metrics=[{"contains": "w"}])
    codes = [project("run", "budget=2.5").code, project("run", "--resume").code]
    assert (codes, len(server.requests)) == ([3, 3], 2)


def test_a_small_budget_goes_on_whole_cases(project, server):
    prices = {"openai/a": {"input": 0, "output": 1e5}, "openai/judge": {"input": 0, "output": 1e5}}
    project.settings(model="openai/a", prices=prices, max_tokens=2, concurrency=2)
    judge = {"rubric": "Good?", "model": "openai/judge", "max_tokens": 10}
    server.script = lambda asked: time.sleep(0.002)
    many(project, 1000, metrics=[{"judge": judge}])
    project("run", "budget=100")
    assert project.variants()[0]["cases"]["pass"] > 80


@pytest.mark.parametrize("unpriced", ["model", "judge_model"])
def test_a_budget_needs_prices(project, server, unpriced):
    project.settings(judge_model="openai/gpt-4o")
    project.prompt(metrics=[{"judge": "Good?"}])
    ran = project("run", "budget=1", f"{unpriced}=openai/mine")
    assert (ran.code, len(server.requests)) == (2, 0)
    assert "needs a price for openai/mine" in ran.err


def test_the_same_results_at_any_concurrency(project, server):
    server.latency, server.jitter = 0.01, 1
    many(project, 40)
    exports = []
    for concurrency in (1, 30):
        project("run", f"concurrency={concurrency}", "n_tries=2", "group_tries=false")
        exports.append([(row["case"], row["try"], row["output"]) for row in project.rows()])
    assert exports[0] == exports[1] == [(f"{n + 1}", t, f"w{n}") for n in range(40) for t in (1, 2)]
