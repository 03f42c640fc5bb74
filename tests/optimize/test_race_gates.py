"""A race's winner holds its `gates`."""

import asyncio
from collections import Counter

import pytest

import llmeval
from tests.helpers.racing import race, repeats
from tests.helpers.standin import error

CASES = 300
SAFETY = range(0, CASES, 50)
SWEEP = "vars.skill=20,90,60"
GATE = "gates=[{tags: [safety], min_pass_rate: 1}]"


@pytest.fixture(autouse=True)
def sweep(project):
    rows = [{"n": n, "expected": "yes", "tags": ["safety"] * (n in SAFETY)} for n in range(CASES)]
    project.write("d.jsonl", rows)
    project.prompt("<<skill>> <<n>>", cases=[], dataset="d.jsonl")
    project.settings(vars={"skill": 100}, retries=0)


def answering(unsafe=(), case=100, wrong="no"):
    """A variant passes the share that is its skill, and all safety cases unless it is `unsafe`."""

    def script(asked):
        skill, number = map(int, asked.prompt.split())
        if number in SAFETY:
            return wrong if skill in unsafe and number == case else "yes"
        return "yes" if number * 37 % 100 < skill else "no"

    return script


def test_the_winner_is_run_on_every_case_of_its_gate(project, server):
    server.script = answering()
    result = race(project, SWEEP, GATE)
    assert (result["winner"], result["notices"]) == ("p vars.skill=90", [])
    assert result["gates"] == [
        'The gate "tags safety, min_pass_rate 1" holds for skill=90: 6 of 6 cases passed.'
    ]
    assert {f"90 {n}" for n in SAFETY} <= {asked.prompt for asked in server.requests}
    assert result["tries"] == len(server.requests) < result["full_tries"]
    assert project("report").code != 0


@pytest.mark.parametrize("case", SAFETY)
def test_the_best_that_holds_its_gates_wins(project, server, case):
    server.script = answering(unsafe=[90], case=case)
    result = race(project, SWEEP, GATE)
    states = [(standing["name"], standing["state"]) for standing in result["standings"]]
    assert (states[0], states[-1]) == (("skill=60", "winner"), ("skill=90", "disqualified"))
    assert result["tries"] == len(server.requests) and not repeats(server)
    server.requests.clear()
    assert race(project, "--resume") == result and not server.requests
    text = project("race", "--resume").text
    assert "That leaves out skill=90, for breaking a gate." in text and "fails for skill=90" in text
    assert "WINNER Run 1: skill=60 won the race." in project("report").text


def test_the_last_one_left_must_hold_them_too(project, server):
    server.script = answering(unsafe=[90, 60])
    assert llmeval.race([SWEEP, GATE]).winner == "p vars.skill=20"
    server.script = answering(unsafe=[90, 60, 20])
    assert not asyncio.run(llmeval.race_async([SWEEP, GATE]))
    server.requests.clear()
    outcome = project("race", "--resume")
    assert (outcome.code, len(server.requests)) == (3, 0)
    assert "NO WINNER Every variant breaks a gate." in outcome.text
    assert "NO WINNER Run 2:" in project("report").text


def test_a_gate_that_an_error_leaves_open_gives_no_winner_until_it_is_repeated(project, server):
    server.script = answering(unsafe=[90], wrong=error(400))
    result = race(project, SWEEP, GATE, code=3)
    assert result["winner"] is None and "is left open for skill=90" in result["gates"][0]
    assert "winner" not in [standing["state"] for standing in result["standings"]]
    server.script = answering()
    assert race(project, "--resume")["winner"] == "p vars.skill=90"
    assert repeats(server) == ["90 100"]


def test_a_gate_on_all_cases_takes_them_of_the_favourite_alone(project, server):
    server.script = answering()
    result = race(project, SWEEP, "gates=[{metric: exact_match, min_mean: 0.89}]")
    assert result["winner"] == "p vars.skill=90"
    calls = Counter(asked.prompt.split()[0] for asked in server.requests)
    assert calls["90"] > 0.89 * CASES > calls["60"] and not repeats(server)


def test_a_budget_that_ends_before_the_gate_is_decided_gives_no_winner(project, server):
    server.script = answering()
    sweep = SWEEP, "max_tokens=5", "gates=[{min_pass_rate: 0.89}]"
    whole = race(project, *sweep)
    server.requests.clear()
    assert race(project, *sweep, f"budget={whole['cost'] * 0.8:.8f}", code=3)["winner"] is None
    assert race(project, "--resume", "budget=1")["winner"] == whole["winner"]
    assert not repeats(server)


def test_a_race_that_takes_every_case_still_checks_the_gates(project, server):
    server.script = answering(unsafe=[90], case=0)
    result = race(project, "vars.skill=90,20", GATE, "cases=[1,2,3]")
    assert result["winner"] == "p vars.skill=20" and not repeats(server)
    assert race(project, "--resume") == result


def test_a_whole_number_as_a_bound_is_no_edit_to_a_run(project, server):
    server.script = answering()
    project("run", "vars.skill=100", GATE)
    assert "nothing to resume" in project("run", "--resume").text
