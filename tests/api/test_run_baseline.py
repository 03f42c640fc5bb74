"""`run --baseline`: the whole regression gate, which stops once a fall is proven."""

import asyncio

import pytest

import llmeval
from tests.helpers.project import many
from tests.helpers.recorded import record
from tests.helpers.standin import error

AGAINST = "run", "--baseline", "baseline.json"


@pytest.fixture
def accept(project, server):
    """Saves a baseline of passing cases. From then on, the cases that `breaks` picks go wrong."""

    def accepted(count, breaks=lambda number: False, *overrides, wrong="wrong", **keys):
        many(project, count, **keys)
        assert project("run", *overrides).code == 0
        assert project("export", "--format", "baseline", "-o", "baseline.json").code == 0
        server.requests.clear()
        server.script = lambda asked: wrong if breaks(int(asked.prompt.split("w")[-1])) else None

    return accepted


def test_it_stops_once_a_fall_is_proven_and_can_be_resumed(project, server, accept):
    accept(300, lambda number: number >= 100)
    outcome = project(*AGAINST, "min_pass_rate=0.01")
    assert (outcome.code, "Significant regression in p" in outcome.text) == (1, True)
    assert "was proven after" in outcome.text
    assert (made := len(server.requests)) <= 50
    assert project("report").code == 3
    assert project("compare", "baseline.json", "--fail-on-regression").code == 1
    assert (project(*AGAINST, "--resume").code, len(server.requests) <= made + 30) == (1, True)
    assert (project("run", "--resume").code, len(server.requests)) == (0, 300)
    assert (project(*AGAINST, "--resume").code, len(server.requests)) == (1, 300)


def test_without_a_regression_every_case_runs_and_failures_are_allowed(project, server, accept):
    accept(100, lambda number: number < 3)
    outcome = project(*AGAINST)
    assert (outcome.code, len(server.requests)) == (0, 100)
    assert "PASS Run 2: No significant regression." in outcome.text
    assert "FAIL" not in outcome.text


@pytest.mark.parametrize("count", [8, 100])
def test_the_final_test_finds_what_the_bet_cannot(project, server, accept, count):
    accept(count, lambda number: number < 6)
    assert (project(*AGAINST).code, len(server.requests)) == (1, count)


def test_a_fall_in_a_score_fails(project, server, accept):
    accept(30, lambda number: True, wrong="w", metrics=[{"similarity": 0.1}])
    outcome = project(*AGAINST)
    assert (outcome.code, "similarity fell from 1" in outcome.text) == (1, True)


def test_a_gate_fails_it(project, accept):
    accept(30, lambda number: number == 0)
    project.settings(gates=[{"metric": "exact_match", "min_pass_rate": 1}])
    outcome = project(*AGAINST)
    assert (outcome.code, outcome.text.count("fails: 29 of 30 cases passed")) == (1, 1)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("prompts.tests.metrics=[contains]", '"exact_match" was removed'),
        ("sample=25", "5 of 30 gating cases did not run again"),
        ("n_tries=1", "made 1 try a case, not 2"),
        ("rule=any", "The rule changed"),
    ],
)
def test_nothing_is_spent_on_a_gate_that_cannot_pass(project, server, accept, override, message):
    project.settings(n_tries=2)
    accept(30)
    for flags in [], ["--dry-run"]:
        outcome = project(*AGAINST, "prompts=p", override, *flags)
        assert (outcome.code, message in outcome.text) == (3, True), outcome.text
        assert "llmeval rescore baseline.json" in outcome.text
    assert (len(server.requests), len(llmeval.load_runs())) == (0, 1)


def test_an_edited_file_of_a_metric_is_seen_beforehand(project, server, accept):
    project.write("banned.txt", "bad")
    project.write("m.py", "def clean(s):\n    return open('banned.txt').read() not in s.response")
    accept(8, metrics=[{"python": "m.py:clean"}])
    project.write("banned.txt", "worse")
    outcome = project(*AGAINST)
    assert (outcome.code, "banned.txt" in outcome.text, len(server.requests)) == (3, True, 0)
    project.write("banned.txt", "bad")
    assert project(*AGAINST).code == 0


def test_secrets_and_a_cases_own_checks_do_not_look_changed(project, server):
    judge = {"judge": {"rubric": "Fine?", "model": "openai/gpt-4o", "api_key": "sk-own-0123456789"}}
    cases = [{"input": {"x": "sk-own-0123456789"}, "metrics": [judge, {"contains": "<<x>>"}]}]
    project.prompt(metrics=[{"code": "result = True"}, judge], cases=cases)
    assert (project("run").code, project("run", "--baseline", "latest").code) == (0, 0)


def test_errors_prove_no_regression(project, server, accept):
    accept(60, lambda number: number % 2, wrong=error(400))
    assert (project(*AGAINST).code, len(server.requests)) == (3, 60)


def test_a_fall_that_errors_could_explain_is_inconclusive(project):
    record(project, ["+xx"] * 8 + ["+++"] * 4)
    record(project, ["!xx"] * 8 + ["+++"] * 4)
    outcome = project("run", "model=recorded", "n_tries=3", "--baseline", 1)
    assert (outcome.code, "errors could explain it" in outcome.text) == (3, True)


def test_a_run_that_a_budget_cuts_short_is_decided_only_by_the_bet(project, server, accept):
    accept(100, lambda number: True)
    prices = "prices={openai/gpt-4o-mini:{input:0,output:1000000}}"
    outcome = project(*AGAINST, prices, "max_tokens=5", "budget=22", "concurrency=1")
    assert 6 < len(server.requests) < 12
    assert outcome.code == 3
    assert project(*AGAINST, "--resume", "budget=1000").code == 1


def test_one_of_several_variants_with_several_tries(project, server, accept):
    sweep = "temperature=0,1", "n_tries=3"
    accept(120, lambda number: False, *sweep)
    server.script = lambda asked: "wrong" if asked.body["temperature"] else None
    outcome = project(*AGAINST, *sweep)
    assert (outcome.code, "regression in temperature=1." in outcome.text) == (1, True)
    assert len(server.requests) <= 80


def test_quick_wrong_replies_do_not_jump_the_queue(project):
    """Half of the cases break and answer at once. The other half are fixed, and take a while."""
    project.write(
        "app.py",
        """
        import asyncio

        async def before(call):
            return "wrong" if int(call.input["x"][1:]) % 2 else call.input["x"]

        async def after(call):
            if int(call.input["x"][1:]) % 2 == 0:
                return "wrong"
            await asyncio.sleep(0.05)
            return call.input["x"]
        """,
    )
    many(project, 200)
    project("run", "model=python/app.py:before")
    assert project("run", "model=python/app.py:after", "--baseline", 1).code == 0


def test_unfit_baselines_are_refused(project, server, accept):
    accept(30, lambda number: True)
    assert "neither a run's number" in project("run", "--baseline", "nothing.json").text
    assert "with themselves" in project(*AGAINST, "--resume").text
    assert not server.requests
    assert project(*AGAINST).code == 1
    assert "Run 2 is partial" in project("run", "--baseline", 2).text


def test_python(project, server, accept):
    accept(100, lambda number: True)
    gate = llmeval.run_against(project.root / "baseline.json")
    assert (gate.verdict, bool(gate), gate.results.summary.run.state) == ("fail", False, "stopped")
    assert repr(gate) == "<fail: Significant regression in p.>"
    refused = llmeval.run_against(1, ["sample=5"])
    assert (refused.verdict, refused.results) == ("inconclusive", None)
    server.script = lambda asked: None
    assert asyncio.run(llmeval.run_against_async(1))
